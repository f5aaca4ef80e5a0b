"""`specgen validate`.

### What validate reports

- A folder stands for the files in it, and specgen.yaml stands for the whole project.
- A finding is left out if repairing an earlier error also removes it, unless that error is ignored
  or made a warning. A flag that Megatron's source has renamed is one finding for all files.
- The formats `json`, `github` and `sarif` hold every finding. In the last two, paths start at the
  top of the repository. [The Python API](../api.md) lists the keys of the JSON.

A baseline entry holds a finding's `path`, `rule`, `severity`, `message`, `facts` and `jobs`, and
the text of its line as `source`. It stops applying when that line or the facts change, or when a
warning becomes an error. It covers only its own jobs, but an entry of specgen 0.1.0 covers all
jobs. `hook_only` marks a file that the hooks check and the whole run does not. An accepted error
still hides findings with its line or its repair. An unreadable recipe hides its jobs.

`--fix` deletes a repeated key and keeps the value in effect, unless the two values differ in a
recipe or at the top of a config. For Megatron-LM's parser, it gives each test case its own entry,
and puts a single value in a list. With `--dry-run`, the exit code is 1 if there is a repair.

`--hook` checks every project in the repository. Under `pre-commit run --from-ref`, the change is
that range of commits. A changed link counts as a change of the file that it stands for. For a
changed recipe, it also checks groups, builds and the files that are left unused.

### Where Megatron's rules apply

- Each `MODEL_ARGS_<n>` block is checked, on its own `GPUS_PER_NODE` if `MODEL_ENV_VARS` gives one.
- With `MODE: inference` or `--skip-train`, the rules about the optimizer and training steps do not
  apply.
- With `--use-checkpoint-args`, only rules that do not depend on the model's shape apply.
- A benchmark config, which has `MODEL`, `TP` and `PP`, gets the rules about ranks.
- NeMo's dotted keys and `--yaml-cfg` are listed as not checked. With `FRAMEWORK: other`, no rule
  applies.
- For a config that no job uses, the rules about the world size need `--nodes` or `--gpus-per-node`.
- A variable that `ENV_VARS` lacks counts as unset.
- The GPU generation comes from the platform's name, or from the path of a config without a job. If
  that names none, the built-in rules assume Hopper, except for a release case.
- In a shell script, Megatron-LM's `pretrain_*.py` gets all rules. Another Python file with
  Megatron's flags may set the rest itself, so it gets only the rules about ranks, layers,
  dimensions and experts. It counts as training only if it gets `--train-iters`, `--train-samples`
  or `--lr`.
- Where another parser may accept a value, the refusal is listed as not checked. That is so with
  `--deepspeed`, in a checkout older than Core 0.9, and for an entry script that is not
  Megatron-LM's own.

In Megatron's source, specgen follows the parser with the entry script's additions, `validate_args`,
the microbatch calculator, `initialize_model_parallel` and the transformer's config. If the source
accepts a launch, only the built-in rules about building the model and its first step remain. If a
check depends on something unknown, the built-in rules about the same flags apply. A submodule is
used if it holds `megatron/training`. A source is not picked automatically if you name another
release.

An exact pin of megatron-core is looked for in `pyproject.toml`, `setup.py`, `setup.cfg`, the
requirements files and `uv.lock`.

### How a shell script is read

- **Words:** quotes, parameter operators, arrays, arithmetic, braces, word splitting and `"$@"` are
  followed. File name patterns are not expanded. As in bash, the `~` expands in `DATA=~/x`, but not
  in `data.train_files=~/x`, where Hydra refuses it.
- **Control:** `if`, `case`, `&&`, `||`, loops, functions, subshells, `eval` and here-documents are
  followed. `set -e` and `set -u` have no effect. A condition that appears twice gets the same
  answer within a branch. A launch under `!`, except in `if` or `while`, is listed as not checked.
- **Other files:** `source`, `bash FILE` and `sbatch FILE` are followed. A relative path is tried
  from the top of the project, and then from the script's folder.
- **Output:** specgen knows what `echo`, `printf`, `dirname`, `basename`, `realpath`, `readlink`,
  `pwd` and `seq` print, and simple uses of `tr`, `sed` and `wc`.
- **Launchers:** it follows torchrun, `python -m`, `uv run`, `srun` with its `#SBATCH` header,
  `sbatch --wrap`, `mpirun`, `ray job submit`, `bash -c`, `ssh`, `xargs`, containers, and wrappers
  such as `env` and `nsys`. A launch that is handed to another program, such as tmux, is listed as
  `script-not-followed`. Programs that only read text, such as `grep` and `pkill`, start nothing.
- **Variables** are handed on by `env`, `docker -e`, `apptainer --env`, `mpirun -x` and Slurm's
  `--export`. `docker` and `ssh` hand on no others.

[The limits](limits.md#launch-scripts) say how much is followed. These values are unknown:

- The output of any other command, and the arguments that a `broken-continuation` cuts off.
- A variable or argument that nothing sets. But it is empty in a condition, and where it stands for
  extra arguments. There, like `"$@"`, it may still hold a flag that Megatron cannot do without. In
  a verl override it is also empty if it looks misspelled, because the script sets a similar name
  and never reads that.
- A value that the script requires, as with `${1:?}`. It counts as given.
- A blank to fill in, such as `<path to data>` or an empty value without which the script exits, and
  the item that `xargs` or `parallel` fills in.
- A variable that `--env-file` may set, that `sudo` may drop, or that is assigned in a loop of
  unknown length.
- Every variable that is not yet set, after a `source` of a file that is not found. Set-up files
  such as `activate` do not have this effect.
- The number of ranks behind `accelerate`, `deepspeed` or an unknown program, under `srun` too.

### Special cases of the RL frameworks

- In a checkout older than verl 0.9, its own checks replace the rules about batches, engines and
  pools. Those rules are listed as not checked.
- A supervised run of verl always takes the defaults of verl 0.10.
- The Ray `--config` files of ms-swift are not read.
- For a `recipe.*` module or another `--config-name`, specgen reads that config if it builds
  directly on one of verl's. Otherwise, what the script does not set is unknown. Under
  `hydra.searchpath` or an `@` override, no key is looked up.
- The pools of the asynchronous trainers, a reward model and teachers need GPUs in addition to the
  training GPUs.
- In a multimodal model's config.json, the sizes under `text_config` are read. verl's
  `model.override_config` applies on top.
- If a script beside a NeMo-RL recipe sets `cluster.num_nodes`, a mistake that depends on the
  cluster is only a warning. A launcher that hands its command to `ray.sub` as text is not read.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

import click

from specgen.cli.edits import dry_run_option, print_diff
from specgen.cli.launch_options import TakesScriptArguments, launch_options
from specgen.cli.options import current_project, format_option, print_json, say, set_option
from specgen.core.wording import plural
from specgen.frameworks.framework import Caller
from specgen.output.terminal import painter
from specgen.project.project import Project
from specgen.validate.baseline import baseline_path
from specgen.validate.engine import Options, validate_paths, validate_project
from specgen.validate.report.json_sarif_github import as_annotations, as_json, as_sarif
from specgen.validate.report.report import Report
from specgen.validate.report.text import as_text

# Each is also told whether to list every warning, as all but the first always do.
FORMATS: dict[str, Callable[[Report, bool], None]] = {
    "text": lambda report, full: print(as_text(report, painter(sys.stdout), everything=full)),
    "json": lambda report, _: print_json(as_json(report)),
    "github": lambda report, _: print(as_annotations(report)),
    "sarif": lambda report, _: print_json(as_sarif(report)),
}


@click.command("validate", cls=TakesScriptArguments)
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]... [-- SCRIPT_ARGUMENT...]")
@launch_options
@set_option
@format_option(*FORMATS)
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
    """Check the project, or the files named and the jobs that use them.

    \b
    Examples:
      specgen validate
      specgen validate model_config.yaml --nodes 2 --gpus-per-node 8
      specgen validate run.sh --env EP=4 -- trainer.nnodes=2
    """
    if update_baseline and (paths or hook or rules):
        raise click.UsageError("--update-baseline covers the whole project: give no path or rule")
    if fix and (hook or update_baseline):
        raise click.UsageError("--fix does not go with --hook or --update-baseline")
    if dry_run and (not fix or output_format != "text"):
        raise click.UsageError("--dry-run prints the diff of --fix, as text")
    if hook:
        from specgen.validate.staged import staged_tree

        # Until the report is printed, because that quotes the files.
        context = click.get_current_context()
        paths = tuple(context.with_resource(staged_tree(paths, say)))
    project = current_project()
    options = Options(release, caller, overrides, use_baseline=not no_baseline)
    if update_baseline:
        from specgen.validate.hook import accept_findings

        count = plural(accept_findings(project, options), "finding")
        say(f"wrote {count} to {baseline_path(project)}; commit it")
        return 0
    report = _report(project, paths, options, rules, hook=hook)
    if fix and _fixed(project, report, dry_run=dry_run) and not dry_run:
        report = _report(current_project(), paths, options, rules, hook=False)
    if dry_run:
        return int(any(each.fixable for each in report.diagnostics))
    if report.release.notice:
        say(report.release.notice)
    FORMATS[output_format](report, verbose or strict or bool(rules))
    return int(bool(report.diagnostics if strict else report.errors))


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
    return bool(fixed)


def _only(report: Report, ids: list[str]) -> Report:
    from specgen.validate.rules.catalogue import find_rule

    wanted = {find_rule(id).id for id in ids}
    return report._replace(
        diagnostics=[each for each in report.diagnostics if each.rule in wanted],
        unchecked=[each for each in report.unchecked if each.rule in wanted],
    )
