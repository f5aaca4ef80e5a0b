"""How one job differs between two revisions, field by field."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import unified_diff
from typing import Any, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.diff.facts import differing, script, template
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.recipe import SCRIPTS
from specgen.suite.suite import Suite


class FieldChange(NamedTuple):
    """A changed field. None is absent. A script has the lines that were removed and added."""

    section: str
    """spec, script, arguments, config or file."""
    key: str
    old: Any
    new: Any


class JobComparer:
    """Compares jobs. DeepDiff is slow, so it sees an edit that many jobs share only once."""

    def __init__(self, past: Suite, present: Suite) -> None:
        self.past, self.present = past, present
        self.unchecked: dict[str, str] = {}
        """Path to the reason why it could not be compared."""
        self._edits: dict[str, list[FieldChange]] = {}
        self._scripts: dict[tuple[str, str, str], FieldChange] = {}
        self._arguments: dict[tuple[str, str, str], list[FieldChange]] = {}

    def changes(self, old: Job, new: Job) -> list[FieldChange]:
        from_config = self._config_changes(old, new)
        specs = [dict(old.spec), dict(new.spec)]
        if any(change.section == "arguments" for change in from_config):
            specs = [{key: spec[key] for key in spec if key != "args"} for spec in specs]
        return [*self._deep("spec", *specs), *self._script_changes(old, new), *from_config]

    def _script_changes(self, old: Job, new: Job) -> Iterator[FieldChange]:
        """Yield the edits of the script templates. Placeholders are reported by their values."""
        for key in SCRIPTS:
            before, after = template(old, key) or "", template(new, key) or ""
            if before != after and script(self.past, old, key) != script(self.present, new, key):
                if (key, before, after) not in self._scripts:
                    self._scripts[key, before, after] = _line_change(key, before, after)
                yield self._scripts[key, before, after]

    def _config_changes(self, old: Job, new: Job) -> list[FieldChange]:
        before, after = _config_or_error(self.past, old), _config_or_error(self.present, new)
        files = self._deep("file", _files(self.past, old, before), _files(self.present, new, after))
        for config, when in ((before, "at the old revision"), (after, "in the work tree")):
            if isinstance(config, SpecgenError) and config.rule != "missing-config":
                path = config.span.path if config.span else new.recipe
                self.unchecked[path] = f"it cannot be read {when}: {config.message}"
        if not isinstance(before, ModelConfig) or not isinstance(after, ModelConfig):
            return files
        overrides = repr(old.spec.get("args")), repr(new.spec.get("args"))
        if before.document.text == after.document.text and overrides[0] == overrides[1]:
            return files
        key = (before.path, after.path, repr(overrides))
        if key not in self._arguments:
            self._arguments[key] = [
                *self._deep("arguments", _flags(self.past, old), _flags(self.present, new)),
                *self._deep("config", _rest(before), _rest(after)),
            ]
        return files + self._arguments[key]

    def _deep(self, section: str, old: dict[str, Any], new: dict[str, Any]) -> list[FieldChange]:
        keys = differing(old, new)
        if not keys:
            return []
        before, after = (
            {k: side[k] for k in keys if side.get(k) is not None} for side in (old, new)
        )
        edit = repr((section, before, after))
        if edit not in self._edits:
            self._edits[edit] = _deep_changes(section, before, after)
        return self._edits[edit]


def _deep_changes(section: str, old: dict[str, Any], new: dict[str, Any]) -> list[FieldChange]:
    """Compare two mappings. A nested key is dotted, and a list's item has the list's key."""
    from deepdiff import DeepDiff
    from deepdiff.helper import notpresent

    found = DeepDiff(
        old, new, view="tree", ignore_private_variables=False, threshold_to_diff_deeper=0
    )
    changes = []
    for level in (level for levels in found.values() for level in levels):
        key = ".".join(step for step in level.path(output_format="list") if isinstance(step, str))
        before, after = (None if value is notpresent else value for value in (level.t1, level.t2))
        changes.append(FieldChange(section, key, before, after))
    return sorted(changes, key=lambda change: change.key)


def _line_change(key: str, old: str, new: str) -> FieldChange:
    lines = list(unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=0))[2:]
    removed, added = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
    return FieldChange("script", key, removed, added)


def _config_or_error(suite: Suite, job: Job) -> ModelConfig | SpecgenError | None:
    try:
        return suite.config(job)
    except SpecgenError as error:
        return error


def _files(suite: Suite, job: Job, config: ModelConfig | SpecgenError | None) -> dict[str, Any]:
    job_files = suite.files(job)
    missing = isinstance(config, SpecgenError) and config.rule == "missing-config"
    return {
        "model_config": f"{job_files.config} (missing)" if missing else job_files.config,
        "golden": job_files.golden,
    }


def _flags(suite: Suite, job: Job) -> dict[str, Any]:
    """Return the flags as the trainer gets them, whatever their quoting. A bare one is true."""
    return {flag: " ".join(each.words) or True for flag, each in suite.arguments(job).items()}


def _rest(config: ModelConfig) -> dict[str, Any]:
    rest = {key: node.data for key, node in config.root.values.items() if key != "MODEL_ARGS"}
    return rest | {"ENV_VARS": {name: each.words[0] for name, each in config.env.items()}}
