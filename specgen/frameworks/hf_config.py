"""Finds and reads a model's Hugging Face config.json. The network is never used."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.values import Setting
from specgen.files.json import parse_json
from specgen.files.text import read_text
from specgen.frameworks.model_shape import FIELDS, Shape
from specgen.project.project import Project
from specgen.shell.bash.sources import Files
from specgen.shell.bash.words import HOLE, Source, Text, chars, known
from specgen.shell.commands.command import FromScript

_HOW = "give --hf-config, or map the model under hf_configs in specgen.yaml"


class Models:
    def __init__(self, project: Project, given: str | None) -> None:
        self._project = project
        self._shapes: dict[str, Shape] = {}
        self.given = self._read(os.path.abspath(given)) if given else None

    def find(self, model: Text | None, trained: bool, script: FromScript | None) -> Shape:
        """--hf-config describes the model being trained. Others are mapped, or found on disk."""
        if trained and self.given:
            return self.given
        if model is None:
            return Shape({}, f"the script names no model ({_HOW})")
        name = chars(model).strip("'\"").rstrip("/")
        if path := self._mapped(name):
            return self._read(path)
        project = self._project
        files = script.files if script else Files(project.root, "specgen.yaml", project.relative)
        on_disk = files.locate((*model, *known("/config.json", model[-1].span)))
        if name.startswith("~/") and os.path.isfile(
            home := os.path.expanduser(name) + "/config.json"
        ):
            on_disk = home
        if path := on_disk or _cached(name):
            try:
                return self._read(path)
            except SpecgenError as error:
                return Shape({}, str(error))
        return Shape({}, f"no config.json was found for {name.replace(HOLE, '...')[-80:]} ({_HOW})")

    def _mapped(self, name: str) -> str | None:
        mapping = self._project.settings.root.mapping("hf_configs")
        for pattern in mapping.values:
            if fnmatchcase(name, pattern) or fnmatchcase(name, "*/" + pattern):
                return os.path.join(
                    self._project.root, os.path.expanduser(mapping.text(pattern) or "")
                )
        return None

    def _read(self, path: str) -> Shape:
        path = os.path.join(path, "config.json") if os.path.isdir(path) else path
        if path not in self._shapes:
            shown = self._project.relative(path)
            self._shapes[path] = parse_config(read_text(Path(path), shown), shown)
        return self._shapes[path]


def _cached(name: str) -> str | None:
    """The config of `owner/model` in the download cache of huggingface_hub."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        return None
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("HF_HOME") or os.path.join(cache, "huggingface")
    hub = os.environ.get("HF_HUB_CACHE") or os.path.join(home, "hub")
    folder = Path(hub, "models--" + name.replace("/", "--"))
    try:
        revision = read_text(folder / "refs/main", name).strip()
    except SpecgenError:
        return None
    path = os.path.join(folder, "snapshots", revision, "config.json")
    return path if os.path.isfile(path) else None


def parse_config(text: str, shown: str) -> Shape:
    data = parse_json(text, shown)
    start = 0
    for section in ("thinker_config", "text_config", "llm_config", "language_config"):
        if isinstance(data, dict) and isinstance(data.get(section), dict):
            data, start = data[section], max(0, text.find(f'"{section}"', start))
    if not isinstance(data, dict) or not any(name in data for name in FIELDS):
        message = "this is not a model's config.json: it has no num_hidden_layers, nor other sizes"
        raise SpecgenError(message, Span(shown))
    source, fields = Source(known(text, Span(shown))), {}
    for name in FIELDS:
        written = str(data.get(name))
        found = re.compile(rf'"{name}"\s*:\s*').search(text, start)
        span = source.span(found.end() if found else 0)
        if re.fullmatch("[1-9][0-9]{0,9}", written):
            fields[name] = Setting((written,), span)
        elif written not in ("None", "0"):
            fields[name] = Setting((), span, f"{shown} gives no single number for {name}")
    return Shape(fields)
