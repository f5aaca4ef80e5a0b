"""A command with Megatron's flags, as `validate`, `layout` and `drop_invalid` ask about it."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.check import check_launch, first_layout_error
from specgen.frameworks.megatron.command_line import caller_arguments, megatron_launch
from specgen.frameworks.megatron.input_files import check_input_files
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.rule_dsl import FAMILIES
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.shell.commands.command import Command


class Training(Launch):
    megatron: MegatronLaunch

    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.megatron = megatron_launch(command, context)
        self.world = self.megatron.world

    def check(self) -> list[Finding]:
        if self.command.config:
            return check_launch(self.megatron, self.context, coverage=self.coverage)
        from specgen.frameworks.megatron.forks import check_on_any_fork

        found = check_on_any_fork(self.megatron, self.command, self.context, self.coverage)
        return list(map(self._unless_caller_adds, found))

    def _unless_caller_adds(self, finding: Finding) -> Finding:
        """Leave a missing flag undecided if the caller may add it.

        A finding that points at no flag is about a missing one, which may be among `"$@"`.
        """
        if isinstance(finding, Unchecked) or finding.span != self.megatron.span:
            return finding
        reason = caller_arguments(self.command, chosen_release(self.context).release)
        if not reason or self.is_about_layout(finding.rule):
            return finding
        return Unchecked(finding.rule, finding.span.path, f"{finding.message}, but {reason}")

    def check_inputs(self) -> Iterator[Finding]:
        return check_input_files(self)

    def roles(self) -> list[Role]:
        from specgen.frameworks.megatron.layout import describe

        return [describe(self.megatron, chosen_release(self.context).release)]

    def megatron_roles(self) -> list[MegatronLaunch]:
        return [self.megatron]

    def is_about_layout(self, rule: str) -> bool:
        return rule == "bad-value" or (rule in FAMILIES and FAMILIES[rule].layout)

    def layout_error(self) -> Diagnostic | None:
        """Return the first error about the layout.

        A sweep has thousands of combinations, so no repair is searched for.
        """
        error = first_layout_error(self.megatron, self.context)
        if error is None or self.command.config:
            return error
        from specgen.frameworks.megatron.forks import as_on_any_fork

        (judged,) = as_on_any_fork([error], self.megatron, self.command, self.context)
        return error if judged == error else None
