"""`specgen ab`.

### What ab runs

- `--head A --base B` runs both commands in the same folder. With `--base-ref REV`, the base
  command, which is A by default, runs in a temporary worktree of REV. The worktree is removed
  however the run ends, except after SIGKILL.
- On the base, a path into the head's checkout is turned to the worktree, if that has the file. This
  holds for the command, `PATH`, `PYTHONPATH` and `LD_LIBRARY_PATH`, and for the packages that
  `python3` imports from the head, as after `pip install -e`.
- With selection options, the base is the jobs with the same ids in REV's recipes and configs.
- Without `--base` and `--base-ref`, there is a base only if HEAD is a merge commit.
- A command runs under `bash -o pipefail`. `$SPECGEN_AB_SIDE` is `base` or `head`. `$OUTPUT_PATH` is
  an empty folder, which is deleted after its metrics are read.
- Jobs run on this machine, one at a time, as `specgen run` would start them. A job that needs more
  GPUs or nodes is refused. If a job fails on the base, the other jobs are still compared.
- A container-only job needs a `launcher` that mounts `$PWD`, or `--allow-host`. Without a launcher,
  `/opt/megatron-lm` in a Megatron-LM job's script is replaced by each side's checkout.
- `ab` compares no goldens, but a script that fails its own comparison fails its side.

### How ab reads metrics

- `--read json` reads the object on the last line of stdout. A nested key is named `outer.inner`,
  and a list counts as its median.
- `--read csv` reads a table in stdout, split by commas, semicolons, tabs or bars. A metric is named
  `row.column`. With a single row it is `column`, and with `name,value` rows it is `row`.
- `--read ucx` reads the overall figure of each final row of `ucx_perftest`, as a table or CSV. It
  is named `TEST.bandwidth` for a bandwidth test (in a batch, one with `bw` in its name), and
  otherwise `TEST.latency`.
- `--read results` reads what `golden extract` reads, from `$OUTPUT_PATH` or else from stdout. A
  curve counts as its median without the first step. Unless you give `--metric`, only metrics that
  are named like a time, a throughput or memory are judged, and a note lists the others.
- `--read time` measures the wall time in seconds, as the metric `time`.
- `--regex` reads named groups from stdout and stderr, and several matches count as their median. If
  there is a group `name`, the metrics are `NAME.group`, or just `NAME` for the group `value`.

A value that is null, NaN or infinite counts as missing, and so does a list or curve that holds one.
A note names the metrics that are text or null in every run. A job's metric is named `JOB:METRIC`,
and a glob without a colon is matched against `METRIC` alone.

Higher is better for `ucx` bandwidths, and for `results` with `throughput`, `tflops`, `mfu` or
`per_sec` in their names. For all other metrics, lower is better. That counts as a guess, unless the
name is that of a time, memory or a loss, or an option or setting gives the direction.

A setting for a pattern wins over a default. Otherwise the later setting wins, and options come
after specgen.yaml. `--samples` starts from the options that the samples were taken with. It also
uses the settings of that time, if the project has none now.

### How ab decides

A round runs each side once, and the head goes first in odd rounds. After rounds 5, 8, 12, 20 and
30, specgen makes two Hodges-Lehmann estimates of each metric's change in log cost, with exact
bounds. The signed-rank estimate pairs the two runs of a round, which cancels drift and slow
periods. The rank-sum estimate does not pair them, and so it resists single spikes. With the
threshold T and M metrics:

1. The verdict is `regression` if either estimate exceeds T, and its lower bound at the level 0.005
   / M exceeds T / 3.
2. Otherwise it is `pass` if either upper bound at the level 0.005 is below T.
3. Otherwise the metric stays open. A metric keeps its first verdict. A job whose metrics are all
   decided does not run again.

The level 0.005 is 5% shared among five looks and two tests. If runs are independent, changes up to
T / 3 raise any alarm at most 5% of the time. Between T / 3 and T, either verdict is possible. Under
drift and slow periods, the error rates are known only from simulation.

`--rounds` and `--time-limit` end a run sooner, with one last look. With several metrics, 5 rounds
are too few to show a slowdown. `--rounds` above 30 adds looks after rounds 50, 75 and 100, which
share the same 5%.

The change and its interval come from the estimate that decided, or else from the narrower one. So
the change may differ from the ratio of the medians under Base and Head. The 99% holds for one
estimate at one look. It does not allow for the choice between two, or for stopping early.

| Special case | Verdict |
|---|---|
| The head lacks the metric in some round, and the base never does. | `regression` |
| Both sides sometimes lack it. | judged on the rounds that have both |
| Only the head has it, or it is negative or always NaN. | `inconclusive` |
| It drops past the threshold, and its direction is a guess. | `inconclusive` |
| It is exactly at the threshold. | `inconclusive` |
| It is 0 on both sides. | unchanged |
| It is 0 on one side. | an unbounded change, judged by its direction |

A run that died can look fast. So specgen always looks at the curves in `$OUTPUT_PATH` or the log,
whatever `--read` says. A run has failed in these cases:

- Its loss ends in nan, or its log counts nan steps.
- It is a job that stops before the last step of its config.
- It is a job of the head that leaves no results, although the base does.

In these cases the head cannot pass. The verdict is `inconclusive`, as the change may be intended,
and `--blocking` exits 1:

- It logs under 80% of the base's steps or fewer than its log announces, or ends in a traceback.
- Only the head has a curve that ends in nan, or only the head lacks a loss.
- All its metrics are 0.

### Output of ab

The JSON has `verdict`, `reason`, `base`, `head`, `rounds`, `stopped`, `samples`, `notes` and
`metrics`. `stopped` is `decided`, `round-limit`, `time-limit`, `failure` or `unfinished`. Each
metric has `name`, `verdict`, `change`, `low`, `high`, `rounds`, `base`, `head`, `threshold`,
`higher_is_better` and `reason`. `change` is head / base - 1. It and its bounds are null where they
are unknown or unbounded.

`samples.json` is saved after each round. It holds `"version": 1` and `rounds`, which is a list of
`{"base": {NAME: NUMBER}, "head": {...}}`. `--samples` needs no other key, so it can judge what
another tool measured. The logs are beside it in `ab-logs/`. A later run with the same `--out`
replaces both, and is refused while the first still runs.

CI annotations go to stderr. A failing head, and a regression under `--blocking`, are errors. Other
regressions, a failing base, a head that may not have done all its work, and a drop whose direction
is a guess are warnings.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from specgen.ab import report
from specgen.ab.comparison import AbComparison, compare, notes, untested
from specgen.ab.decision import DEFAULT_ROUNDS
from specgen.ab.policy import Policy, read_options
from specgen.ab.samples import SAMPLES_FILE, Samples, read_samples
from specgen.ab.settings import read_clauses
from specgen.cli.options import (
    Choice,
    current_project,
    format_option,
    open_suite,
    print_json,
    say,
    selected_jobs,
    selection_options,
)
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.output.terminal import painter
from specgen.recipes.job import DEFAULT_TIME_LIMIT

if TYPE_CHECKING:
    from specgen.ab.jobs import Jobs

_JUDGING = ("samples", "only", "thresholds", "higher", "lower", "blocking", "output_format")
_SECONDS = click.IntRange(1, limits.COUNT)

FORMATS: dict[str, Callable[[AbComparison, Path], None]] = {
    "text": lambda result, _: print(report.comparison_text(result, painter(sys.stdout))),
    "json": lambda result, path: print_json(report.comparison_document(result, str(path))),
    "markdown": lambda result, _: print(report.comparison_markdown(result)),
}


@click.command("ab")
@click.option("--head", metavar="CMD", help="The shell command to measure.")
@click.option("--base", metavar="CMD", help="The one to compare it with.  [default: the same]")
@click.option(
    "--base-ref",
    metavar="REV",
    help="Run base in a temporary worktree of REV.  [default: a merge commit's first parent]",
)
@click.option("--build", metavar="CMD", help="Run once beforehand, in head's and base's folder.")
@click.option("--base-build", metavar="CMD", help="Build just base, or base in another way.")
@selection_options
@click.option(
    "--gpus",
    type=click.IntRange(0, limits.MACHINE_GPUS),
    metavar="N",
    help="Use N of this machine's GPUs.  [default: all that are visible]",
)
@click.option("--allow-host", is_flag=True, help="Run container-only jobs outside a container.")
@click.option(
    "--read",
    "source",
    type=click.Choice(["json", "csv", "ucx", "results", "time"]),
    help="Where the metrics come from.  [default: json; for jobs, results]",
)
@click.option(
    "--regex",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Take the metrics from its named groups instead. Repeats.",
)
@click.option(
    "--metric", "only", multiple=True, metavar="GLOB", help="Judge only these metrics. Repeats."
)
@click.option(
    "--higher-is-better",
    "higher",
    multiple=True,
    metavar="GLOB",
    help="For these metrics a drop is the regression. Repeats.",
)
@click.option(
    "--lower-is-better",
    "lower",
    multiple=True,
    metavar="GLOB",
    help="For these metrics a drop is fine, whatever their names. Repeats.",
)
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="[GLOB=]N%",
    help="The extra cost that is a regression. Repeats.  [default: 15%]",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, limits.AB_ROUNDS),
    default=DEFAULT_ROUNDS,
    show_default=True,
    metavar="N",
    help="Run each side at most N times. A verdict takes at least 5.",
)
@click.option(
    "--warmup",
    type=click.IntRange(0, limits.AB_ROUNDS),
    default=0,
    metavar="N",
    help="First run N rounds that do not count.",
)
@click.option(
    "--time-limit", type=_SECONDS, metavar="SECONDS", help="Start no round that would end later."
)
@click.option(
    "--timeout",
    type=_SECONDS,
    default=DEFAULT_TIME_LIMIT,
    show_default=True,
    metavar="SECONDS",
    help="Fail a command or build that takes longer. Jobs have their own limit.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save samples.json and the logs here.  [default: a new folder in specgen-output]",
)
@click.option(
    "--samples",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Run nothing: judge again the samples that an earlier run saved.",
)
@click.option(
    "--blocking", is_flag=True, help="Exit 1 on a regression, or if nothing was compared."
)
@format_option(*FORMATS)
def command(choice: Choice, **options: Any) -> int:
    """Compare the performance of head with its base, run in turns on this machine.

    Head is a command or a selection of jobs. A command prints its metrics as a JSON object on
    its last line, unless --read or --regex says otherwise. A failing head exits 1.

    \b
    Examples:
      specgen ab --base ./old/bench --head ./new/bench --higher-is-better '*per_second'
      specgen ab --head ./bench --read time --base-ref origin/main --build make --blocking
      specgen ab --test-case tiny_lm --base-ref HEAD~1 --out perf
      specgen ab --samples perf --threshold 10% --format markdown
    """
    from specgen.ab.experiment import AbRequest, measure

    _check_usage(choice, options)
    project = current_project()
    asked = read_options(options["thresholds"], options["higher"], options["lower"])
    policy = Policy(read_clauses(project.settings), asked, options["only"])
    if path := options["samples"]:
        stored = read_samples(path)
        samples = stored._replace(policy=policy.over(stored.policy))
        return _report(samples, path / SAMPLES_FILE if path.is_dir() else path, options)
    head = options["head"] or _jobs(choice, options)
    if head is None:
        return 1
    request = AbRequest(*(options[name] for name in AbRequest._fields))
    samples, out = measure(project.root, head, request, policy, say)
    return _report(samples, out / SAMPLES_FILE, options)


def _check_usage(choice: Choice, options: dict[str, Any]) -> None:
    context = click.get_current_context()
    given = {
        each.name: each.opts[0]
        for each in context.command.params
        if each.name and context.get_parameter_source(each.name) is ParameterSource.COMMANDLINE
    }
    for name in ("head", "base", "base_ref"):
        # Usually an unset variable, and an empty command would succeed.
        if name in given and not options[name].strip():
            context.fail(f"{given[name]} is empty")
    if "samples" in given:
        if others := [flag for name, flag in given.items() if name not in _JUDGING]:
            context.fail(f"--samples runs nothing, so {others[0]} would have no effect")
    elif "head" in given:
        for_jobs = (*choice.filters, "overrides", "gpus", "allow_host")
        if others := [flag for name, flag in given.items() if name in for_jobs]:
            context.fail(f"{others[0]} is for jobs, and --head is a command")
    elif "base" in given:
        context.fail("--base needs --head; for jobs, use --base-ref")
    elif not choice.narrows:
        context.fail("give --head CMD, select jobs (as with --test-case), or give --samples")
    if "source" in given and "patterns" in given:
        context.fail("give either --read or --regex")


def _jobs(choice: Choice, options: dict[str, Any]) -> Jobs | None:
    from specgen.ab.jobs import Jobs
    from specgen.run.executors.machine import find_gpus

    overrides = {"n_repeat": "1", **choice.overrides}
    suite = open_suite(choice._replace(overrides=overrides))
    if not (jobs := selected_jobs(suite, choice)):
        return None
    gpus = find_gpus(options["gpus"])
    return Jobs(suite, jobs, overrides, gpus, allow_host=options["allow_host"])


def _report(samples: Samples, path: Path, options: dict[str, Any]) -> int:
    comparison = compare(samples)
    for note in notes(comparison):
        say(report.without_ci_commands(f"note: {note}"))
    if comparison.verdict == "inconclusive" and samples.rounds and not comparison.metrics:
        raise SpecgenError("there is no metric to judge")
    FORMATS[options["output_format"]](comparison, path)
    sys.stdout.flush()
    for line in report.ci_lines(comparison, os.environ, blocking=options["blocking"]):
        say(line)
    blocked = options["blocking"] and comparison.verdict == "regression"
    if blocked or comparison.verdict == "error":
        return 1
    if options["blocking"] and (why := untested(comparison)):
        say(report.without_ci_commands(f"--blocking needs a comparison, and there is none: {why}"))
        return 1
    return 0
