"""`specgen validate`."""

from __future__ import annotations

import sys

import click

from specgen.cli.launch_options import TakesScriptArguments, launch_options
from specgen.cli.options import current_project, format_option, print_json, say, set_option
from specgen.core.wording import plural
from specgen.frameworks.framework import Caller
from specgen.output.terminal import painter, plain
from specgen.project.project import Project
from specgen.validate.baseline import baseline_path, write_baseline
from specgen.validate.engine import Options, Report, validate_paths, validate_project
from specgen.validate.report.text import as_text, summary
from specgen.validate.targets import staged_deletions


@click.command("validate", cls=TakesScriptArguments)
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]... [-- SCRIPT_ARGUMENT...]")
@launch_options
@set_option
@format_option("text", "json", "github", "sarif")
@click.option(
    "--rule",
    "rules",
    multiple=True,
    metavar="ID",
    help="Report only this rule, and all its findings.",
)
@click.option(
    "--verbose", "-v", is_flag=True, help="List every warning, and all that could not be checked."
)
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option(
    "--deleted", is_flag=True, help="Add the files whose deletion is staged in git to the paths."
)
@click.option("--no-baseline", is_flag=True, help="Report the findings in the baseline too.")
@click.option(
    "--update-baseline",
    is_flag=True,
    help="Accept all present findings, so that only new ones show.",
)
def command(
    paths: tuple[str, ...],
    release: str | None,
    caller: Caller,
    overrides: dict[str, str],
    output_format: str,
    rules: tuple[str, ...],
    verbose: bool,
    strict: bool,
    deleted: bool,
    no_baseline: bool,
    update_baseline: bool,
) -> int:
    """Check the project, or the files named and the jobs that use them.

    \b
    Examples:
      specgen validate
      specgen validate model_config.yaml --nodes 2 --gpus-per-node 8
      specgen validate run.sh --env EP=4 -- trainer.nnodes=2
    """
    if update_baseline and (paths or deleted or rules):
        raise click.UsageError("--update-baseline covers the whole project: give no path or rule")
    project = current_project()
    options = Options(release, caller, overrides, use_baseline=not (no_baseline or update_baseline))
    if paths or deleted:
        gone = staged_deletions(project) if deleted else []
        report = validate_paths(project, list(map(project.relative, paths)), options, gone)
    else:
        report = validate_project(project, options)
    if report.release.notice:
        say(report.release.notice)
    if update_baseline:
        write_baseline(project, report.variants)
        count = plural(len(report.variants), "finding")
        say(f"wrote {count} to {baseline_path(project)}; commit it")
        return 0
    if rules:
        report = _only(report, [id.strip() for each in rules for id in each.split(",")])
    _print(report, project, output_format, everything=verbose or strict or bool(rules))
    return int(bool(report.diagnostics if strict else report.errors))


def _only(report: Report, ids: list[str]) -> Report:
    from specgen.validate.rules.catalogue import find_rule

    wanted = {find_rule(id).id for id in ids}
    return report._replace(
        diagnostics=[each for each in report.diagnostics if each.rule in wanted],
        unchecked=[each for each in report.unchecked if each.rule in wanted],
    )


def _print(report: Report, project: Project, output_format: str, *, everything: bool) -> None:
    if output_format == "text":
        print(as_text(report, project.root, painter(sys.stdout), everything=everything))
        return
    from specgen.validate.report import json_sarif_github

    if output_format == "json":
        print_json(json_sarif_github.as_json(report))
    elif output_format == "sarif":
        print_json(json_sarif_github.as_sarif(report))
    else:
        print("\n".join([*json_sarif_github.as_annotations(report), summary(report, plain)]))
