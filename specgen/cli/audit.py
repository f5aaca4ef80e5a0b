"""`specgen audit`.

Text is one screen, and `--show` prints the details of a topic. Unless you name topics, HTML has
all of them, and Markdown all but `flags` and `choices`. With selection options, a scope also
selects its disabled form, and the configs that no recipe names are left out. GPU-hours come from
the time limits.

- A job compares nothing if it starts a trainer and neither a golden nor a check judges its results.
- The flags, their groups and their choices are read from the parsers of the jobs' Megatron entry
  scripts. In a suite of another trainer, only the flags that its tests pass are listed.
- A job adds nothing if other jobs of its scope have each of its values, and each pair of them. Its
  flags, the flags that it leaves out, and its variables, platform, size, cadences and metrics are
  such values. The listed jobs could all be removed together without losing a pair.
- A disabled job is listed with the comment on its row and the commit that disabled it. That needs
  the git history, and goes back no further than the test case's present name.
- Identical configs are not listed if each runs with another program, platform or size.
- A golden is older than its image if it has not changed since the last commit that changed the
  job's `image_file`. That key of specgen.yaml names a Dockerfile, or a file that holds the image's
  tag. Such a golden may still be right, but nothing in git shows that. Only JSON names more than
  ten for each platform.

### JSON of audit

- `compares_nothing` and `allowed_to_fail` have `id` and `reason`.
- `flags` counts, for each flag, the jobs that are `compared`, `uncompared` and `disabled`.
  `choices` does so for each choice of a flag but its default. `flag_groups` has the groups.
- `flag_states` calls each flag `compared`, `uncompared`, `release` (in a release config, which no
  recipe names), `lost` (only in disabled jobs and other configs without a job) or `nowhere`.
- `flags_from` says where the list of flags comes from.
- `redundant` has `id`, `gpu_hours` and `closest`.
- `disabled` has `id`, `scope`, `recipe`, `line`, `since`, `commit`, `subject` and `comment`.
- `run_nowhere` has `name`, `path` and `reason`. `identical` has lists of paths.
- `older_than_image` has `platform`, `golden`, `jobs`, `image_file`, `since` and `commit`.
- `unchecked` has a sentence for each thing that could not be found out.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from specgen.audit.audit import Audit, audit
from specgen.audit.document import audit_document
from specgen.audit.report import TOPICS, contents, headline, overview
from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.edit.scopes import disabled_jobs
from specgen.output.blocks import Block, Paragraph, as_text
from specgen.output.html import as_html
from specgen.output.markdown import as_markdown
from specgen.output.terminal import painter


@click.command("audit")
@click.option(
    "--show",
    multiple=True,
    type=click.Choice([*TOPICS, "all"]),
    metavar="TOPIC",
    help=f"Print the details of {', '.join(TOPICS)} or all. It repeats.",
)
@selection_options
@format_option("text", "json", "markdown", "html")
def command(show: tuple[str, ...], choice: Choice, output_format: str) -> int:
    """Show what the suite really tests, and what it has stopped testing.

    \b
    Examples:
      specgen audit
      specgen audit --scope mr --show compares-nothing
      specgen audit --format html > audit.html
    """
    suite = open_suite(choice)
    jobs = suite.jobs
    if choice.narrows:
        disabled = disabled_jobs(suite, choice.filters)
        chosen = suite.select(choice.filters) if disabled else selected_jobs(suite, choice)
        ids = {job.id for job in (*chosen, *disabled)}
        if not (jobs := [job for job in jobs if job.id in ids]):
            return 1
    found = audit(suite, jobs)
    if output_format == "json":
        print_json(audit_document(found))
    else:
        print(_report(found, list(TOPICS) if "all" in show else show, output_format))
    return 0


def _report(found: Audit, show: Sequence[str], output_format: str) -> str:
    title = Paragraph(headline(found), "bold")
    asked: list[Block] = [TOPICS[name](found) for name in dict.fromkeys(show)]
    gaps = [Paragraph(f"not checked: {reason}") for reason in found.unchecked]
    if output_format == "text":
        blocks = asked or [*overview(found), *contents(found)]
        return as_text([*blocks, *gaps, title], painter(sys.stdout))
    too_long = ("flags", "choices") if output_format == "markdown" else ()
    every = (TOPICS[name](found)._replace(folded=True) for name in TOPICS if name not in too_long)
    blocks = [*overview(found), *gaps, *(asked or [each for each in every if each.blocks])]
    if output_format == "html":
        return as_html("What the suite tests", title.text, blocks)
    return as_markdown([title, *blocks])
