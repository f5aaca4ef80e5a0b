"""Finds a model's shape: in its config.json, else in a table. Nothing is fetched."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, SpecgenError
from specgen.core.values import Setting
from specgen.files.json import parse_json
from specgen.files.text import read_text, text_or_empty
from specgen.files.yaml import read_yaml
from specgen.frameworks.model_shape import EXPERTS, FIELDS, OTHER_FIELDS, Shape
from specgen.project.project import Project
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import HOLE, Source, Text, chars, known, place
from specgen.shell.commands.command import FromScript

_HOW = "give --hf-config, or map the model under hf_configs in specgen.yaml"
_CUT_DOWN = re.compile(r"(?i)dummy|tiny|\btoy|random|\d-?layers?")
"""In the path of a model that only borrows the name of a public one."""


class Models:
    def __init__(self, project: Project, given: str | None) -> None:
        self._project = project
        self._shapes: dict[str, Shape] = {}
        self._from_table: dict[Span | None, Note] = {}
        self.given = self._read(os.path.abspath(given)) if given else None

    def find(self, model: Text | None, trained: bool, script: FromScript | None) -> Shape:
        """Return the shape of a model.

        --hf-config describes the model being trained. Others are mapped, or found on disk.
        """
        if trained and self.given:
            return self.given
        if model is None:
            return Shape({}, f"the script names no model ({_HOW})")
        name = chars(model).strip("'\"").rstrip("/")
        if path := self._mapped(name):
            return self._read(path)
        project = self._project
        files = (
            script.files if script else ShellFiles(project.root, "specgen.yaml", project.relative)
        )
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
        if (shape := _from_table(name, place(model[-1:]))) and shape.table:
            self._from_table[place(model[-1:])] = shape.table
            return shape
        return Shape({}, f"no config.json was found for {name.replace(HOLE, '...')[-80:]} ({_HOW})")

    def with_table_notes(self, findings: Iterable[Finding], *used: Span) -> Iterator[Finding]:
        """Add a note to each finding that depends on the table of shapes.

        `used` are the places of sizes that all the findings depend on, but do not name.
        """
        for each in findings:
            if isinstance(each, Diagnostic):
                spans = (*used, *each.places)
                notes = {self._from_table[span]: None for span in spans if span in self._from_table}
                each = each._replace(related=(*each.related, *notes))
            yield each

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
    """Return the config of `owner/model` in the download cache of huggingface_hub."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        return None
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("HF_HOME") or os.path.join(caches, "huggingface")
    hub = os.environ.get("HF_HUB_CACHE") or os.path.join(home, "hub")
    folder = Path(hub, "models--" + name.replace("/", "--"))
    revision = text_or_empty(folder / "refs/main").strip()
    path = os.path.join(folder, "snapshots", revision, "config.json")
    return path if revision and os.path.isfile(path) else None


def parse_config(text: str, shown: str) -> Shape:
    whole = data = parse_json(text, shown)
    start = 0
    for section in ("thinker_config", "text_config", "llm_config", "language_config"):
        if isinstance(data, dict) and isinstance(data.get(section), dict):
            data, start = data[section], max(0, text.find(f'"{section}"', start))
    if not isinstance(data, dict) or not any(name in data for name in FIELDS):
        message = "this is not a model's config.json: it has no num_hidden_layers, nor other sizes"
        raise SpecgenError(message, Span(shown))
    source = Source(known(text, Span(shown)))

    def place_of(name: str) -> Span:
        found = re.compile(rf'"{re.escape(name)}"\s*:\s*').search(text, start)
        return source.span(found.end() if found else 0)

    outer = {n: whole[n] for n in ("tie_word_embeddings", "quantization_config") if n in whole}
    shape = _shape(outer | data, place_of, shown)
    return shape._replace(
        model_type=str(whole.get("model_type", ""))[:40], nested=data is not whole
    )


def _shape(data: Mapping[str, Any], place_of: Callable[[str], Span], shown: str) -> Shape:
    if isinstance(rope := data.get("rope_parameters"), dict) and "rope_theta" in rope:
        data = {**data, "rope_theta": rope["rope_theta"]}
    fields = {
        name: Setting((json.dumps(data[name]),), place_of(name))
        for name in OTHER_FIELDS
        if data.get(name) is not None
    }
    for name in FIELDS:
        written = str(data.get(name))
        if re.fullmatch("[1-9][0-9]{0,9}", written):
            fields[name] = Setting((written,), place_of(name))
        elif written not in ("None", "0"):
            fields[name] = Setting((), place_of(name), f"{shown} gives no single number for {name}")
    if not data.keys() & EXPERTS and (key := _about_experts(data)):
        reason = f"{shown} has {key[:40]}, but no number of experts that specgen knows"
        fields[EXPERTS[0]] = Setting((), place_of(key), reason)
    return Shape(fields, model_type=str(data.get("model_type", "")))


def _about_experts(data: Mapping[str, Any]) -> str | None:
    """Return a key whose name or value shows that the model has experts."""
    for key, value in data.items():
        inside = key in ("model_type", "architectures") or isinstance(value, dict)
        if value and re.search("(?i)moe|expert", f"{key} {value if inside else ''}"):
            return key
    return None


def _from_table(name: str, span: Span) -> Shape | None:
    """Look a model up by the last part of its name, since most scripts name a downloaded copy."""
    row = _table().get(name.rpartition("/")[2].rpartition(HOLE)[2].lower())
    if row is None or _CUT_DOWN.search(name):
        return None
    model, source, config = row
    if name != model:  # People raise it in their copy, and it differs between a model's variants.
        config = {key: value for key, value in config.items() if key != "max_position_embeddings"}
    note = f"the shape is that of {model} in specgen's table, from {source}; a config.json wins"
    return _shape(config, lambda _: span, model)._replace(table=Note(note, span))


@cache
def _table() -> dict[str, tuple[str, str, dict[str, Any]]]:
    """Return the model, its source and its config, by each short name in lower case."""
    table = read_yaml(Path(__file__).with_name("shapes.yaml"), "<table of shapes>").root.data
    return {
        name.lower(): (model, table["sources"][row["source"]], row["config"])
        for model, row in table["models"].items()
        for name in (model.rpartition("/")[2], *row.get("also", ()))
    }
