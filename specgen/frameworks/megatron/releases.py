"""Which Megatron Core release a project is checked against."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import text_or_empty
from specgen.frameworks.locate import PIN_FILES
from specgen.frameworks.megatron.flags import known_releases, release_name, release_number
from specgen.project.project import Project

_OWN = "megatron/core/package_info.py"
_BEFORE_CORE = "megatron/arguments.py"
_PINS = (
    r"^[^#\n]*\bmegatron[-_]core(?:\[[^\]\n]*\])? *(?:==|~=) *(\d+\.\d+)",
    r"^[^#\n]*Megatron-LM[^#\n]*\bcore_[vr](\d+\.\d+)",
    r'^name = "megatron-core"\nversion = "(\d+\.\d+)',
)


class ChosenRelease(NamedTuple):
    release: int
    """As `release_number` gives it."""
    origin: str
    notice: str | None = None
    """Set when the project's release is outside the known range."""
    guessed: bool = False
    """Nothing in the project names a release."""

    @property
    def name(self) -> str:
        return release_name(self.release)

    def is_of(self, source: Path) -> bool:
        """Whether that source is of this release, or does not say."""
        version = _version(source)
        return version is None or _known(version, "", None).release == self.release


def project_release(
    project: Project, asked: str | None = None, source: Path | None = None
) -> ChosenRelease:
    """Choose the release: from --megatron, specgen.yaml, the source's version or a pin, else the
    newest."""
    if asked is not None:
        return _known(asked, "--megatron", None)
    if stated := project.settings.megatron:
        return _known(stated.text, "specgen.yaml", stated.span)
    root = source or project.root
    if version := _version(root):
        inside = root.is_relative_to(project.root)
        return _known(version, os.path.relpath(root / _OWN, project.root) if inside else _OWN, None)
    if project.exists(_BEFORE_CORE):
        oldest = known_releases()[0]
        notice = f"this Megatron is older than specgen knows; checked as {release_name(oldest)}"
        return ChosenRelease(oldest, _BEFORE_CORE, notice)
    for path in (path for pattern in PIN_FILES for path in project.glob(pattern)):
        text = text_or_empty(project.root / path)
        if "megatron" in text.lower():
            for pattern in _PINS:
                if pin := re.search(pattern, text, re.MULTILINE):
                    return _known(pin[1], path, None)
    return ChosenRelease(known_releases()[-1], "the newest known", guessed=True)


def _version(root: Path) -> str | None:
    text = text_or_empty(root / _OWN)
    found = re.search(r"(?ms)^MAJOR *= *(\d{1,4})\b.*?^MINOR *= *(\d{1,4})\b", text)
    return found and f"{found[1]}.{found[2]}"


def _known(text: str, origin: str, span: Span | None) -> ChosenRelease:
    oldest, newest = known_releases()[0], known_releases()[-1]
    if text == "main":
        return ChosenRelease(newest, origin)
    version = re.fullmatch(r"(?:core_)?[vr]?(\d{1,4})\.(\d{1,4})(?:\.\w+)*", text.strip())
    if version is None:
        hint = f"give one from {release_name(oldest)} to {release_name(newest)}"
        raise SpecgenError(f"{text!r} is not a Megatron Core release", span, hint=hint)
    stated = release_number(f"{version[1]}.{version[2]}")
    known = min(max(stated, oldest), newest)
    if known == stated:
        return ChosenRelease(stated, origin)
    age = "newer" if stated > newest else "older"
    notice = f"Megatron Core {text} is {age} than specgen knows; checked as {release_name(known)}"
    return ChosenRelease(known, origin, notice)
