"""One slime launch: its flags, and the sizes that follow from them."""

from __future__ import annotations

from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.values import Setting
from specgen.frameworks.config.flags import FlagConfig
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.command_line import megatron_launch
from specgen.frameworks.needs import gpus_of
from specgen.frameworks.slime.claim import ACTOR
from specgen.shell.bash.words import flag_value, known
from specgen.shell.commands.command import Command
from specgen.shell.commands.world_size import grid_world

_DEFAULTS = {
    "--n-samples-per-prompt": "1",
    "--rollout-num-gpus-per-engine": "1",
    "--train-backend": "megatron",
    "--rotary-base": "10000",
    "--norm-epsilon": "1e-5",
}
_NO_ENGINES = ("--debug-train-only", "--load-debug-rollout-data")
_ENGINES_ELSEWHERE = ("--sglang-config", "--rollout-external", "--rollout-external-engine-addrs")
_AXES = {"pp": "pipeline", "dp": "data", "ep": "expert"}


class SlimeRun:
    def __init__(self, command: Command, context: Context) -> None:
        self.span, self.script = command.span, command.script
        self.flags = megatron_launch(command, context)
        if command.remote:  # Ray's own shell takes single quotes off.
            args = {flag: _unquoted(each) for flag, each in self.flags.args.items()}
            self.flags = self.flags._replace(args=args)
        self.config = FlagConfig(self.flags.args, _DEFAULTS, self.flags.open_args)
        nodes, gpus = (flag_value(command.words, flag) for flag in ACTOR)
        self.model = flag_value(command.words, "--hf-checkpoint")
        world = grid_world(nodes, gpus or known("8", self.span), ACTOR)
        self.world = context.caller.completed(world)
        self.trains = not self.config.is_set("--debug-rollout-only")
        self.on_megatron = self.config.get("--train-backend").text in ("megatron", "")
        self.has_engines = not any(map(self.config.is_set, _NO_ENGINES))

    def samples(self) -> Size:
        """Count the samples of one rollout."""
        return product(*map(self.config.size, ("--rollout-batch-size", "--n-samples-per-prompt")))

    def engine(self) -> Size:
        """Return the GPUs of one SGLang engine."""
        if flag := next(filter(self.config.is_set, _ENGINES_ELSEWHERE), None):
            raise UnknownSize(f"{flag} sets up the engines")
        return self.config.size("--rollout-num-gpus-per-engine")

    def sglang(self, axis: str) -> Size:
        flags = (f"--sglang-{axis}-size", f"--sglang-{_AXES[axis]}-parallel-size")
        stated = next(filter(self.config.is_set, flags), flags[0])
        return self.config.optional_size(stated) or Size(1)

    def rollout_gpus(self) -> Size:
        if (stated := self.config.optional_size("--rollout-num-gpus", least=0)) is not None:
            return stated
        if not self.config.given("--colocate"):
            raise UnknownSize("neither --rollout-num-gpus nor --colocate is given")
        return gpus_of(self.world)


def _unquoted(setting: Setting) -> Setting:
    return setting._replace(words=tuple(word.replace("'", "") for word in setting.words))
