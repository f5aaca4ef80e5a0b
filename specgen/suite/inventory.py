"""The model configs and goldens on disk, and which of them no job uses."""

from __future__ import annotations

import os
import posixpath
import re
from functools import cache, cached_property

from specgen.core.diagnostics import InvalidInput, SpecgenError
from specgen.suite.harness import harness_rules
from specgen.suite.suite import Suite

_FIELD = re.compile(r"\{(\w*)[^{}]*\}")


def _patterns(suite: Suite, key: str) -> list[str]:
    harness = suite.harness
    extra = harness.golden_patterns if key == "golden" else harness.config_patterns
    pattern = posixpath.normpath(getattr(suite.project.settings, key))
    if key == "golden" and suite.covers:
        extra += ("{}.{{combination}}{}".format(*posixpath.splitext(pattern)),)
    return [pattern, *extra]


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    """Compile a path pattern. It captures `model` and `test_case`."""
    pieces, named = [], set()
    for index, piece in enumerate(_FIELD.split(pattern)):
        if index % 2 == 0:
            pieces.append(re.escape(piece))
        elif piece in ("model", "test_case") and piece not in named:
            named.add(piece)
            pieces.append(f"(?P<{piece}>[^/]*)")
        else:
            pieces.append("[^/]*")
    return re.compile("".join(pieces))


def _match(suite: Suite, key: str, path: str) -> re.Match[str] | None:
    return next(filter(None, (_regex(p).fullmatch(path) for p in _patterns(suite, key))), None)


def _as_glob(pattern: str) -> str:
    from glob import escape

    return re.sub(r"\*+", "*", _FIELD.sub("*", escape(pattern)))


def _on_disk(suite: Suite, key: str) -> list[str]:
    return suite.project.glob(*map(_as_glob, _patterns(suite, key)))


def is_golden(suite: Suite, path: str) -> bool:
    """Whether a golden is, or would be, kept at `path`."""
    return bool(_match(suite, "golden", path)) or any(
        job.spec.get("golden") == path for job in suite.jobs
    )


def is_config(suite: Suite, path: str) -> bool:
    """Whether `path` fits the project's pattern for model configs."""
    return bool(_match(suite, "model_config", path))


def all_goldens(suite: Suite) -> list[str]:
    own = (suite.files(job).golden for job in suite.jobs if job.spec.get("golden"))
    return sorted({*_on_disk(suite, "golden"), *(p for p in own if p and suite.project.exists(p))})


def all_configs(suite: Suite) -> list[str]:
    return _on_disk(suite, "model_config")


def beside_configs(suite: Suite) -> dict[str, str]:
    """The YAML files of the test cases that have no config, each with the config's usual path."""
    found = {}
    for pattern in _patterns(suite, "model_config"):
        folder, name = posixpath.split(pattern)
        if "{test_case}" in folder and not _FIELD.search(name):
            for path in suite.project.glob(f"{_as_glob(folder)}/*.[yY]*[lL]"):
                meant = posixpath.join(posixpath.dirname(path), name)
                if path != meant and path not in suite.recipes and not suite.project.exists(meant):
                    found[path] = meant
    return found


def case_of_golden(suite: Suite, path: str) -> str:
    """The name of the test case in a golden's path. Empty if the path has none."""
    match = _match(suite, "golden", path)
    return match.groupdict().get("test_case", "") if match else ""


def config_of_golden(suite: Suite, path: str) -> str | None:
    """The config of the test case that a golden belongs to, if there is one."""
    match = _match(suite, "golden", path)
    names = match.groupdict() if match else {}
    for pattern in _patterns(suite, "model_config"):
        config = _FIELD.sub(lambda field: names.get(field[1], field[0]), pattern)
        beside = posixpath.dirname(config) == posixpath.dirname(path)
        if (beside or not suite.harness.golden_patterns) and suite.project.exists(config):
            return config
    return None


def lost_jobs(suite: Suite) -> dict[str, str]:
    """The ids of the jobs that the harness's own parser loses, each with the reason."""
    if suite.project.settings.severities.get("dropped-test-case") == "off":
        return {}  # CI takes its jobs from specgen.
    rules = harness_rules(suite.harness)
    return {id: why for recipe in suite.recipes.values() for id, why in rules.lost_jobs(recipe)}


class Usage:
    """Tells used files from orphans. Raises if a broken recipe leaves that unknown."""

    def __init__(self, suite: Suite) -> None:
        if suite.broken:
            raise InvalidInput([found for each in suite.broken.values() for found in each])
        self.suite = suite
        files = map(suite.files, suite.all_jobs)
        self._used = {path for each in files for path in (each.config, each.golden)}
        scripts = {
            suite.script(job) or ""
            for job in suite.all_jobs
            if not (suite.files(job).config or job.id in suite.faults or job.text("entrypoint"))
        }
        self._scripts = "\n".join(scripts)

    def is_release(self, config: str | None) -> bool:
        """Tell whether a config may be a release case, which runs from a private recipe."""
        try:
            return config is not None and self.suite.read_config(config).test_type == "release"
        except SpecgenError:
            return True

    def _is_named(self, path: str) -> bool:
        """Tell whether a job without a config names the file's folder, as a path or a module."""
        folder = posixpath.dirname(path)
        spellings = (folder, folder.replace("/", "."))
        return any(
            name in self._scripts and re.search(re.escape(name) + r"(?![\w-])", self._scripts)
            for name in spellings
            if name
        )

    @cached_property
    def _used_files(self) -> set[tuple[int, int] | None]:
        root = self.suite.project.root
        return {_identity(f"{root}/{path}") for path in self._used if path} - {None}

    def _is_linked(self, path: str) -> bool:
        """Whether a job reaches the file under another name."""
        return _identity(f"{self.suite.project.root}/{path}") in self._used_files

    def is_orphan_config(self, path: str) -> bool:
        return not self.is_used(path) and not self.is_release(path)

    def is_orphan_golden(self, path: str) -> bool:
        return not self.is_used(path) and not self.is_release(config_of_golden(self.suite, path))

    def is_used(self, path: str) -> bool:
        return path in self._used or self._is_named(path) or self._is_linked(path)


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def orphan_goldens(suite: Suite) -> list[str]:
    """The goldens that no job reads, disabled jobs included. Never those of a release case."""
    return list(filter(Usage(suite).is_orphan_golden, all_goldens(suite)))
