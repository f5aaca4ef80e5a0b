"""`specgen new`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from specgen.cli.edits import dry_run_option, finish
from specgen.cli.options import Choice, assignments, format_option, open_suite, say, whole_number
from specgen.core.diagnostics import Diagnostic
from specgen.edit.draft import Draft
from specgen.edit.new import Copy, copy_test, files_to_add
from specgen.golden.compare.needs import compares_nothing, reads_golden
from specgen.output.terminal import finding, painter
from specgen.recipes.job import Job
from specgen.suite.suite import Suite
from specgen.validate.engine import validate_jobs
from specgen.validate.report.json_sarif_github import as_json

_AXES = {"platform": "platforms", "environment": "environment", "scope": "scope"}
_SIZES = {
    "tp": "--tensor-model-parallel-size",
    "pp": "--pipeline-model-parallel-size",
    "cp": "--context-parallel-size",
    "ep": "--expert-model-parallel-size",
}


def _change_options(function: Callable[..., int]) -> Callable[..., int]:
    counts = {"nodes": "The nodes of the copy.", "gpus": "Its GPUs on each node."}
    counts |= {name: f"Short for `--arg={flag}=N`." for name, flag in _SIZES.items()}
    for name, text in reversed(counts.items()):
        kind = whole_number(0 if name == "gpus" else 1)
        function = click.option(f"--{name}", type=kind, metavar="N", help=text)(function)
    for name in _AXES:
        text = f"The {name} of the copy. Repeatable, and takes comma lists."
        function = click.option(f"--{name}", multiple=True, metavar="NAME", help=text)(function)
    return function


@click.command("new")
@click.argument("name")
@click.option("--from", "original", required=True, metavar="TEST_CASE", help="The test to copy.")
@click.option(
    "--model",
    metavar="NAME",
    help="The model of that test, if several models have a test of its name.",
)
@_change_options
@click.option(
    "--arg",
    "arguments",
    multiple=True,
    metavar="FLAG=VALUE",
    callback=assignments,
    help="Set this under MODEL_ARGS in the new config. The value null removes it.",
)
@dry_run_option
@format_option("text", "json")
def command(
    name: str,
    original: str,
    model: str | None,
    arguments: dict[str, str],
    dry_run: bool,
    output_format: str,
    **changes: Any,
) -> int:
    """Add a test as a copy of another, and validate it.

    \b
    Examples:
      specgen new moe_ep2 --from moe_ep4 --ep 2
      specgen new moe_ep4_slow --from moe_ep4 --scope weekly --arg=--lr=0.00001
    """
    axes = {key: _words(changes[option]) for option, key in _AXES.items() if changes[option]}
    axes |= {key: [str(changes[key])] for key in ("nodes", "gpus") if changes[key] is not None}
    sizes = {flag: str(changes[option]) for option, flag in _SIZES.items() if changes[option]}
    suite = open_suite(Choice({}, {}))
    draft = Draft(suite.project, {})
    after, jobs = copy_test(draft, suite, Copy(name, original, model, axes, sizes | arguments))
    report = validate_jobs(after, jobs)
    found = [each for each in report.diagnostics if each.rule != "missing-golden"]
    report = report._replace(diagnostics=found)
    finish(draft, jobs, "added", output_format, dry_run, diagnostics=as_json(report)["diagnostics"])
    _show(found, after, written=not dry_run)
    for note in dict.fromkeys(filter(None, (_note(after, job) for job in jobs))):
        say(note)
    for path in files_to_add(after, jobs, name):
        say(f"warning: the copy's script needs {path}, which was not copied; add it yourself")
    if report.errors and not dry_run:
        say("next: correct the errors in the new files, which were written all the same")
    elif not dry_run and any(reads_golden(after, job) and not job.disabled for job in jobs):
        say(f"next: run it, then `specgen golden update --test-case {name} --results DIR`")
    return int(bool(report.errors))


def _words(values: Sequence[str]) -> list[str]:
    words = list(dict.fromkeys(word.strip() for each in values for word in each.split(",")))
    if not all(words):
        raise click.UsageError("a scope, platform or environment cannot be empty")
    return words


def _show(found: Sequence[Diagnostic], suite: Suite, *, written: bool) -> None:
    for each in found:
        if written:
            print(finding(each, suite.project.root, painter(sys.stderr)), file=sys.stderr)
        else:  # The lines that a finding would quote are not on disk.
            say(f"{each.span}: {each.severity}[{each.rule}] {each.message}")


def _note(suite: Suite, job: Job) -> str | None:
    if job.disabled:
        return f"warning: the scope {job.scope} is disabled, so the copy does not run; use --scope"
    why = compares_nothing(suite, job)
    return why and f"warning: the copy compares nothing, because {why}"
