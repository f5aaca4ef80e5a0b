"""`specgen expand`.

### How recipes expand

The project is the nearest folder upwards that has a specgen.yaml. Otherwise it is a checkout that
specgen recognises, or else just the files that you name.

- Values stay as they are written, so `1.10`, `010` and `no` are text. A quoted `"8"` works as a
  count.
- Rows nest to any depth. `exclude` also applies to inner rows.
- `cadence` is a list, but not an axis. Its default is `[nightly]` for the scope `nightly`,
  `[weekly]` for `weekly`, and otherwise `[pr, nightly, mergegroup]`.
- A recipe with `type: build` gives no jobs. `expand` lists the builds that the selected jobs name.
- `name`, `build`, `artifacts`, `args`, `script`, `script_setup` and a job's paths are templates.
  They follow Python's `str.format`, for plain names only. `name` is filled in first.
- The `args` of the `spec` and of each row are merged. They reach the trainer through `{model_args}`
  or an `entrypoint`.
- `drop_invalid` uses only the built-in layout rules, and neither Megatron's source nor the memory
  estimate. So a recipe has the same jobs everywhere. Dropping all jobs of a test case is an error.
- Other commands take a disabled job if `--job` gives its id, or `--scope` gives a disabled name or
  pattern. `mr-broken` selects it, and `mr*` does not.

In the project's patterns for the config and the golden, a key that the job lacks reads `default`. A
job needs a config if it uses `{model_args}`, `args` or an `entrypoint`, if its golden exists, or if
the project sets the pattern. Otherwise it has a config only if the file exists.

A job starts `ranks_per_node` ranks on each node. Without that key, it starts the number that its
script gives to `--nproc-per-node`, or else `gpus`.

A default id does not depend on other jobs, and leaves out keys such as `time_limit` and `n_repeat`.
An id is safe as a file name, and gets a checksum where characters had to be dropped. So does a row
that has `args` and no axis of its own, whose id then changes with its `args`. Jobs that would still
share an id get `+2`, `+3` and so on. A `job_id` template must give each job of the recipe a
different id.

### Jobs in Megatron-LM

With `driver: megatron-lm`, which Megatron-LM's preset sets, every command reads a job as that
project's test scripts do:

- The words `TRAINING_PARAMS_PATH=`, `CONFIG_PATH=` and `GOLDEN_VALUES_PATH=` in the job's script
  name its config and its golden.
- A job starts `GPUS_PER_NODE` ranks on each node, as the config or the script sets it, or else 8. A
  benchmark starts TP x PP x the larger of DP and EP.
- Quotes and backslashes are removed from arguments as the checkout's launcher removes them. The
  commas of a YAML list are kept.
- The launcher's default variables, such as `NCCL_ALGO`, count as set.
- A job with `args` writes a merged config under `$OUTPUT_PATH`, passes it as
  `TRAINING_PARAMS_PATH`, and has its own golden.
- The scope `L0-smoke` runs in lightweight mode, so it needs no golden.

The recipes show how old these scripts are. Up to Core 0.12, where goldens are not named by
platform, a value with spaces is several words. Up to 0.10, where recipes are flat, a job starts one
rank for each of its `gpus`, and a resume test reads no golden.
"""

from __future__ import annotations

import sys

import click

from specgen.cli.options import (
    Choice,
    format_option,
    open_suite,
    print_json,
    selected_jobs,
    selection_options,
)
from specgen.core.wording import printable
from specgen.files.yaml import dump_yaml
from specgen.output.terminal import painter
from specgen.recipes.selection import select
from specgen.suite.report import jobs_document, jobs_table


@click.command("expand")
@click.argument("recipes", nargs=-1, type=click.Path(), metavar="[RECIPE]...")
@selection_options
@format_option("table", "text", "json", "yaml", "names", "ids")
@click.option("--allow-empty", is_flag=True, help="Exit 0 even if no job is selected.")
def command(recipes: tuple[str, ...], choice: Choice, output_format: str, allow_empty: bool) -> int:
    """List the jobs that the recipes expand into.

    \b
    Examples:
      specgen expand --scope mr
      specgen expand --model 'gpt*' --environment dev --format json
    """
    suite = open_suite(choice, recipes)
    jobs = selected_jobs(suite, choice, include_disabled=True)
    scopes = suite.project.settings.scopes
    gone = [each.job for each in suite.dropped]
    asked = select(gone, choice.filters, scopes, suite.flags, include_disabled=True)
    ids = {job.id for job in asked}
    dropped = [each for each in suite.dropped if each.job.id in ids]
    if output_format == "json":
        print_json(jobs_document(suite, jobs, dropped))
    elif output_format == "yaml":
        print(dump_yaml({"version": 1, **jobs_document(suite, jobs, dropped)}), end="")
    elif output_format in ("table", "text"):
        print(jobs_table(suite, jobs, dropped, painter(sys.stdout)))
    else:
        for job in jobs:
            print(job.id if output_format == "ids" else printable(job.name))
    return 0 if jobs or allow_empty else 1
