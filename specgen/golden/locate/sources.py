"""Checksums of what a job ran: its own files, and the source around them."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.files import git
from specgen.project.project import checkout_top
from specgen.project.settings import FILE_NAMES
from specgen.recipes.job import Job
from specgen.results.folder import RUN_FILE
from specgen.suite.dependencies import CONFIG, GOLDEN, stated_files
from specgen.suite.suite import Suite

_ONLY_FOR_COMPARING = ("SKIP_PYTEST", "NON_DETERMINSTIC_RESULTS")
_CONFIG_KEYS_LEFT_OUT = re.compile(r"METRIC\w*|\w*TOLERANCE_PCT|FRAMEWORK|MODEL_ARGS|ENV_VARS")
"""These only say how to compare, or are in `arguments_checksum`."""
_NAMED_FILE = re.compile(r"(?<![\w./$}-])[\w./-]+\.(?:py|sh|ya?ml|toml|json)(?![\w.])")
_CLOCK_TICK = 0.01
"""The time of a file can lag behind the clock by this much."""
_SOURCE = (".py", ".sh", ".bash", ".yaml", ".yml", ".toml", ".c", ".cpp", ".cu", ".h")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def arguments_checksum(suite: Suite, job: Job) -> str:
    """Return a checksum of what decides a job's values: its arguments, variables and script."""
    words = {flag: setting.words for flag, setting in suite.arguments(job).items()}
    for flag in suite.harness.rewritten_flags:
        words.pop(flag, None)
    config = suite.config(job)
    env = config.env if config else {}
    variables = {name: env[name].words for name in env if name not in _ONLY_FOR_COMPARING}
    # `run` sets the number of repeats, and that changes no value.
    script = suite.script(job._replace(spec={**job.spec, "n_repeat": 1}))
    return _digest(json.dumps([words, variables, script], sort_keys=True).encode())


def own_files(suite: Suite, job: Job) -> dict[str, str]:
    """The checksum of the job's config, and of each script or other config that it names.

    Files outside the repository are left out, as another machine has others in their place.
    """
    root, files = suite.project.root, suite.files(job)
    words = [word for setting in suite.arguments(job).values() for word in setting.words]
    named = _NAMED_FILE.findall(" ".join([suite.script(job) or "", *words]))
    with suppress(SpecgenError):
        named += suite.start(job).files
    top = checkout_top(root) or root
    whole = {os.path.normpath(root / path) for path in (*named, files.entry, files.config) if path}
    paths = {os.path.relpath(path, root) for path in whole if Path(path).is_relative_to(top)}
    found = {path: _own_checksum(suite, job, path) for path in sorted(paths - {files.golden})}
    return {path: checksum for path, checksum in found.items() if checksum}


def without_outputs(root: Path, files: Mapping[str, str], started: float | None) -> dict[str, str]:
    """Leaves out the data files written since `started`: a script also names its outputs."""

    def is_output(path: Path) -> bool:
        if started is None or path.suffix in (".py", ".sh") or not path.exists():
            return False
        return path.stat().st_mtime > started - _CLOCK_TICK

    return {path: checksum for path, checksum in files.items() if not is_output(root / path)}


def changed_files(suite: Suite, job: Job, recorded: Mapping[str, str]) -> list[str]:
    """Those of an earlier `own_files` that differ now."""
    return [path for path, old in recorded.items() if _own_checksum(suite, job, path) != old]


def _own_checksum(suite: Suite, job: Job, path: str) -> str:
    if path == suite.files(job).config and (config := suite.config(job)):
        data = {k: v for k, v in config.root.data.items() if not _CONFIG_KEYS_LEFT_OUT.fullmatch(k)}
        return _digest(json.dumps(data, sort_keys=True).encode())
    return file_checksum(suite.project.root / path)


def file_checksum(path: Path) -> str:
    """Return a checksum that ignores line ends. Empty for an absent or very large file."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= limits.TEXT_BYTES:
            return _digest(path.read_bytes().replace(b"\r\n", b"\n"))
    return ""


def source_state(suite: Suite) -> str:
    """Tells versions of the whole repository's tracked files apart. Empty outside a repository.

    Goldens are left out, and so are model configs, since each counts for its own jobs only.
    """
    root = suite.project.root
    switches = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--submodule=diff")
    try:
        commit = git.run(root, "rev-parse", "HEAD")
        edited = set(git.changed_files(root, "HEAD"))
        tests = edited and edited & _stated(suite, CONFIG, GOLDEN)
        others = [":/", *(f":(exclude,literal){path}" for path in tests)]
        edits = git.run(root, "diff", *switches, "HEAD", "--", *others) if edited - tests else b""
    except git.GitError:
        return ""
    return _digest(commit + edits)


def untracked_sources(suite: Suite) -> dict[str, str]:
    """The checksums of the source that `source_state` cannot see. Outside git, that is all."""
    root = suite.project.root
    found: Iterable[str]
    try:
        found = git.untracked_files(root, ":/")
    except git.GitError:
        found = islice(_walk(root), limits.CHECKOUT_FILES)
    tests = {*_stated(suite, CONFIG, GOLDEN), *suite.recipes, *FILE_NAMES}
    sources = (path for path in found if path.endswith(_SOURCE) and path not in tests)
    return {path: file_checksum(root / path) for path in islice(sources, limits.CHECKOUT_FILES)}


def _stated(suite: Suite, *roles: str) -> set[str]:
    return {os.path.normpath(path) for _, path, role in stated_files(suite) if role in roles}


def _walk(root: Path) -> Iterator[str]:
    """List the files, except in hidden folders, virtual environments and results."""
    for folder, below, names in os.walk(root):
        is_apart = folder != str(root) and not {"pyvenv.cfg", RUN_FILE}.isdisjoint(names)
        below[:] = [] if is_apart else sorted(name for name in below if not name.startswith("."))
        if not is_apart:
            yield from (os.path.relpath(os.path.join(folder, name), root) for name in names)
