"""Modules. A top-level statement is followed only when a name that it binds is first needed."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

from specgen.python.builtins import BUILTINS, CONSTRUCTORS
from specgen.python.expressions import expression
from specgen.python.files import MAIN, STAR, Files, first_line, parse_lines
from specgen.python.stand_ins import standard
from specgen.python.state import Frame, Run, parts
from specgen.python.statements import CompileScope, block
from specgen.python.values import (
    MISSING,
    PERHAPS_MISSING,
    SCALARS,
    UNKNOWN,
    Class,
    Field,
    Function,
    ModuleName,
    Object,
    Raised,
    Symbol,
    Unknown,
)

_CHANGED = re.compile(
    r"(\[[^\n]*\] *[-+|]?=(?!=)"
    r"|\.(add|append|clear|discard|extend|insert|pop|remove|setdefault|update)\()"
)
_ASSIGNED = re.compile(r"(\.\w+)+ *=(?!=)")
_FIXED = SCALARS | {Unknown, Symbol}
_END = 10**9


class Modules:
    """All that runs share: the modules under one folder, and the values of their names."""

    constructors = CONSTRUCTORS
    with_callbacks = frozenset(BUILTINS[name].call for name in ("map", "max", "min", "sorted"))

    def __init__(
        self, files: Files, known: Mapping[str, Any], *, trusting: bool, harmless: str
    ) -> None:
        self.trusting = trusting
        self.is_harmless = cache(re.compile(harmless or "(?!)", re.VERBOSE).search)
        self.files, self.known = files, {**standard.NAMES, **known}
        self.shared: dict[int, Any] = {}
        self.lost: dict[int, Any] = {}
        self.methods: set[str] = set()
        """The names of the methods of all classes that were read."""
        self._ours: dict[str, bool] = {}
        self._modules: dict[str, Module | None] = {}

    def module(self, name: str) -> Module | None:
        if name not in self._modules:
            path = self.files.module_path(name)
            self._modules[name] = Module(self, name, path) if path else None
        return self._modules[name]

    def named(self, run: Run, name: str) -> Any:
        """Return the module of that name, which is unknown unless its package is at hand.

        A folder without `__init__.py`, such as `megatron`, may have further parts elsewhere.
        """
        if self.is_harmless(name):
            return self.external(run, name)
        top = ".".join(name.split(".")[:2])
        if top not in self._ours:
            files = self.files
            self._ours[top] = files.has_module(top) or bool(files.module_path(top.split(".")[0]))
        return ModuleName(name) if self._ours[top] else self.external(run, name)

    def external(self, run: Run, name: str) -> Any:
        found = run.externals.get(name, self.known.get(name, MISSING))
        return Unknown(name[:200]) if found is MISSING else found

    def member(self, run: Run, package: str, name: str) -> Any:
        if name in self.known:
            return self.known[name]
        if f"{package}.{name}" in self.known or self.is_harmless(f"{package}.{name}"):
            return self.external(run, f"{package}.{name}")
        module = self.module(package)
        if module and (found := module.final(run, name)) is not MISSING:
            return found
        if self.files.has_module(f"{package}.{name}"):
            return ModuleName(f"{package}.{name}")
        return PERHAPS_MISSING

    def share(self, run: Run, value: Any) -> None:
        """Mark a value as shared by all runs. An instance is lost, as unread code may change it."""
        if id(value) in self.shared or type(value) in _FIXED:
            return
        if type(value) is Object and not self.trusting:
            run.lose(value)
        self.shared[id(value)] = value
        inside = parts(value)
        if type(value) in (Class, Field):
            inside = (value.attrs, *(getattr(value, "fields", None) or {}).values())
        elif type(value) is Function:
            inside = value.defaults.values()
        for each in [each for each in inside if type(each) not in _FIXED]:
            self.share(run, each)


class Module:
    def __init__(self, modules: Modules, name: str, path: str) -> None:
        self.modules, self.name, self.path = modules, name, path
        self._index, self._statements = modules.files.index(path)
        self._text = modules.files.text(path)
        self._scope = CompileScope(path, self._text.split("\n"))
        self.values: dict[str, Any] = {}
        """The names that its functions have looked up."""
        self._bound: dict[tuple[int, str], Any] = {}
        self._busy: set[tuple[int, str]] = set()

    @cached_property
    def rebound(self) -> set[str]:
        """The names that a function of this module assigns to."""
        lists = re.findall(r"global +(\w+(?: *,[\s\\]*\w+)*) *[#;\n]", self._text)
        return set(re.findall(r"\w+", " ".join(lists)))

    def lookup(self, frame: Frame, name: str) -> Any:
        """Look up a name that no function around the frame has."""
        if name in self.rebound:
            found = frame.run.globals.get(f"{self.name}.{name}", MISSING)
            return self._initial(frame.run, name) if found is MISSING else found
        found = self._before(frame.run, name, frame.position or _END)
        if found is MISSING:
            found = self.name if name == "__name__" else BUILTINS.get(name, UNKNOWN)
        if frame.position is None and not self._busy:
            self.values[name] = found
        return found

    def _initial(self, run: Run, name: str) -> Any:
        """Return a `global` variable's first value. Unread code may set it, so only a class is
        kept."""
        found = self._before(run, name, _END) if run.trusting else UNKNOWN
        return found if type(found) is Class or (type(found) is Unknown and found.name) else UNKNOWN

    def final(self, run: Run, name: str) -> Any:
        """Return what another module imports under that name, or MISSING."""
        if name in self.values and name in self._index:
            return self.values[name]
        found = UNKNOWN if name in self.rebound else self._before(run, name, _END)
        if found is not MISSING and name not in self.rebound and not self._busy:
            self.values[name] = found
        return found

    def annotation(self, node: ast.expr, run: Run) -> Any:
        try:
            return expression(node)(Frame(run, self, {}))
        except Raised:
            return run.unknown()

    def main(self, run: Run) -> None:
        """Follow the block under `if __name__ == "__main__"`."""
        for first, last in self._index.get(MAIN, ()):
            frame = Frame(run, self, {"__name__": MAIN})
            frame.position = first
            block(self._parsed(first, last), self._scope)(frame)

    def imported(self, run: Run, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Any:
        if isinstance(node, ast.Import):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            return self.modules.named(run, name)
        source = self.modules.named(run, self._absolute(node))
        if type(source) is ModuleName:
            found = self.modules.member(run, source.name, alias.name)
            return UNKNOWN if found is PERHAPS_MISSING else found
        if alias.name in self.modules.known and self.modules.is_harmless(self._absolute(node)):
            return self.modules.known[alias.name]
        return self.modules.external(run, f"{self._absolute(node)}.{alias.name}")

    def _absolute(self, node: ast.ImportFrom) -> str:
        own = [*self.name.split("."), *([""] if self.path.endswith("__init__.py") else [])]
        package = own[: -node.level] if node.level else []
        return ".".join([*package, *filter(None, [node.module])])

    def _parsed(self, first: int, last: int) -> list[ast.stmt]:
        if self._statements is not None:
            return [each for each in self._statements if first <= first_line(each) <= last]
        return parse_lines(self._scope.lines, first, last, self.path)

    def _before(self, run: Run, name: str, line: int) -> Any:
        if name in self.modules.known:
            return self.modules.known[name]
        if name in self._index and self.modules.is_harmless(f"{self.name}.{name}"):
            return self.modules.external(run, f"{self.name}.{name}")
        binders = [each for key in (name, STAR) for each in self._index.get(key, ())]
        for first, last in sorted(binders, reverse=True):
            if first < line and (first, name) not in self._busy:
                if (first, name) not in self._bound:
                    self._follow(run, name, first, last)
                if (found := self._bound.get((first, name), MISSING)) is not MISSING:
                    return found
        return MISSING

    def _follow(self, caller: Run, name: str, first: int, last: int) -> None:
        """Follow a top-level statement once, in a run of its own, whoever asks first."""
        run = Run(self.modules, {})
        self._busy.add((first, name))
        try:
            values = self._values(run, name, first, last)
        except Raised:
            values = {name: UNKNOWN}
        finally:
            self._busy.remove((first, name))
        for key, value in values.items():
            self._lose_if_changed(run, key, value)
            self.modules.share(run, value)
            self._bound[first, key] = value
        self.modules.lost.update(run.lost)
        caller.lost.update(run.lost)

    def _values(self, run: Run, name: str, first: int, last: int) -> dict[str, Any]:
        statements = self._parsed(first, last)
        if self.path.endswith("__init__.py"):
            statements = _lazy_import(statements[0], name) or statements
        if len(statements) == 1 and isinstance(node := statements[0], ast.Import | ast.ImportFrom):
            for alias in node.names:
                if name == (alias.asname or alias.name.partition(".")[0]):
                    return {name: self.imported(run, node, alias)}
            assert isinstance(node, ast.ImportFrom)
            source = self.modules.module(self._absolute(node))
            known = self.modules.known.get(f"{node.module}.{name}", MISSING)
            return {name: source.final(run, name) if source else known}
        frame = Frame(run, self, {})
        frame.position = first
        if not isinstance(statements[0], ast.Assign | ast.FunctionDef | ast.ClassDef):
            for key in (key for key, places in self._index.items() if [first, last] in places):
                if key != STAR and (earlier := self._before(run, key, first)) is not MISSING:
                    frame.vars[key] = earlier
        block(statements, self._scope)(frame)
        return {name: MISSING} | frame.vars

    def _lose_if_changed(self, run: Run, name: str, value: Any) -> None:
        """Lose a table that starts empty or that this file adds to, as unread code fills it."""
        if type(value) is Class:
            for key, each in value.attrs.items():
                self._lose_if_changed(run, key, each)
        elif type(value) is Object and self._is_followed_by(name, _ASSIGNED):
            run.lose(value.attrs)
        elif type(value) in (list, dict, set) and (
            not value or self._is_followed_by(name, _CHANGED)
        ):
            run.lose(value)

    def _is_followed_by(self, name: str, pattern: re.Pattern[str]) -> bool:
        return any(pattern.match(rest) for rest in self._text.split(name)[1:])


def _lazy_import(statement: ast.stmt, name: str) -> list[Any]:
    """Return the import under `if TYPE_CHECKING`, for a package that loads its parts on use."""
    if type(statement) is not ast.If or not ast.unparse(statement.test).endswith("TYPE_CHECKING"):
        return []
    others = (node for each in statement.orelse for node in ast.walk(each))
    if any(name in (getattr(node, "id", ""), getattr(node, "name", "")) for node in others):
        return []
    imports = (each for each in statement.body if type(each) is ast.ImportFrom)
    return [each for each in imports if name in (a.asname or a.name for a in each.names)][-1:]
