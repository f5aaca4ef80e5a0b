"""All rules over one launch of ms-swift's `megatron` command."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked, errors_in
from specgen.core.values import Setting
from specgen.core.wording import nearest
from specgen.frameworks.aspects import ALL_RULES
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron import translate
from specgen.frameworks.megatron.arguments import FIRST, GBS, LAST, MBS
from specgen.frameworks.megatron.forks import check_as_pinned
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.model_shape import FIELDS
from specgen.frameworks.ms_swift import rules
from specgen.frameworks.ms_swift.arguments import read_arguments
from specgen.frameworks.ms_swift.source import SwiftTask, check_source
from specgen.frameworks.program.rules import TRAINER_ARGUMENT
from specgen.shell.bash.words import chars, flag_value, known
from specgen.shell.commands.command import Command

_OLDEST_RELEASE = 16
"""Of Megatron Core, among those that ms-swift installs."""
_KEYS = {
    **{flag: f"--{name}" for name, flag in (translate.GRID | translate.PLACEMENT).items()},
    **{
        flag: "--" + flag[2:].replace("-", "_")
        for flag in (FIRST, LAST, translate.SEQUENCE_PARALLEL, translate.DISTRIBUTED_OPTIMIZER)
    },
}
_LIKE_A_SIZE = re.compile(
    r"--(?:(?:tensor|pipeline|expert|context)_\w{0,40}siz|[tpce]p(?:_siz)?)e?"
)
_RESHAPING = ("--model_kwargs", *(f"--{name}" for name in FIELDS), "--ffn_hidden_size")


class SwiftLaunch(Launch):
    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.config, self.world = read_arguments(command, context)
        self._trains = not command.line or chars(command.line[0]) != "export"

    @cached_property
    def _launch(self) -> MegatronLaunch:
        config, span = self.config, self.command.span
        args = translate.translated(config, _KEYS, span)
        if self._trains:
            args[MBS] = config.setting("--micro_batch_size", span)
            args[GBS] = config.setting("--global_batch_size", span)
        if extra := config.values.get("--megatron_extra_kwargs"):
            args["--num-layers"] = Setting((), extra.span or span, f"{extra.key} may place them")
        stated = config.get("--model")
        in_file = known(stated.text, stated.span) if stated.span and not stated.unknown else None
        model = flag_value(self.command.words, "--model") or in_file
        shape = self.context.models.find(model, True, self.command.script)
        launch = translate.role_launch(span, self.world, shape, args, self._savings())
        if not self._trains:
            return launch._replace(mode="inference")
        return launch if extra else launch._replace(configs=translate.from_flags(config, "_"))

    def _savings(self) -> list[str]:
        config = self.config
        others = {
            "LoRA": config.differs("full", "--tuner_type", "--train_type"),
            "another optimizer": config.differs("adam", "--optimizer"),
            "another precision": config.may_be_on("--fp16")
            or config.differs("bfloat16", "--torch_dtype")
            or config.differs("fp32", "--main_grads_dtype"),
            "another head": config.differs("causal_lm", "--task_type")
            or config.get("--rlhf_type").text == "rm",
            "a forward-only run": not self._trains,
            translate.NO_TRAINING: config.get("--train_iters").text == "0",
            "sizes that are overridden": any(map(config.is_set, _RESHAPING)),
        }
        return translate.savings(config, config.values, others)

    def check(self) -> Iterator[Finding]:
        by_rules = list(self._by_rules())
        own = check_source(self, "swift.cli._megatron", self.world) if self.command.line else []
        yield from by_rules
        places = {span for each in errors_in(by_rules) for span in each.places}
        yield from (f for f in own if not (isinstance(f, Diagnostic) and f.span in places))

    def _by_rules(self) -> Iterator[Finding]:
        config = self.config
        if config.unread and not any(map(config.is_set, _KEYS.values())):
            yield Unchecked(ALL_RULES, self.command.span.path, config.unread)
            return
        for flag in () if self.context.source("swift", "cli/main.py") else config.values:
            if _LIKE_A_SIZE.fullmatch(flag) and flag not in _KEYS.values():
                meant = nearest(flag, _KEYS.values())
                reason = f"specgen does not know {flag}" + (f" (is it {meant}?)" if meant else "")
                yield Unchecked(ALL_RULES, self.command.span.path, reason)
        found = check_as_pinned(
            self._launch, self.context, self.coverage, _OLDEST_RELEASE, "ms-swift"
        )
        yield from self.context.models.with_table_notes(found)
        yield from rules.check(self.config, self.roles()[0], self.command.span)

    def roles(self) -> list[Role]:
        return [describe(self._launch, chosen_release(self.context).release)]

    def is_about_layout(self, rule: str) -> bool:
        return rule not in (rules.OPTIONS.id, TRAINER_ARGUMENT.id)


def read_launch(command: Command, context: Context) -> Launch:
    is_task = command.entry.rpartition("/")[2] == "swift"
    return SwiftTask(command, context) if is_task else SwiftLaunch(command, context)
