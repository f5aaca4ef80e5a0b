"""`specgen golden prune`."""

from __future__ import annotations

import click

from specgen.cli.options import Choice, format_option, open_suite, print_result, say
from specgen.core.wording import plural, printable
from specgen.golden.update.prune import prunable
from specgen.validate.hidden_jobs import mistakes_that_hide_jobs


@click.command("prune")
@click.option("--delete", is_flag=True, help="Delete the goldens that are listed.")
@format_option("text", "json")
def command(delete: bool, output_format: str) -> int:
    """List the goldens that no job reads. It never lists those of release tests.

    \b
    Examples:
      specgen golden prune
      specgen golden prune --delete
    """
    suite = open_suite(Choice({}, {}))
    orphans, kept = prunable(suite, mistakes_that_hide_jobs(suite))
    for reason in kept:
        say(f"kept, because {reason}")
    for path in orphans if delete else ():
        (suite.project.root / path).unlink()
    document = {"orphans": orphans, "deleted": delete}
    print_result(document if output_format == "json" else "\n".join(map(printable, orphans)))
    count = plural(len(orphans), "orphan")
    if delete:
        say(f"deleted {count}")
    else:
        say(f"{count}; --delete removes them" if orphans else count)
    return 0
