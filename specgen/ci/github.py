"""GitHub Actions: a workflow that plans each run anew."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from specgen.ci.install import INSTALL
from specgen.ci.matrix import output_names
from specgen.ci.references import references, step_id
from specgen.ci.settings import DEFAULT_NAME, CiSettings, GithubSettings, shell_line
from specgen.ci.stamp import header
from specgen.ci.workspace import prepare_container
from specgen.core.wording import printable
from specgen.files.nodes import MapNode, Node, Scalar
from specgen.files.yaml import dump_yaml

Yaml = dict[str, Any]

_HOSTED = "ubuntu-latest"
_HAS_JOBS = "needs.plan.outputs.count != '0'"
_FRESH_RUNNERS = "needs.create-runners.outputs.specgen-attempt == github.run_attempt"

# Labels and branch names are anyone's text. They arrive in variables, never in the script.
# In a merge queue, the base branch is used so that the changes queued ahead count too.
_PICK = """\
if [[ "$EVENT" == pull_request ]]; then
  pick=(--label="$LABELS" --added-label="$ADDED"{since})
elif [[ "$EVENT" == merge_group ]]; then
  pick=(--changed-since="origin/${{BASE#refs/heads/}}")
elif [[ -n "$BEFORE" ]] && git cat-file -e "$BEFORE^{{commit}}" 2>/dev/null; then
  pick=(--changed-since="$BEFORE")
else
  pick=()
fi
"""
# The event of such a push says nothing of its pull request.
_COPIED = """\
if [[ "$EVENT" == push && "$GITHUB_REF_NAME" =~ ^"{prefix}"([0-9]+)$ ]]; then
  view=(gh pr view "${{BASH_REMATCH[1]}}" --repo "$GITHUB_REPOSITORY")
  EVENT=pull_request
  LABELS=$("${{view[@]}}" --json labels --jq '[.labels[].name] | join(",")')
  ADDED=$LABELS
  BASE=$("${{view[@]}}" --json baseRefName --jq .baseRefName)
fi
"""
_VERDICT = """\
if [[ "${WAITING:-0}" != 0 ]]; then
  verdict="Not tested yet: $WAITING of the picked jobs need the label ${GATE:-in ci.gate}."
  verdict+=" If the pull request has it already, remove it and add it again."
elif [[ "$PLAN" == success && "$COUNT" == 0 ]]; then
  verdict="Passed: this change needs no test."
elif [[ "$PLAN" == success && "${FRESH:-true}" != true ]]; then
  verdict="Not tested: the runners of the earlier attempt are gone. Use 'Re-run all jobs'."
elif [[ "$TEST" == success && "${SKIPPED:-}" == true && "${TESTED:-}" != true ]]; then
  verdict="Not tested: every picked job skipped itself."
elif [[ "$PLAN" == success && "$TEST" == success ]]; then
  verdict="Passed."
else
  verdict="Failed: planning ended as '$PLAN', and the tests as '$TEST'."
fi
echo "$verdict"
[[ -z "${GITHUB_STEP_SUMMARY:-}" ]] || echo "$verdict" >>"$GITHUB_STEP_SUMMARY"
[[ "$verdict" == Passed* ]]
"""


def workflow(
    settings: CiSettings, options: Sequence[str], origin: str | None, *, labels_only: bool
) -> str:
    """Returns the workflow's text. Each run plans with `options`.

    Without `settings.install`, specgen comes from the repository's variable, or else from `origin`.
    """
    own = settings.github
    fallback = " || '{}'".format(origin.replace("'", "''")) if origin else ""
    source = settings.install or _expression("vars.SPECGEN_SOURCE" + fallback)
    document = {
        "name": settings.name,
        "on": own.events,
        "permissions": _permissions(own),
        "concurrency": {"group": _concurrency_group(own), "cancel-in-progress": True},
        "env": {"SPECGEN_SOURCE": source, **own.env.data},
        "jobs": {
            "plan": _plan_job(settings, options, labels_only),
            "create-runners": _create_job(own),
            "test": _test_job(settings),
            "delete-runners": _runners_job(
                own,
                "delete",
                ["plan", "create-runners", "test"],
                "always() && needs.create-runners.result != 'skipped'",
            ),
            "result": _result_job(settings),
        },
    }
    command = [*settings.program, "ci", "github", *options]
    command += ["--labels-only"] if labels_only else []
    if settings.install and settings.install != settings.section.text("install"):
        command.append(f"--install={settings.install}")
    return header(settings, printable(shell_line(command))) + dump_yaml(document)


def _permissions(own: GithubSettings) -> Yaml:
    asks_for_labels = {"pull-requests": "read"} if own.pull_request_prefix else {}
    return {"contents": "read", **asks_for_labels, **own.permissions}


def _concurrency_group(own: GithubSettings) -> str:
    """Return the group in which a new run cancels the old. Only pull requests share one.

    The group holds the workflow's path, because two workflows can have the same name.
    """
    names = ["github.event.number", "github.run_id"]
    if prefix := own.pull_request_prefix:
        names.insert(1, f"(startsWith(github.ref_name, '{prefix}') && github.ref)")
    return "${{ github.workflow_ref }}-" + _expression(" || ".join(names))


def _expression(text: str) -> str:
    return "${{ " + text + " }}"


def _literal(words: Sequence[str]) -> str:
    """Quote words for a step. GitHub expands `${{` even in quotes, so two empty ones split it."""
    return shell_line(list(words)).replace("${{", '$""{{')


def _data(steps: Iterable[Node]) -> list[Yaml]:
    return [step.data for step in steps]


def _action(own: GithubSettings, name: str) -> str:
    return f"{name}@{own.actions.get(name, 'v6')}"


def _checkout(own: GithubSettings, options: Yaml) -> Yaml:
    inputs = {"persist-credentials": False, **options}
    return {"uses": _action(own, "actions/checkout"), "with": inputs}


def _small_runner(own: GithubSettings) -> Yaml:
    return {"runs-on": own.plan_runs_on.data if own.plan_runs_on else _HOSTED}


def _condition(own: GithubSettings) -> str | None:
    """The project's `if` without its braces, so that it can be joined with another."""
    text = own.condition.text.strip() if isinstance(own.condition, Scalar) else ""
    return text.removeprefix("${{").removesuffix("}}").strip() or None


def _runners_expire(own: GithubSettings) -> bool:
    """Whether "Re-run failed jobs" would wait for runners that it does not create again."""
    return bool(own.create_runners and (own.delete_runners or own.runs_on))


def _install() -> Yaml:
    script = INSTALL + 'echo "$specgen_home/path" >>"$GITHUB_PATH"\n'
    return {"name": "Install specgen", "shell": "bash", "run": script}


def _plan_job(settings: CiSettings, options: Sequence[str], labels_only: bool) -> Yaml:
    script = _PICK.format(since="" if labels_only else ' --changed-since="origin/$BASE"')
    command = [_literal([*settings.program, "ci", "github", "--matrix"]), '"${pick[@]}"']
    command.append('--event="$EVENT"')
    script += " ".join([*command, *filter(None, [_literal(options)]), '>>"$GITHUB_OUTPUT"\n'])
    variables = {
        "EVENT": "${{ github.event_name }}",
        "LABELS": "${{ join(github.event.pull_request.labels.*.name, ',') }}",
        "ADDED": "${{ github.event.action == 'labeled' && github.event.label.name || '' }}",
        "BASE": "${{ github.base_ref || github.event.merge_group.base_ref }}",
        "BEFORE": "${{ github.event.before }}",
    }
    if prefix := settings.github.pull_request_prefix:
        script = _COPIED.format(prefix=prefix) + script
        variables["GH_TOKEN"] = "${{ github.token }}"
    step = {"name": "Pick jobs", "id": "plan", "env": variables, "shell": "bash", "run": script}
    # A gate can be set after the workflow was generated, and the jobs behind it must not pass.
    outputs = dict.fromkeys([*output_names(settings), "waiting"])
    own = settings.github
    return {
        **({"if": condition} if (condition := _condition(own)) else {}),
        **_small_runner(own),
        "timeout-minutes": settings.spare_minutes,
        "outputs": {key: _expression(f"steps.plan.outputs.{key}") for key in outputs},
        "steps": [_checkout(own, {"fetch-depth": 0}), _install(), step],
    }


def _create_job(own: GithubSettings) -> Yaml:
    job = _runners_job(own, "create", ["plan"], _HAS_JOBS)
    steps = job.pop("steps")
    # Only a run shows what an action or a script really writes. A step with `if` may write nothing.
    optional = {step_id(s) for s in own.create_runners if isinstance(s, MapNode) and s.get("if")}
    for name, node in own.outputs.values.items():
        if not any(each.context == "steps" and each.name in optional for each in references(node)):
            script = f'echo "::error::ci.github.outputs.{name} is empty"; exit 1'
            steps.append(
                {
                    "name": f"Check the output {name}",
                    "env": {"VALUE": node.data},
                    "run": f'if [[ -z "$VALUE" ]]; then {script}; fi',
                }
            )
    outputs = own.outputs.data
    if _runners_expire(own):
        outputs["specgen-attempt"] = "${{ github.run_attempt }}"
    return {**job, **({"outputs": outputs} if outputs else {}), "steps": steps}


def _runners_job(own: GithubSettings, verb: str, needs: list[str], when: str) -> Yaml:
    key, steps = f"{verb}_runners", own.create_runners if verb == "create" else own.delete_runners
    idle = {"name": f"Nothing to {verb}: ci.github.{key} is not set", "run": 'echo "$RUNNERS"'}
    return {
        "needs": needs,
        "if": when,
        **_small_runner(own),
        "env": {"RUNNERS": "${{ needs.plan.outputs.runners }}"},
        "steps": _data(steps) or [idle],
    }


def _test_job(settings: CiSettings) -> Yaml:
    own = settings.github
    paths = "\n!".join([settings.results, *settings.not_uploaded]) + "\n"
    upload = {
        "name": "Upload results",
        "if": "always()",
        "continue-on-error": True,
        "uses": _action(own, "actions/upload-artifact"),
        "with": {"name": "results-${{ matrix.name }}", "path": paths, "overwrite": True},
    }
    before, after = _data(own.before_tests), _data(own.after_tests)
    if own.job.get("container"):
        before.insert(0, {"name": "Prepare the checkout", "run": prepare_container(settings)})
    first = _checkout(own, own.checkout.data)
    return {
        "name": "${{ matrix.name }}",
        "needs": ["plan", "create-runners"],
        "if": f"{_HAS_JOBS} && {_FRESH_RUNNERS}" if _runners_expire(own) else _HAS_JOBS,
        "strategy": {"fail-fast": False, "matrix": "${{ fromJSON(needs.plan.outputs.matrix) }}"},
        "runs-on": own.runs_on.data if own.runs_on else "${{ matrix.runs_on }}",
        "timeout-minutes": "${{ matrix.timeout_minutes }}",
        "continue-on-error": "${{ matrix.allow_failure }}",
        # GitHub joins the outputs of a matrix, and an empty one replaces no other.
        "outputs": {
            key: _expression(f"steps.specgen_run.outputs.{key}") for key in ("tested", "skipped")
        },
        **own.job.data,
        "steps": [first, *before, _install(), _run_step(settings), *after, upload],
    }


def _run_step(settings: CiSettings) -> Yaml:
    variables = {"JOBS": "${{ matrix.jobs }}", "EXECUTOR": "${{ matrix.executor }}"}
    lines, command = list(settings.setup), _literal([*settings.program, "run"])
    if settings.has_tiers:
        # A tier's words come first, so that the project's own override them.
        variables["TIER_OPTIONS"] = "${{ matrix.options }}"
        lines += ["tier=()", 'eval "tier+=($TIER_OPTIONS)"']
        command += ' "${tier[@]}"'
    command += " " + _literal([*settings.run_words(), "--allow-all-skipped"])
    if settings.label_options:
        # The words are those of specgen.yaml, and the plan has quoted them.
        variables["OPTIONS"] = "${{ fromJSON(needs.plan.outputs.options) }}"
        lines.append('eval "set -- $OPTIONS"')
        command += ' "$@"'
    lines.append(command + ' --executor="$EXECUTOR" --job="$JOBS"\n')
    return {
        "name": "Run",
        "id": "specgen_run",
        "env": variables,
        "shell": "bash",
        "run": "\n".join(lines),
    }


def _result_job(settings: CiSettings) -> Yaml:
    """Return the check to require. It always runs, as GitHub counts a skipped job as passed."""
    variables = {
        "PLAN": "${{ needs.plan.result }}",
        "COUNT": "${{ needs.plan.outputs.count }}",
        "TEST": "${{ needs.test.result }}",
        "TESTED": "${{ needs.test.outputs.tested }}",
        "SKIPPED": "${{ needs.test.outputs.skipped }}",
        "WAITING": "${{ needs.plan.outputs.waiting }}",
    }
    if settings.gate:
        variables["GATE"] = " or ".join(settings.gate).replace("${{", "${{ '${{' }}")
    own, needs = settings.github, ["plan", "test"]
    if _runners_expire(own):
        variables["FRESH"] = _expression(_FRESH_RUNNERS)
        needs.insert(1, "create-runners")
    when = f"always() && ({condition})" if (condition := _condition(own)) else "always()"
    # A required check is known by the job's name alone, so each workflow needs its own.
    name = {} if settings.name == DEFAULT_NAME else {"name": f"{settings.name} result"}
    step = {"name": "Pass if every picked job passed", "env": variables, "run": _VERDICT}
    return {**name, "needs": needs, "if": when, **_small_runner(own), "steps": [step]}
