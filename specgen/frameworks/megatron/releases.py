"""Which Megatron Core release a project is checked against."""

from __future__ import annotations

import re
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import read_text
from specgen.frameworks.megatron.flags import known_releases, release_name, release_number
from specgen.project.project import Project

_PIN_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "requirements/*.txt",
    "uv.lock",
)
_PINS = (
    r"^[^#\n]*\bmegatron[-_]core(?:\[[^\]\n]*\])? *(?:==|~=) *(\d+\.\d+)",
    r"^[^#\n]*Megatron-LM[^#\n]*\bcore_[vr](\d+\.\d+)",
    r'^name = "megatron-core"\nversion = "(\d+\.\d+)',
)


class Chosen(NamedTuple):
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


def project_release(project: Project, asked: str | None = None) -> Chosen:
    """From --megatron, specgen.yaml, the checkout's own version or its pin, else the newest."""
    if asked is not None:
        return _known(asked, "--megatron", None)
    if stated := project.settings.megatron:
        return _known(stated.text, "specgen.yaml", stated.span)
    own = "megatron/core/package_info.py"
    if version := re.search(r"(?ms)^MAJOR *= *(\d+).*?^MINOR *= *(\d+)", _text(project, own)):
        return _known(f"{version[1]}.{version[2]}", own, None)
    for path in (path for pattern in _PIN_FILES for path in project.glob(pattern)):
        text = _text(project, path)
        if "megatron" in text.lower():
            for pattern in _PINS:
                if pin := re.search(pattern, text, re.MULTILINE):
                    return _known(pin[1], path, None)
    return Chosen(known_releases()[-1], "the newest known", guessed=True)


def _text(project: Project, path: str) -> str:
    try:
        return read_text(project.root / path, path)
    except SpecgenError:
        return ""


def _known(text: str, origin: str, span: Span | None) -> Chosen:
    oldest, newest = known_releases()[0], known_releases()[-1]
    if text == "main":
        return Chosen(newest, origin)
    version = re.fullmatch(r"(?:core_)?[vr]?(\d{1,4})\.(\d{1,4})(?:\.\w+)*", text.strip())
    if version is None:
        hint = f"give one from {release_name(oldest)} to {release_name(newest)}"
        raise SpecgenError(f"{text!r} is not a Megatron Core release", span, hint=hint)
    stated = release_number(f"{version[1]}.{version[2]}")
    known = min(max(stated, oldest), newest)
    if known == stated:
        return Chosen(stated, origin)
    age = "newer" if stated > newest else "older"
    notice = f"Megatron Core {text} is {age} than specgen knows; checked as {release_name(known)}"
    return Chosen(known, origin, notice)
