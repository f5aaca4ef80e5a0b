"""Rules about what is written down and has no effect: an axis, or a config under a wrong name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.registry import define
from specgen.core.wording import plural
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.project.settings import Settings
from specgen.recipes.recipe import Recipe
from specgen.suite.inventory import Usage, beside_configs
from specgen.suite.suite import Suite
from specgen.validate.rules.recipes import entries, is_own_axis

UNUSED_AXIS = define(
    "unused-axis",
    "warning",
    """An axis has several values, and no template uses it.

    Its jobs all run the same script, so the values are never tested. It is not reported in a
    project with its own `templates`, which can read any value.

        - {test_case: [gpt], precision: [bf16, fp8]}    # and no {precision} anywhere

    Use `{precision}` in the script or in `args`. To run a job several times, set `n_repeat`.
    """,
    subject="Recipes",
)
MISNAMED_CONFIG = define(
    "misnamed-config",
    "warning",
    """A test case's folder has a model config under a name that is never opened.

    The test cannot run, and nothing checks the file.

        test_cases/gpt/gpt_tp2/model_config.yml

    Rename it to `model_config.yaml`, or name it with `model_config` in the recipe.
    """,
    subject="Test cases",
)


def unused_axes(recipe: Recipe, settings: Settings) -> Iterator[Diagnostic]:
    root = recipe.document.root
    if not isinstance(root, MapNode) or settings.root.get("templates"):
        return
    for row in entries(root.get("products")):
        for key, node in row.values.items():
            items = elements(node)
            values = {each.text for each in items if isinstance(each, Scalar)}
            if len(values) > 1 and is_own_axis(key) and not _is_used(key, root, settings):
                message = (
                    f"no template uses `{key}`, so its {plural(len(values), 'value')} run the same"
                )
                jobs = [job.id for job in recipe.jobs if job.sources.get(key) in items]
                hint = f"write {{{key}}} in the script or in `args`"
                if jobs:
                    yield UNUSED_AXIS.at(row.keys[key].span, message, hint=hint, jobs=jobs)


def _is_used(key: str, recipe: MapNode, settings: Settings) -> bool:
    """Tell whether a template uses the key. `job_id` does not count, as it only names a job."""
    texts = repr([recipe.mapping("spec").data, recipe.values["products"].data, settings.root.data])
    return bool(re.search(rf"\{{{re.escape(key)}\b", texts))


def misnamed_configs(suite: Suite) -> Iterator[Diagnostic]:
    for path, meant in beside_configs(suite).items():
        with suppress(SpecgenError):  # A broken recipe may use it, and any file may be unreadable.
            root = suite.project.read_yaml(path).root
            is_config = isinstance(root, MapNode) and "MODEL_ARGS" in root.values
            if is_config and not Usage(suite).is_used(path):
                name = posixpath.basename(meant)
                message = f"this config is never opened: a test case's config is called {name}"
                yield MISNAMED_CONFIG.at(Span(path), message, hint="rename the file")
