"""`specgen diff`.

### What diff compares

The revision is read from git, without touching the working tree or the index. specgen compares each
job's spec, scripts, model arguments and the rest of its model config. GPU-hours come from the time
limits. Differences do not change the exit code.

- A job stops running when it is removed, leaves its scope, has its scope disabled or loses a
  cadence. A job that Megatron-LM's own parser drops does not count as running.
- A flag is without a test if the change removes it from the last job that runs, or from the last
  that compares its results. So is a flag that the change adds to Megatron's parser and to no job.
- Jobs are matched by id. A removed and an added job that differ only in an axis such as `gpus`
  count as one changed job, if no other job could be meant. So does a job whose config was moved.
- A golden is listed as likely to be stale by the rule `stale-golden`.
- "Could not compare" lists a recipe that was unreadable at the revision, a config that is
  unreadable on either side, and a revision without any recipe.
- Recipes and configs inside a git submodule are not read at the revision.

### JSON of diff

- `commit` is the commit that was compared with.
- `stopped`, `started` and `never_run` have `id` and `reason`.
- `untested_flags` has `flag`, `reason` and `jobs`, which tested it before.
- `added` and `removed` have `id`, `name`, `recipe`, `scope` and `disabled`.
- `changed` has the same keys, and also `old_id` and `changes`. Each change has `section`, `key`,
  `old` and `new`, where null means absent. The section is `spec`, `script`, `arguments`, `config`
  or `file`. For a script, `old` and `new` are the lines that were removed and added.
- `gpu_hours` has `scope`, `old`, `new` and `change`.
- `stale_goldens` has `id`, `golden` and `changes`.
- `unchecked` has `path` and `reason`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import click

from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.diff.difference import Difference, compare_with
from specgen.diff.report import difference_document, difference_markdown, difference_text
from specgen.files import git
from specgen.output.terminal import painter
from specgen.suite.suite import Suite

FORMATS: dict[str, Callable[[Difference], None]] = {
    "text": lambda difference: print(difference_text(difference, painter(sys.stdout))),
    "json": lambda difference: print_json(difference_document(difference)),
    "markdown": lambda difference: print(difference_markdown(difference)),
}


@click.command("diff")
@click.argument("revision", metavar="REV")
@click.option(
    "--merge-base", is_flag=True, help="Compare with where HEAD left REV, as a pull request does."
)
@selection_options
@format_option(*FORMATS)
def command(revision: str, merge_base: bool, choice: Choice, output_format: str) -> int:
    """Show the jobs added, removed and changed since a git revision.

    \b
    Examples:
      specgen diff HEAD
      specgen diff origin/main --merge-base --format markdown
    """
    present = Suite(current_project(), choice.overrides)
    commit = (git.merge_base if merge_base else git.resolve)(present.project.root, revision)
    difference = compare_with(present, commit, choice.filters, choice.overrides)
    FORMATS[output_format](difference)
    if choice.narrows and not difference.compared and not difference.unchecked:
        return int(not selected_jobs(present, choice, include_disabled=True))
    return 0
