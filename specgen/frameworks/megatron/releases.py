"""Which Megatron Core release a project is checked against."""

from __future__ import annotations

import re
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import read_text
from specgen.frameworks.megatron.flags import known_releases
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
    """The minor number: every release so far is 0.x, so 0.15 is 15."""
    origin: str
    notice: str | None = None
    """Set when the project's release is outside the known range."""


def project_release(project: Project, asked: str | None = None) -> Chosen:
    """From --megatron, specgen.yaml, the checkout's own version or its pin, else the newest."""
    if asked is not None:
        return _known(asked, "--megatron", None)
    settings = project.settings.root
    if stated := settings.text("megatron"):
        return _known(stated, "specgen.yaml", settings.values["megatron"].span)
    own = "megatron/core/package_info.py"
    if version := re.search(r"(?ms)^MAJOR *= *(\d+).*?^MINOR *= *(\d+)", _text(project, own)):
        return _known(f"{version[1]}.{version[2]}", own, None)
    for path in (path for pattern in _PIN_FILES for path in project.glob(pattern)):
        text = _text(project, path)
        if "megatron" in text.lower():
            for pattern in _PINS:
                if pin := re.search(pattern, text, re.MULTILINE):
                    return _known(pin[1], path, None)
    return Chosen(known_releases()[-1], "the newest known")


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
        hint = f"give one from 0.{oldest} to 0.{newest}"
        raise SpecgenError(f"{text!r} is not a Megatron Core release", span, hint=hint)
    stated = (int(version[1]), int(version[2]))
    if stated > (0, newest):
        notice = f"Megatron Core {text} is newer than specgen knows; checked as 0.{newest}"
        return Chosen(newest, origin, notice)
    if stated < (0, oldest):
        notice = f"Megatron Core {text} is older than specgen knows; checked as 0.{oldest}"
        return Chosen(oldest, origin, notice)
    return Chosen(stated[1], origin)
