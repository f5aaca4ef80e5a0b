"""`specgen validate`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from specgen.cli.edits import dry_run_option, print_diff
from specgen.cli.launch_options import TakesScriptArguments, launch_options
from specgen.cli.options import current_project, format_option, print_result, say, set_option
from specgen.core.wording import plural
from specgen.frameworks.framework import Caller
from specgen.output.terminal import painter
from specgen.project.project import Project
from specgen.validate.engine import Options, validate_paths, validate_project
from specgen.validate.report.json_sarif_github import as_annotations, as_json, as_sarif
from specgen.validate.report.report import Report
from specgen.validate.report.text import as_text

_FOR_PROGRAMS: dict[str, Callable[[Report], str | Mapping[str, object]]] = {
    "json": as_json,
    "github": as_annotations,
    "sarif": as_sarif,
}


@click.command("validate", cls=TakesScriptArguments)
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]... [-- SCRIPT_ARGUMENT...]")
@launch_options
@set_option
@format_option("text", *_FOR_PROGRAMS)
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="ID",
    help="List every finding of this rule, and no others.",
)
@click.option(
    "--verbose", "-v", is_flag=True, help="List every warning, and all that could not be checked."
)
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option(
    "--hook", is_flag=True, help="Check the paths, and all that the staged change can affect."
)
@click.option("--no-baseline", is_flag=True, help="Report the findings in the baseline too.")
@click.option(
    "--update-baseline",
    is_flag=True,
    help="Accept all present findings, so that only new ones show.",
)
@click.option("--fix", is_flag=True, help="Make the repairs that have one right answer.")
@dry_run_option
def command(
    paths: tuple[str, ...],
    release: str | None,
    caller: Caller,
    overrides: dict[str, str],
    output_format: str,
    rules: tuple[str, ...],
    verbose: bool,
    strict: bool,
    hook: bool,
    no_baseline: bool,
    update_baseline: bool,
    fix: bool,
    dry_run: bool,
) -> int:
    """Find mistakes in recipes, model configs, goldens and launch scripts.

    Without PATH, it checks the whole project. Otherwise it checks those files or folders, and the
    jobs that use them.

    \b
    Examples:
      specgen validate
      specgen validate model_config.yaml --nodes 2 --gpus-per-node 8
      specgen validate run.sh --env EP=4 -- trainer.nnodes=2
    """
    _check_usage(**click.get_current_context().params)
    if hook:
        from specgen.validate.staged import staged_tree

        # Until the report is printed, because that quotes the files.
        context = click.get_current_context()
        paths = tuple(context.with_resource(staged_tree(paths, say)))
    project = current_project()
    options = Options(release, caller, overrides, use_baseline=not no_baseline)
    if update_baseline:
        return _update_baseline(project, options)
    report = _report(project, paths, options, rules, hook=hook)
    if fix and _fixed(project, report, dry_run=dry_run) and not dry_run:
        report = _report(current_project(), paths, options, rules, hook=False)
    if dry_run:
        return int(any(each.fixable for each in report.diagnostics))
    if report.release.notice:
        say(report.release.notice)
    _print(report, output_format, everything=verbose or strict or bool(rules))
    return int(bool(report.diagnostics if strict else report.errors))


def _check_usage(*, fix: bool, hook: bool, update_baseline: bool, **given: Any) -> None:
    if update_baseline and (given["paths"] or hook or given["rules"]):
        raise click.UsageError("--update-baseline covers the whole project: give no path or rule")
    if fix and (hook or update_baseline):
        raise click.UsageError("--fix does not go with --hook or --update-baseline")
    if given["dry_run"] and (not fix or given["output_format"] != "text"):
        raise click.UsageError("--dry-run prints the diff of --fix, as text")


def _update_baseline(project: Project, options: Options) -> int:
    from specgen.validate.hook import accept_findings

    count, hook_only = accept_findings(project, options)
    say(f"wrote {plural(count, 'finding')} to {project.settings.baseline}; commit it")
    if hook_only:
        where = "in files that `validate` checks only when they are named, as the hook does"
        say(f"this includes {hook_only:,} {where}")
    return 0


def _print(report: Report, output_format: str, *, everything: bool) -> None:
    if output_format == "text":
        print_result(as_text(report, painter(sys.stdout), everything=everything))
    else:
        print_result(_FOR_PROGRAMS[output_format](report))


def _report(
    project: Project, paths: Sequence[str], options: Options, rules: Sequence[str], *, hook: bool
) -> Report:
    if hook:
        from specgen.validate.hook import validate_change

        report = validate_change(project, paths, options)
    elif paths:
        report = validate_paths(project, list(map(project.relative, paths)), options)
    else:
        report = validate_project(project, options)
    ids = [id.strip() for each in rules for id in each.split(",")]
    return _only(report, ids) if ids else report


def _fixed(project: Project, report: Report, *, dry_run: bool) -> bool:
    """Make the repairs, or print their diff. Return whether there are any."""
    from specgen.edit.draft import Draft
    from specgen.edit.fixes import fix

    draft = Draft(project, {})
    fixed, refusals = fix(draft, report.diagnostics)
    if dry_run:
        print_diff(draft)
    else:
        draft.write()
    for refusal in refusals:
        say(f"not fixed: {refusal}")
    counts = f"{plural(len(fixed), 'finding')} in {plural(len(draft.paths), 'file')}"
    say(f"this would have fixed {counts}" if dry_run else f"fixed {counts}")
    if report.fixable_in_baseline:
        left = plural(len(report.fixable_in_baseline), "more finding")
        say(f"the baseline accepts {left} with a repair; add --no-baseline to make those too")
    return bool(fixed)


def _only(report: Report, ids: list[str]) -> Report:
    from specgen.validate.rules.catalogue import find_rule

    wanted = {find_rule(id).id for id in ids}
    return report._replace(
        diagnostics=[each for each in report.diagnostics if each.rule in wanted],
        fixable_in_baseline=[each for each in report.fixable_in_baseline if each.rule in wanted],
        unchecked=[each for each in report.unchecked if each.rule in wanted],
    )
