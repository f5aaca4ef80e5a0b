"""Follows Megatron's start-up for one launch, from its parser to its model's config."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from specgen.frameworks.megatron.source.entry import MegatronEntry
from specgen.frameworks.megatron.source.verdict import WORLD_SIZE, Question, Verdict
from specgen.python.files import Unreadable
from specgen.python.objects import invoke
from specgen.python.operators import PLAIN, how_known
from specgen.python.outcome import Outcome, Refusal
from specgen.python.reader import Reader
from specgen.python.stand_ins import skipped
from specgen.python.stand_ins.argparse import BadValue, Parser, parsed, replaying
from specgen.python.stand_ins.torch import machine
from specgen.python.state import Run
from specgen.python.values import (
    PERHAPS_MISSING,
    SOMETHING,
    UNKNOWN,
    Builtin,
    Function,
    GaveUp,
    Object,
    Partial,
    Raised,
    Unknown,
)

_SIZES = ("_size", "_schedule")
MODULE = "megatron.training.arguments"


class _StageDone(Exception):
    """The rest of the function that a stage follows checks nothing."""


class Causes:
    """Turns the names behind a refusal into the launch's own flags and variables."""

    def __init__(self, parser: Parser, question: Question) -> None:
        self._env = question.env
        self._flags: dict[str, list[str]] = {}
        """By the argument that they set."""
        for flag in question.flags:
            self._flags.setdefault(parser.options[flag].dest, []).append(flag)

    def of(self, refusal: Refusal) -> Refusal:
        read, around = self.among(refusal.read), self.among(refusal.around)
        words = refusal.message.replace("-", "_").replace("=", " ").replace(",", " ").split()
        mentioned = self.among([word.strip("_`'\".:()") for word in words if "_" in word])
        around = [flag for flag in dict.fromkeys([*around, *mentioned]) if flag not in read]
        return refusal._replace(message=refusal.message[:600], read=read, around=around)

    def among(self, names: list[str]) -> list[str]:
        found: list[str] = []
        for name in names:
            found += self._flags.get(name, ())
            if name in self._env or name == WORLD_SIZE:
                found.append(name)
        return found


class StartUp:
    def __init__(
        self, reader: Reader, entry: MegatronEntry, question: Question, calls: dict[str, Outcome]
    ) -> None:
        """`calls` keeps what `_passes_anywhere` has followed, as many launches share a layout."""
        self.reader, self.entry, self.question, self.calls = reader, entry, question, calls
        self.args = Object()
        self.bad_value: BadValue | None = None
        self.validated: dict[str, Any] = {}
        """The arguments as `validate_args` left them."""
        self.environment: dict[str, Any] = {}
        """The variables then, as it sets some itself."""
        self.only_validates = False
        """Whether to stop there, as the verdict on start-up is known already."""
        self.gaps: list[str] = []
        self.unset: list[str] = []
        self.replaced: list[str] = []
        self.causes = Causes(entry.parser, question)
        self.asked_for_gpu = False
        """If not, the verdict holds for every generation of GPUs."""

    def verdict(self, *, exact: bool = False) -> Verdict:
        """Follow start-up. Megatron asks for the GPU generation in most launches, but it seldom
        matters, so only a second, `exact` run is told."""
        question = self.question
        env = {name: UNKNOWN if text is None else text for name, text in question.env.items()}
        around = machine(env, open_env=question.open_env, world=question.world) | {
            "argparse.ArgumentParser": replaying(self.args),
            "torch.cuda.get_device_capability": Builtin(self._capability),
            "generation": question.generation if exact else None,
        }
        hooks = {
            **dict.fromkeys(self.entry.parser.builders, skipped(lambda args: [*args, UNKNOWN][0])),
            "init_num_microbatches_calculator": self._last_call,
            "initialize_model_parallel": self._last_call,
            "get_args": skipped(lambda _: self.args),
            "set_args": skipped(lambda _: None),
            "_load_base_checkpoint": skipped(lambda _: UNKNOWN),
        }
        outcome = self.reader.follow(self._start, hooks=hooks, externals=around, keep_going=True)
        self.args.attrs.clear()  # A lambda in the source would keep them in memory.
        self.asked_for_gpu |= outcome.needs_more
        if outcome.needs_more and question.generation and not exact:
            return StartUp(self.reader, self.entry, question, self.calls).verdict(exact=True)
        bad = self.bad_value
        undecided = map(self.causes.of, outcome.undecided)
        return Verdict(
            [self.causes.of(each) for each in outcome.refusals],
            [each for each in undecided if each.read or each.around],
            outcome.finished and not (self.gaps or outcome.skipped or bad),
            next(iter(self.gaps), "" if outcome.refusals else outcome.gap),
            [bad.flag, bad.word, *bad.choices] if bad else [],
            self.unset,
            self.causes.among(self.replaced),
        )

    def _capability(self, run: Run, /, *args: Any, **keywords: Any) -> Any:
        self.asked_for_gpu = True
        return self.question.generation or UNKNOWN, UNKNOWN

    def _start(self, run: Run) -> None:
        try:
            self._parse(run)
        except BadValue as error:
            self.bad_value = error
            return
        numbers = {name: value for name, value in self.args.attrs.items() if type(value) is int}
        self._call(run, MODULE, "validate_args", self.args, dict(self.entry.defaults))
        self.validated = {
            k: UNKNOWN if id(v) in run.lost else v for k, v in self.args.attrs.items()
        }
        self.replaced = [
            name
            for name, old in numbers.items()
            if type(new := self.validated.get(name)) is int and new != old
        ]
        env = run.externals["os.environ"]
        self.environment = Partial() if id(env) in run.lost else type(env)(env)
        if self.only_validates:
            return
        if self.entry.closed:
            self.unset = [f"{name} at {at.path}:{at.node.lineno}" for name, at in run.unset.items()]
        self._stage(run, self._microbatches)
        self._forget(run, [*self.entry.set_after, "padded_vocab_size"])
        if self.entry.builds_groups:
            self._stage(run, self._groups)
        if self.entry.builds_config:
            self._stage(run, self._config)

    def _call(self, run: Run, module: str, name: str, *args: Any) -> None:
        if type(function := self.reader.find(run, module, name)) is not Function:
            raise GaveUp(f"{name} is not a plain function")
        invoke(run, function, list(args), {}, used=False)
        if id(self.args.attrs) in run.lost:
            raise GaveUp(f"{name} hands the arguments to code that cannot be followed")

    def _forget(self, run: Run, names: Any, value: Any = UNKNOWN) -> None:
        for name in names:
            run.write(self.args.attrs, name, value)

    def _parse(self, run: Run) -> None:
        question, values = self.question, self.args.attrs
        values |= parsed(run, self.entry.parser, question.flags, complete=not question.open_args)
        others = (flag.lstrip("-").replace("-", "_") for flag in question.other_flags)
        self._forget(run, [name for name in others if name not in values], PERHAPS_MISSING)
        self._forget(run, ["yaml_cfg"], None)
        self._call(run, MODULE, "parse_args")
        self._forget(run, self.entry.set_before)
        if self.entry.from_checkpoint or "--use-checkpoint-args" in question.flags:
            self._forget(run, ["load"], SOMETHING)
            self._call(
                run, "megatron.training.checkpointing", "load_args_from_checkpoint", self.args
            )

    def _stage(self, run: Run, follow: Callable[[Run], None]) -> None:
        """Follow one stage. If it cannot be followed, the next is still checked."""
        try:
            follow(run)
        except _StageDone:
            pass
        except (GaveUp, Unreadable) as reason:
            self.gaps.append(str(reason))

    def _last_call(self, run: Run, function: Function, args: list[Any], named: Any) -> None:
        """Follow a stage's last call, unless a size is unknown: that is slow and decides
        nothing."""
        values = dict(zip(function.names, args, strict=False)) | named
        if not self.question.world or any(
            type(each) is Unknown for name, each in values.items() if name.endswith(_SIZES)
        ):
            raise _StageDone
        if not (how_known(run, values) == PLAIN and self._passes_anywhere(function, values)):
            invoke(run, function, args, named)
        raise _StageDone

    def _passes_anywhere(self, function: Function, values: dict[str, Any]) -> bool:
        """Whether the call is accepted whatever the environment and the GPUs are."""
        key = repr((function.name, values, self.question.world))
        if key not in self.calls:
            self.calls[key] = self.reader.follow(
                lambda run: invoke(run, function, [], deepcopy(values)),
                externals=machine({}, open_env=True, world=self.question.world),
            )
        outcome = self.calls[key]
        undecided = any(each.read or self.causes.among(each.around) for each in outcome.undecided)
        return outcome.finished and not (undecided or outcome.needs_more or outcome.skipped)

    def _microbatches(self, run: Run) -> None:
        self._call(run, "megatron.training.global_vars", "set_global_variables", self.args)
        raise GaveUp("set_global_variables builds no microbatch calculator")

    def _groups(self, run: Run) -> None:
        module, name = "megatron.training.initialize", "_initialize_distributed"
        function = self.reader.find(run, module, name)
        names = function.names if type(function) is Function else []
        try:
            self._call(
                run, module, name, *(None for each in names if each not in function.defaults)
            )
        except Raised as error:
            if error.error.cls is ZeroDivisionError:
                raise
            # Only one rank's groups are made here, which may cause another crash.
            raise GaveUp("initialize_model_parallel cannot be followed to its end") from None
        raise GaveUp(f"{name} does not call initialize_model_parallel")

    def _config(self, run: Run) -> None:
        self._call(run, MODULE, "core_transformer_config_from_args", self.args)
