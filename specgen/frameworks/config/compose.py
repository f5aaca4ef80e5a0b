"""Composes a Hydra config from its folder: the defaults lists, and the groups that a launch picks.

A test compares the result with Hydra's own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, Span, SpecgenError
from specgen.core.wording import suggestion
from specgen.files.nodes import Document, ListNode, MapNode, Node, Scalar, elements, is_null
from specgen.frameworks.config.config import flattened
from specgen.frameworks.config.overrides import Override, Value
from specgen.frameworks.config.rules import OVERRIDE
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import python_files

_HEADER = re.compile(r"\s*(?:#[ \t]*@(?!package).*\s*)*#[ \t]*@package[ \t]+(\S+)")
_REGISTERS = re.compile(rb"ConfigStore|SearchPathPlugin|hydra_zen")
_CHOICE = re.compile(r"\$\{([\w/@.]+)\}")


class Composed(NamedTuple):
    values: dict[str, Value]
    """Every key, before the overrides. Empty if it cannot be composed."""
    overrides: list[Override]
    """Those that pick no group."""
    choices: dict[str, str | None]
    errors: list[Diagnostic]
    unread: str
    """Why it cannot be composed, if that is no error."""


class _Default(NamedTuple):
    """An item of a defaults list."""

    group: str
    """From the top folder."""
    name: str | None
    package: str | None
    """As written behind `@`."""
    below: str
    """The package that it gets without `@` or a header, below that of the list's own config."""
    is_choice: bool = True
    words: tuple[str, ...] = ()
    """`override` and `optional`."""


class _Unread(Exception):
    pass


def compose(
    context: Context,
    folders: Sequence[str],
    name: str,
    overrides: Sequence[Override],
    named_at: Span | None,
    registers: Callable[[], bool],
) -> Composed:
    """Compose the config `name`. Paths are relative to the project.

    `named_at` is where the launch names the config, if it does. `registers` says whether the
    program may add configs in Python, in which case one without a file is no error.
    """
    composer = _Composer(context, folders, registers)
    try:
        values, rest = composer.compose(name, overrides, named_at)
    except _Unread as unread:
        return Composed({}, [], {}, composer.errors, str(unread))
    return Composed(values, rest, composer.choices, [], "")


@per_context
def _document(context: Context, path: str) -> tuple[Document, dict[str, Value]] | None:
    """Return the file, and its keys but for those that are Hydra's own."""
    if not context.project.exists(path):
        return None
    try:
        document = context.project.read_yaml(path)
    except SpecgenError as error:
        raise _Unread(f"{path} cannot be read: {error.message}") from None
    if isinstance(document.root, ListNode):
        return document, {"": Value("[]", "", document.root.span)}
    values = dict(flattened(document.root, "")) if isinstance(document.root, MapNode) else {}
    return document, {key: value for key, value in values.items() if key != "defaults"}


class _Composer:
    def __init__(self, context: Context, folders: Sequence[str], registers: Callable[[], bool]):
        self._context, self._folders, self._registers = context, list(folders), registers
        self.errors: list[Diagnostic] = []
        self.choices: dict[str, str | None] = {}
        self._picked: dict[str, str | None] = {}
        self._by_launch: dict[str, Override] = {}
        self._is_partial = False
        """Whether a folder of the search path is not at hand."""
        self._budget = limits.HYDRA_FILES

    def compose(
        self, name: str, overrides: Sequence[Override], named_at: Span | None
    ) -> tuple[dict[str, Value], list[Override]]:
        name = name.removesuffix(".yaml")
        if (primary := self._load(name)) is None:
            raise self._missing("", name, named_at, "there is no config")
        self._extend_search(primary[0].root, overrides)
        added, rest = self._sort(overrides)
        parts = self._expand(_Default("", name, None, "", is_choice=False), "", added, name)
        for key, override in self._by_launch.items():
            if key not in self.choices:
                message = f"the defaults list has no {key}, so Hydra cannot override it"
                others = [each for each in self.choices if each.startswith(key + "@")]
                hint = f"did you mean {others[0]}?" if others else "add it with +"
                self.errors.append(OVERRIDE.at(override.span, message, hint=hint))
                raise _Unread(message)
        for each in (each for each in rest if "." not in each.key):
            if each.key in self.choices or (each.prefix == "+" and self._registers()):
                raise _Unread(f"{each.key} may be a config group that is not at hand")
        values: dict[str, Value] = {}
        for package, own in parts:
            _merge(values, package, own)
        return {k: v for k, v in values.items() if k and k.partition(".")[0] != "hydra"}, rest

    def _load(self, path: str) -> tuple[Document, dict[str, Value]] | None:
        self._budget -= 1
        if self._budget < 0:
            raise _Unread(f"it is made of more than {limits.HYDRA_FILES} files")
        name = path if path.endswith(".yaml") else path + ".yaml"
        paths = (os.path.normpath(os.path.join(each, name)) for each in self._folders)
        return next(filter(None, (_document(self._context, each) for each in paths)), None)

    def _extend_search(self, root: Node, overrides: Sequence[Override]) -> None:
        paths = root.mapping("hydra").texts("searchpath") if isinstance(root, MapNode) else ()
        for override in overrides:
            if override.key == "hydra.searchpath":
                paths = tuple(re.findall(r"[^][,'\" ]+", override.value.text))
        for path in paths:
            scheme, _, place = path.rpartition("://")
            top, _, below = place.replace(".", "/").partition("/")
            found = self._context.source(top) if scheme == "pkg" and top.isidentifier() else None
            folder = os.path.join(found.root, top, below) if found else place
            if (found or scheme != "pkg") and (self._context.project.root / folder).is_dir():
                self._folders.append(self._context.project.relative(folder) if found else folder)
            else:
                self._is_partial = True

    def _sort(self, overrides: Sequence[Override]) -> tuple[list[_Default], list[Override]]:
        """Return the groups that are added, and the overrides of values."""
        added, rest, root = [], [], self._context.project.root
        for each in overrides:
            group, at, package = each.key.partition("@")
            if re.match(r"hydra\b", group):
                continue
            is_group = "." not in group and any((root / f / group).is_dir() for f in self._folders)
            if not is_group or each.value.text.startswith("{"):
                if at or "/" in group or ("." not in group and self._is_partial):
                    raise _Unread(f"{group} may be a config group that is not at hand")
                rest.append(each)
                continue
            name = None if each.prefix == "~" else each.value.text.strip("'\"")
            if each.value.unknown or each.prefix == "++" or (name or "").startswith(("[", "null")):
                raise _Unread(each.value.unknown or f"specgen does not read this choice of {group}")
            if each.prefix == "+":
                added.append(_Default(group, name, package if at else None, group))
                self._by_launch[_key(added[-1], "")] = each
            else:
                self._picked[each.key], self._by_launch[each.key] = name, each
        return added, rest

    def _expand(
        self, default: _Default, above: str, added: Sequence[_Default] = (), path: str = ""
    ) -> list[tuple[str, dict[str, Value]]]:
        """Return the package and the keys of each file, in the order in which they are merged."""
        if default.name is None or default.group.partition("/")[0] == "hydra":
            return []
        if default.name == "???":
            raise _Unread(f"the group {default.group} is left for the caller to choose")
        if (loaded := self._load(path or f"{default.group}/{default.name}".lstrip("/"))) is None:
            if "optional" in default.words and not (self._is_partial or self._registers()):
                return []
            by_launch = self._by_launch.get(_key(default, above))
            span = by_launch and (by_launch.value.span or by_launch.span)
            raise self._missing(default.group, default.name, span, f"{default.group} has no option")
        document, values = loaded
        header = _HEADER.match(document.text)
        package = _package(default, above, header[1] if header else None)
        root = document.root
        listed = elements(root.get("defaults")) if isinstance(root, MapNode) else []
        folder = os.path.dirname(path) if path else default.group
        items = [item for node in listed for item in _defaults(node, folder)]
        items += [*([] if None in items else [None]), *added]
        for item in reversed(items):
            if item and "override" in item.words:
                self._picked.setdefault(_key(item, package), item.name)
        parts: dict[int, list[tuple[str, dict[str, Value]]]] = {}
        # Later items may override earlier ones, and an interpolation may name any of them.
        order = sorted(range(len(items)), key=lambda at: (_is_interpolated(items[at]), -at))
        for at in order:
            if (item := items[at]) is None:
                parts[at] = [(package, values)]
            elif "override" not in item.words:
                parts[at] = self._expand(self._chosen(item, package), package)
        return [part for at in sorted(parts) for part in parts[at]]

    def _chosen(self, item: _Default, above: str) -> _Default:
        def choice(found: re.Match[str]) -> str:
            return self.choices.get(found[1]) or found[0]

        key = _key(item, above)
        name = self._picked.get(key, item.name) if item.is_choice else item.name
        name = name and _CHOICE.sub(choice, name)
        if "${" in f"{item.group}{name}":
            raise _Unread(f"specgen does not resolve {name} in a defaults list")
        added = self._by_launch.get(key)
        if item.is_choice and key in self.choices and added and added.prefix == "+":
            message = f"the defaults list has {key} already, so Hydra refuses to add it"
            self.errors.append(OVERRIDE.at(added.span, message, hint="remove the +"))
            raise _Unread(message)
        if item.is_choice:
            self.choices.setdefault(key, name)
        return item._replace(name=name)

    def _missing(self, group: str, name: str, span: Span | None, message: str) -> _Unread:
        """Handle a config file that was not found.

        It is an error only where the launch names it, and it can be nowhere else.
        """
        if span and not self._is_partial and not self._registers():
            patterns = (os.path.join(each, group, "*.yaml") for each in self._folders)
            names = [os.path.basename(each)[:-5] for each in self._context.project.glob(*patterns)]
            hint = suggestion(name, (each for each in names if each[0] != "_"))
            where = f" in {os.path.normpath(self._folders[0])}" if not group else ""
            self.errors.append(OVERRIDE.at(span, f"{message} {name!r}{where}", hint=hint))
        return _Unread(f"the config {os.path.join(group, name)} is not at hand")


def _is_interpolated(item: _Default | None) -> bool:
    return bool(item and "${" in (item.name or ""))


def _defaults(node: Node, folder: str) -> list[_Default | None]:
    """Read one item of a defaults list in a config of `folder`. None stands for `_self_`."""
    if isinstance(node, Scalar):
        *words, written = node.text.split() or [""]
        path, at, package = written.partition("@")
        group, _, name = path.rpartition("/")
        group = group or ("/" if path.startswith("/") else "")
        item = _item(folder, group, name, package if at else None, words)
        return [None if path == "_self_" else item._replace(is_choice=False)]
    if not isinstance(node, MapNode) or len(node.values) != 1:
        raise _Unread(f"specgen does not read the defaults list at {node.span}")
    [(key, value)] = node.values.items()
    *words, written = key.split() or [""]
    group, at, package = written.partition("@")
    if not isinstance(value, Scalar):
        raise _Unread(f"specgen does not read the list of options at {value.span}")
    option = None if is_null(value) else value.text
    return [_item(folder, group, option, package if at else None, words)]


def _item(
    folder: str, group: str, name: str | None, package: str | None, words: list[str]
) -> _Default:
    whole = group[1:] if group.startswith("/") else "/".join(filter(None, (folder, group)))
    return _Default(whole, name, package, group.lstrip("/"), words=tuple(words))


def _package(default: _Default, above: str, header: str | None) -> str:
    own = "" if default.package == "_here_" else default.package
    if own is None and header and header != "_group_":
        own = f"_global_.{header}"
    own = default.below.replace("/", ".") if own is None else own
    if re.search("_group_|_name_", own):
        raise _Unread(f"the package {own} is in the form of Hydra 1.0")
    whole = ".".join(filter(None, (above, own)))
    return whole.rpartition("_global_")[2].lstrip(".") if "_global_" in whole else whole


def _key(default: _Default, above: str) -> str:
    """Return the name by which an override picks this group."""
    package = _package(default, above, None)
    is_usual = package == default.group.replace("/", ".")
    return default.group if is_usual else f"{default.group}@{package or '_global_'}"


def _merge(values: dict[str, Value], package: str, own: dict[str, Value]) -> None:
    parent = package
    while parent := parent.rpartition(".")[0]:
        values[parent] = Value("{}", parent, next((each.span for each in own.values()), None))
    for name, value in own.items():
        key = ".".join(filter(None, (package, name)))
        old = values.get(key)
        if old and value.text == "???":
            continue
        if old and "${" in old.text and value.text == "{}":
            raise _Unread(f"a mapping is merged into the interpolation {key}")
        if old and old.text == "{}" and value.text != "{}":
            for inner in [each for each in values if each.startswith(key + ".")]:
                del values[inner]
        values[key] = value._replace(key=key)


@per_context
def registers_configs(context: Context, entry: str) -> bool:
    """Whether Python code around the entry file may add configs, or folders of them."""
    root = context.project.root
    folder = (root / entry).parent
    while (folder / "__init__.py").is_file() and (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    folders = [folder, *(each.root / "hydra_plugins" for each in context.folders)]
    return any(_REGISTERS.search(data) for each in folders for _, data in python_files(each))
