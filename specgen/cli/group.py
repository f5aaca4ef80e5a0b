"""A group of commands that imports only the one that is used."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click


class LazyGroup(click.Group):
    """Each of `names` is the `command` of the module of that name in `package`."""

    def __init__(self, *arguments: Any, package: str, names: Sequence[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._package, self._names = package, names

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        command: click.Command = import_module(f"{self._package}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_section(ctx, formatter, "Commands", self._names)

    def format_section(
        self, ctx: click.Context, formatter: click.HelpFormatter, title: str, names: Sequence[str]
    ) -> None:
        """List commands with their whole first sentence, which click would cut off."""
        width = max(map(len, self._names))
        with formatter.section(title):
            formatter.write_dl(
                [
                    (name.ljust(width), command.get_short_help_str(limit=200))
                    for name in names
                    if (command := self.get_command(ctx, name))
                ]
            )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self._names and not ctx.resilient_parsing:
            from specgen.core.wording import suggestion

            ctx.fail(f"No such command {args[0]!r}; {suggestion(args[0], self._names)}")
        return super().resolve_command(ctx, args)
