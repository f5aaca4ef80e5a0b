"""What Megatron-LM's own recipe parser loses, and what its test scripts require of a config."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.registry import define
from specgen.core.wording import nearest
from specgen.files.nodes import ListNode, MapNode, Scalar, elements
from specgen.frameworks.framework import Launch
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.recipe import Recipe
from specgen.suite.harness.megatron_lm.ci_scripts import CiScripts
from specgen.suite.harness.megatron_lm.generation import top_entries
from specgen.suite.harness.megatron_lm.github import check_on_one_node
from specgen.suite.harness.megatron_lm.harness import MegatronLM
from specgen.suite.harness.rules import MISSING_KEY, HarnessRules

DROPPED = define(
    "dropped-test-case",
    "error",
    """Megatron-LM's own parser drops or misreads an entry, so its CI does not run it as written.

    That parser takes only the first `test_case` of an entry, skips entries without inner
    `products` and `.yml` files, ignores axes beside `test_case`, splits a value that is not in a
    list into characters, knows no `exclude`, `args`, `cover` or deeper nesting, and cannot select
    a job that lacks a scope or an environment. Checked only with `driver: megatron-lm`; switch it
    off if CI takes its jobs from specgen.

        - test_case: [gpt_perf, gpt_perf_async]
          products: [{scope: [mr], environment: [dev]}]

    Give each test case an entry of its own.
    """,
    subject="Recipes",
)
_IN_A_LIST, _OWN_ENTRY = "put it in a list", "give it an entry of its own"


class MegatronLMRules(HarnessRules):
    def __init__(self, harness: MegatronLM) -> None:
        self._harness, self._scripts = harness, CiScripts(harness)

    def check_job(self, job: Job, config: ModelConfig | None) -> Iterator[Diagnostic]:
        return self._scripts.check_job(job, config)

    def check_start(
        self, job: Job, config: ModelConfig, launches: Sequence[Launch]
    ) -> Iterator[Diagnostic]:
        return check_on_one_node(self._harness, self._scripts, job, config, launches)

    def check_recipe(self, recipe: Recipe) -> Iterator[Diagnostic]:
        nests = self._harness.generation.nested
        for span, loss, hint in _losses(recipe, nests):
            rows = [
                job for job in recipe.jobs if span in (node.span for node in job.sources.values())
            ]
            jobs = [job.id for job in rows or recipe.jobs * (span.line == 1)]
            found = DROPPED.at(span, f"Megatron-LM's parser {loss}", hint=hint, jobs=jobs)
            yield found._replace(fixable=hint in (_IN_A_LIST, _OWN_ENTRY))
        # The first parser, whose recipes are flat, knows no environments.
        by_environment = nests or any(job.text("environment") for job in recipe.jobs)
        for job in recipe.jobs:
            for key in ("scope", "environment") if by_environment else ("scope",):
                if job.text(key) is None and not _misspelled(key, job):
                    message = f"Megatron-LM's parser selects by `{key}`, and this job has none"
                    hint = f"give its row the axis `{key}`"
                    yield DROPPED.at(job.span, message, hint=hint, jobs=[job.id])

    def lost_jobs(self, recipe: Recipe) -> Iterator[tuple[str, str]]:
        entries = {entry.span: entry for entry in top_entries(recipe)}
        for found in self.check_recipe(recipe):
            ids = list(found.jobs)
            if not ids and (entry := entries.get(found.span)):
                places = {entry.span, *(case.span for case in elements(entry.get("test_case")))}
                ids = [job.id for job in recipe.jobs if job.span in places]
            yield from ((id, found.message) for id in ids)

    def check_config(self, config: ModelConfig) -> Iterator[Diagnostic]:
        """Report the keys without which Megatron-LM's test scripts stop."""
        root = config.root
        if config.perf:
            for key in ("NUM_OUTPUT_TOKENS", "BATCH_SIZES"):
                if not root.get(key):
                    yield MISSING_KEY.at(root.values["MODEL"].span, f"a benchmark needs `{key}`")
        elif not config.blocks:
            yield MISSING_KEY.at(root.span, "the config has no `MODEL_ARGS`")

    def check_flags(
        self, config: ModelConfig, launches: Sequence[MegatronLaunch]
    ) -> Iterator[Diagnostic]:
        """Report the missing flags that Megatron-LM needs to read results and to resume."""
        if not launches or not launches[0].entry or config.mode != "pretraining":
            return
        first, last = launches[0], launches[-1]
        wanted = [(first, "--tensorboard-dir", "its results are read from there")]
        if config.not_compared:
            wanted.clear()
        if config.resumes:
            wanted.append((last, "--load", "the second run would train from scratch"))
        if config.test_type == "ckpt-resume":
            wanted.append((first, "--save", "the second run has nothing to resume from"))
        for launch, flag, why in wanted:
            if flag not in launch.args:
                yield MISSING_KEY.at(launch.span, f"the config lacks `{flag}`: {why}")


def _misspelled(key: str, job: Job) -> bool:
    """Tell whether the job has a misspelling of `key`, which `unknown-key` reports."""
    return nearest(key, job.variant, 0.85) is not None


def _losses(recipe: Recipe, nests: bool) -> Iterator[tuple[Span, str, str]]:
    if recipe.document.path.endswith(".yml"):
        yield Span(recipe.document.path), "reads only *.yaml files", "rename the file"
    if recipe.cover:
        loss = "does not know `cover`, and would run every combination"
        yield recipe.cover.span, loss, "let CI take its jobs from specgen, and switch this rule off"
    for entry in top_entries(recipe):
        if not nests:
            yield from _row_losses(entry)
        elif "products" not in entry.values:
            hint = "nest the axes under `products`"
            yield entry.span, "skips an entry without inner `products`", hint
        else:
            yield from _entry_losses(entry)


def _entry_losses(entry: MapNode) -> Iterator[tuple[Span, str, str]]:
    cases = entry.get("test_case")
    if cases is None:
        yield entry.span, "crashes on an entry without `test_case`", "name the test case here"
    elif isinstance(cases, Scalar):
        yield cases.span, f"reads this as the test case {cases.text[:1]!r}", _IN_A_LIST
    for case in elements(cases)[1:]:
        yield (
            case.span,
            f"drops {case.data}: it takes only the first test case",
            _OWN_ENTRY,
        )
    for key, place in entry.keys.items():
        if key not in ("test_case", "products", "cadence"):
            yield place.span, f"ignores `{key}` beside `test_case`", "move it into the inner rows"
    for row in elements(entry.get("products")):
        if isinstance(row, MapNode):
            yield from _row_losses(row)


def _row_losses(row: MapNode) -> Iterator[tuple[Span, str, str]]:
    for key, node in row.values.items():
        if key in ("products", "exclude", "args", "drop_invalid") or any(
            isinstance(item, MapNode) for item in elements(node)
        ):
            yield row.keys[key].span, f"takes `{key}` for a plain axis", "write the rows out"
        elif not isinstance(node, ListNode):
            text = isinstance(node.data, str) and key != "cadence"
            if not text or len(node.data) > 1:
                loss = (
                    f"splits {node.data!r} into characters"
                    if text
                    else "crashes on a value outside a list"
                )
                yield node.span, loss, _IN_A_LIST
