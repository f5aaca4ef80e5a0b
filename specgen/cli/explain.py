"""`specgen explain`."""

from __future__ import annotations

import sys
from textwrap import fill

import click

from specgen.output.terminal import painter, table
from specgen.validate.rules.catalogue import all_rules, find_rule


def _complete(context: click.Context, parameter: object, start: str) -> list[str]:
    return [id for id in sorted(all_rules()) if id.startswith(start)]


@click.command("explain")
@click.argument("rule_id", required=False, metavar="[RULE]", shell_complete=_complete)
def command(rule_id: str | None) -> int:
    """Say what a rule means and how to repair it, or list the rules.

    \b
    Example:
      specgen explain expert-world-size
    """
    paint = painter(sys.stdout)
    if rule_id is None:
        rows = [(id, rule.severity, rule.summary) for id, rule in sorted(all_rules().items())]
        print("\n".join(table(("RULE", "DEFAULT", "SUMMARY"), rows, paint=paint)))
        return 0
    rule = find_rule(rule_id)
    print(paint(f"{rule.id} ({rule.severity})", "bold"))
    for line in rule.doc.split("\n"):
        print(
            fill(line, 100, subsequent_indent="  ", break_on_hyphens=False)
            if line.startswith("- ")
            else line
        )
    return 0
