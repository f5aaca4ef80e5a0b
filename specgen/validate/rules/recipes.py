"""Rules about one recipe and the jobs that it yields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from specgen.core.diagnostics import Diagnostic, Note
from specgen.core.registry import Rule, define
from specgen.core.wording import nearest, suggestion
from specgen.files.nodes import ListNode, MapNode, Node, Scalar, elements
from specgen.project.settings import Settings
from specgen.recipes.ids import ATTRIBUTES, IDENTITY
from specgen.recipes.job import Job
from specgen.recipes.placeholders import PlaceholderError, fields, locate
from specgen.recipes.recipe import Recipe
from specgen.suite.harness.base import Harness
from specgen.suite.suite import Suite
from specgen.validate.rules.files import UNKNOWN_KEY

define(
    "unknown-placeholder",
    "error",
    """A template names a value that the job does not have.

    The job cannot be rendered. Megatron-LM's scripts crash on this only once the job is selected.

        script: python train.py --env {enviroment}

    Correct the name, define it in `spec` or a row, or pass it with `--set`.
    """,
    subject="Recipes",
)
UNDOUBLED_BRACE = define(
    "undoubled-brace",
    "error",
    """A brace meant for the shell is read as a placeholder.

    Templates follow Python's `str.format`. Where the name happens to be a value of the job, as
    in `${model}`, the script gets a `$` followed by that value, which is a warning.

        script: cd ${HOME}

    Double the braces: `cd ${{HOME}}`.
    """,
    subject="Recipes",
)


def _vocabulary_rule(noun: str, key: str, setting: str, wrong: str, right: str) -> Rule:
    doc = f"""A job has a {noun} that the project does not know.

    CI selects by {noun}, so the job silently never runs. The check needs `{setting}` in
    specgen.yaml; the Megatron-LM preset has it.

        {key}: [{wrong}]

    Write `{right}`, or add the new {noun} to `{setting}`.
    """
    return define(f"unknown-{noun}", "error", doc.replace(" a e", " an e"), subject="Recipes")


UNKNOWN_SCOPE = _vocabulary_rule("scope", "scope", "scopes.known", "nigthly", "nightly")
UNKNOWN_PLATFORM = _vocabulary_rule("platform", "platforms", "platforms", "dg  x_h100", "dgx_h100")
UNKNOWN_ENVIRONMENT = _vocabulary_rule("environment", "environment", "environments", "lst", "lts")
UNKNOWN_CADENCE = _vocabulary_rule("cadence", "cadence", "cadences", "merge-group", "mergegroup")
MISSING_COMMA = define(
    "missing-comma",
    "warning",
    """A list of scopes, platforms or the like has one value with a space in it.

    YAML separates the values of a list with commas, so this is a single odd name.

        environment: [dev lts]

    Write `[dev, lts]`, or quote the value if the space is meant.
    """,
    subject="Recipes",
)
DUPLICATE_JOB = define(
    "duplicate-job",
    "error",
    """The matrix yields the same job twice.

    It runs twice, and Megatron-LM's scripts can select neither copy by its test case.

        - {test_case: [gpt], scope: [mr, nightly]}
        - {test_case: [gpt], scope: [mr]}

    Delete one, or add an axis that tells them apart.
    """,
    subject="Recipes",
)
NO_JOBS = define(
    "no-jobs",
    "error",
    """A row or a group yields no job, or a job that nothing selects.

    An empty axis empties the whole product, and an empty cadence matches no trigger. With
    `drop_invalid`, one wrong value in the config can drop every combination. A group of
    specgen.yaml with a misspelled value still claims its paths, so a change to them runs nothing.

        - {test_case: [gpt], scope: []}

    Give the axis a value. To switch a test off, give it a disabled scope such as `mr-broken`.
    """,
    subject="Recipes",
)
define(
    "stale-cover",
    "error",
    """The record of a recipe with `cover` is missing, out of date or incomplete.

    The record holds the combinations that run. It is out of date when the recipe's axes or rows
    have changed, or when a job in it is no longer valid. It is incomplete when a valid job could
    hold a pair of values that no recorded job holds.

        cover: pairs
        products: [{test_case: moe, tp: [1, 2, 4], pp: [1, 2], ep: [2, 4]}]

    Run `specgen cover`, and commit the `.lock` file that it writes beside the recipe.
    """,
    subject="Recipes",
)
UNUSED_EXCLUDE = define(
    "unused-exclude",
    "warning",
    """An `exclude` row matches no combination.

    The combination that it was meant for still runs, or is long gone.

        tp: [1, 2]
        exclude: [{tp: 4}]

    Correct the row or delete it.
    """,
    subject="Recipes",
)
UNKNOWN_BUILD = define(
    "unknown-build",
    "error",
    """A job needs an image that no build recipe provides.

    Checked only in a project that has build recipes.

        spec: {build: "pytorch-{scope}"}

    Name a build recipe's `spec.name`, or add that recipe.
    """,
    subject="Recipes",
)
MISSING_SCRIPT = define(
    "missing-script",
    "warning",
    """A job has nothing to run.

    It can be listed and planned, but not rendered or run.

        spec: {model: gpt, gpus: 8}

    Give the recipe a `script` or an `entrypoint`.
    """,
    subject="Recipes",
)
UNUSED_ARGS = define(
    "unused-args",
    "warning",
    """A job has `args`, and its script does not pass them on.

    The jobs of a sweep then all run the same layout, though each is checked as another. A script
    that uses the placeholders of `args` itself is not reported. With `driver: megatron-lm`, a
    script that sets TRAINING_PARAMS_PATH gets a merged config, and for any other it is an error.

        script: bash train.sh
        args: {--tensor-model-parallel-size: "{tp}"}

    Write `bash train.sh {model_args}`, or use an `entrypoint`.
    """,
    subject="Recipes",
)

_KNOWN_KEYS = frozenset(
    {*IDENTITY, *ATTRIBUTES, "nodes", "gpus", "ranks_per_node", "products", "exclude"}
)
_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)")


def entries(products: Node | None) -> Iterator[MapNode]:
    """Every entry of a matrix, at any depth."""
    for entry in elements(products):
        if isinstance(entry, MapNode):
            yield entry
            yield from entries(entry.get("products"))


def check_recipe(recipe: Recipe) -> Iterator[Diagnostic]:
    root = recipe.document.root
    if recipe.build or not isinstance(root, MapNode):
        return
    rows = list(entries(root.get("products")))
    for rule in recipe.unused_excludes:
        yield UNUSED_EXCLUDE.at(rule.span, "this `exclude` matches no combination")
    if "products" not in root.values:
        yield NO_JOBS.at(
            root.span, "the recipe has no `products`, so it yields no job", severity="warning"
        )
    for row in (root.mapping("spec"), *rows):
        yield from _empty_axes(row, is_spec=row is root.get("spec"))
        yield from _near_miss_keys(row, recipe)
        yield from _dollar_fields(row, recipe)
    for row in rows:
        yield from _run_together(row)


def _run_together(row: MapNode) -> Iterator[Diagnostic]:
    """Report a value of the project's own axis that looks like several without commas."""
    for key, node in row.values.items():
        if isinstance(node, ListNode) and (key not in _KNOWN_KEYS or key in ("model", "tag")):
            word = r"\w[\w.-]*" if len(node.items) == 1 else r"[\d.]+"
            for item in node.items:
                bare = isinstance(item, Scalar) and item.plain and " " in item.text
                if bare and re.fullmatch(f"{word}( +{word})+", str(item.data)):
                    yield _missing_comma(key, item)


def _missing_comma(key: str, node: Node) -> Diagnostic:
    hint = "put commas between values, or quote it"
    return MISSING_COMMA.at(node.span, f"{node.data!r} is one value of `{key}`", hint=hint)


def _empty_axes(row: MapNode, *, is_spec: bool) -> Iterator[Diagnostic]:
    for key, node in row.values.items():
        empty = isinstance(node, ListNode) and not node.items
        if key == "cadence" and empty:
            yield NO_JOBS.at(node.span, "an empty cadence matches no trigger")
        elif (
            not is_spec and key != "exclude" and (empty or (key == "products" and not row.get(key)))
        ):
            yield NO_JOBS.at(row.keys[key].span, f"`{key}` is empty, so this row yields no job")


def _near_miss_keys(row: MapNode, recipe: Recipe) -> Iterator[Diagnostic]:
    text = recipe.document.text
    for key, node in row.values.items():
        meant = None if key in _KNOWN_KEYS else _meant(key)
        if meant and meant not in row.values and not re.search(rf"\{{{re.escape(key)}\b", text):
            grouping = meant != "products" and any(
                isinstance(item, MapNode) for item in elements(node)
            )
            if not grouping or meant in ("exclude", "args"):
                message = f"unknown key `{key}`, which no template uses"
                yield UNKNOWN_KEY.at(row.keys[key].span, message, hint=f"did you mean {meant!r}?")


@lru_cache(maxsize=1024)
def _meant(key: str) -> str | None:
    return nearest(key, _KNOWN_KEYS, 0.85)


def is_own_axis(key: str) -> bool:
    """Whether specgen gives the key no meaning, and it is no misspelling of one that has."""
    return key not in _KNOWN_KEYS and _meant(key) is None


def _dollar_fields(row: MapNode, recipe: Recipe) -> Iterator[Diagnostic]:
    for key in ("script", "script_setup"):
        for template in elements(row.get(key)):
            try:
                found = fields(template.text) if isinstance(template, Scalar) else ()
            except PlaceholderError:
                continue
            for field in found:
                if field.after_dollar and any(field.name in job.spec for job in recipe.jobs):
                    assert isinstance(template, Scalar)
                    span = locate(template, field.written, field.offset, recipe.document.text)
                    message = f"${field.written} becomes a $ followed by the job's {field.name}"
                    hint = f"drop the $, or write ${{{field.written}}} for a shell variable"
                    yield UNDOUBLED_BRACE.at(span, message, hint=hint, severity="warning")


def check_vocabularies(job: Job, settings: Settings) -> Iterator[Diagnostic]:
    for rule, key, known in (
        (UNKNOWN_SCOPE, "scope", None if job.disabled else settings.scopes.vocabulary),
        (UNKNOWN_PLATFORM, "platforms", settings.platforms),
        (UNKNOWN_ENVIRONMENT, "environment", settings.environments),
        (UNKNOWN_CADENCE, "cadence", settings.cadences),
        (MISSING_COMMA, "test_case", None),
    ):
        for node in elements(job.sources.get(key)):
            if not isinstance(node, Scalar) or node.data is None:
                continue
            if known is not None and node.text not in known:
                run_together = " " in node.text and set(node.text.split()) <= set(known)
                hint = "put commas between the values" if run_together else None
                noun = rule.id.removeprefix("unknown-")
                message = f"unknown {noun} {node.text!r}: nothing selects this job"
                yield rule.at(node.span, message, hint=hint or suggestion(node.text, known))
            elif known is None and node.plain and " " in node.text:
                yield _missing_comma(key, node)


def check_build_and_script(job: Job, builds: Sequence[str]) -> Iterator[Diagnostic]:
    build = job.text("build")
    if builds and build and build not in builds:
        message = f"no build recipe is named {build!r}"
        yield UNKNOWN_BUILD.at(job.origin("build"), message, hint=suggestion(build, builds))
    if not job.template("script") and not job.text("entrypoint"):
        message = "the job has neither a `script` nor an `entrypoint`"
        yield MISSING_SCRIPT.at(job.origin("name" if "name" in job.sources else "model"), message)


def check_args(job: Job, harness: Harness) -> Iterator[Diagnostic]:
    script, args = job.template("script"), job.sources.get("args")
    if not (script and args and job.args) or harness.merges_args(job):
        return
    setup = job.template("script_setup")
    used = set(_PLACEHOLDER.findall(script.text + (setup.text if setup else "")))
    by_hand = {"model_args", "args", *_PLACEHOLDER.findall(str(args.data))}
    unread = harness.reads_config
    if used.isdisjoint({"model_args"} if unread else by_hand):
        yield UNUSED_ARGS.at(
            args.span,
            "these `args` never reach the trainer: the script has no {model_args}",
            Note("the script", script.span),
            hint="give each combination a config of its own" if unread else None,
            severity="error" if unread else "warning",
        )


def emptied_sweeps(suite: Suite) -> Iterator[tuple[Job, Diagnostic]]:
    """Test cases of which `drop_invalid` leaves nothing, each with one of its combinations."""
    seen = {job.span for job in suite.jobs} if suite.dropped else set()
    for job, reason in sorted(suite.dropped, key=lambda dropped: dropped.job.disabled):
        if job.span not in seen:
            seen.add(job.span)
            message = "`drop_invalid` drops every combination, so this test never runs"
            note = Note(f"the first breaks {reason.rule}: {reason.message}", reason.span)
            yield job, NO_JOBS.at(job.span, message, note, hint="`specgen expand` lists them all")


def duplicate_jobs(suite: Suite) -> Iterator[tuple[Job, Job, Diagnostic]]:
    """Yield each repeated job, the first job like it, and the finding."""
    settings = suite.project.settings
    seen: dict[object, Job] = {}
    for job in suite.jobs:
        identity = [
            settings.scopes.canonical(job.scope or "") if key == "scope" else job.text(key)
            for key in IDENTITY
        ]
        variant = [(key, job.text(key)) for key in job.variant]
        extras = (job.name, str(job.spec.get("args")))
        if suite.harness.reads_config:
            extras = ("", extras[1] if suite.harness.merges_args(job) else "")
        key = (*identity, *variant, *extras)
        earlier = [seen.setdefault((key, trigger), job) for trigger in job.spec["cadence"]]
        if first := next((other for other in earlier if other is not job), None):
            places = ((job.origin(k), first.origin(k)) for k in reversed(IDENTITY))
            here, there = next((p for p in places if p[0] != p[1]), (job.span, first.span))
            message = f"the job {first.id} is defined twice"
            yield job, first, DUPLICATE_JOB.at(here, message, Note("first defined here", there))
