"""The suite as it was at a commit. Nothing in the work tree or the index is touched."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.files import git
from specgen.frameworks.framework import Context
from specgen.project.project import Project, open_project
from specgen.recipes.record import record_path
from specgen.suite.suite import Suite


class UnreadablePast(SpecgenError):
    """The settings at the commit are invalid, so its jobs are unknown."""


@contextmanager
def past_suite(present: Suite, commit: str, overrides: Mapping[str, str]) -> Iterator[Suite]:
    """Open the suite at a commit. Its model configs can be read only inside the block."""
    root = present.project.root
    with tempfile.TemporaryDirectory(prefix="specgen-") as scratch:
        top = Path(scratch).resolve()
        configs = _export(root, commit, _suffixes(present), top)
        try:
            project = open_project(top / git.prefix(root))._replace(in_memory=configs)
            suite = Suite(
                project, overrides, context=Context(project, release=_release(project, present))
            )
        except SpecgenError as error:
            # Without its span, because an excerpt would show today's line.
            raise UnreadablePast(f"cannot read the suite at {commit[:12]}: {error}") from None
        yield suite


def _suffixes(suite: Suite) -> tuple[str, ...]:
    """Return the suffixes of recipes, records, configs and settings. Nothing else is needed."""
    named = [*suite.recipes, suite.project.settings.model_config]
    named += {job.text("model_config") or "" for job in suite.jobs}
    suffixes = {".yaml", ".yml", *(posixpath.splitext(path)[1] for path in named)} - {""}
    return (*suffixes, *map(record_path, suffixes))


def _release(past: Project, present: Suite) -> str | None:
    """Return the release for `drop_invalid`: today's, as the old pins are not exported."""
    drops = present.dropped or any("drop_invalid" in job.spec for job in present.jobs)
    if past.settings.megatron or not drops:
        return None
    from specgen.frameworks.megatron.releases import project_release

    return f"0.{project_release(present.project).release}"


def _export(root: Path, commit: str, suffixes: tuple[str, ...], top: Path) -> dict[str, bytes]:
    """Write a commit's files under `top`. Return the configs, as their folders take too long."""
    files = [e for e in git.entries(root, commit) if e.link or e.path.endswith(suffixes)]
    configs, on_disk = {}, []
    for file, content in zip(files, git.contents(root, files), strict=True):
        is_config = posixpath.basename(file.path).startswith("model_config.") and not file.link
        if is_config and len(content) <= limits.TEXT_BYTES:
            configs[f"{top}/{file.path}"] = content
        else:
            on_disk.append((file, content))
    # Folders first and links last, so that nothing is written through a link.
    for folder in {posixpath.dirname(file.path) for file, _ in on_disk}:
        (top / folder).mkdir(parents=True, exist_ok=True)
    for file, content in sorted(on_disk, key=lambda pair: pair[0].link):
        if file.link:
            (top / file.path).symlink_to(os.fsdecode(content))
        else:
            (top / file.path).write_bytes(content)
    return configs
