"""What a file imports, and what those modules may change in others as they load.

The reader follows a module's statement only when a name that it binds is needed. So it misses a
module that adds to the table of another, as a plug-in does. Hundreds of files may have to be
searched for that, so they are searched as text.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from specgen.python.files import MAIN, Files, Unreadable, parse

_IMPORT = re.compile(
    r"[\n:;][ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|(?:[^\n\\#;]|\\\n)*)"
)
_CHANGE = (
    r"(?:\[.*\] *[-+|]?=(?!=)| *[+|]=|(?<=\w) *=(?!=)"
    r"|\.(?:add|append|clear|extend|insert|pop|remove|setdefault|update)\()"
)
_CHANGED = re.compile(rf"(?m)(?:^|:)[ \t]*([A-Za-z_][\w.]*?){_CHANGE}")
_TOP_CALL = re.compile(r"(?m)^@?[\w.]+\((.*)")
_CHANGES_ARGUMENTS = re.compile(rf"\bdel sys\.argv|\bsys\.argv{_CHANGE}")
_REORDERS = re.compile(r"(?s).*\bsys\.path(?:\.insert\(|(?:\[[^\n]*\])? *=(?!=))[^\n]*")
_BY_TABLE = re.compile(r"(?:\bvars\((\w+)\)|\b(\w+)\.__dict__)(?:\.update\(|\[.*\] *=(?!=))")
_SCANS = re.compile(r"import_module\(|__import__\(")


class ImportLine(NamedTuple):
    module: str
    names: list[str]
    """What is taken from it. Each may be a module too."""
    bound: list[str]
    """The variables that it sets."""


def imports(files: Files, path: str) -> Iterator[ImportLine]:
    """Yield each import of a file, wherever it stands."""
    for dots, package, listed in _IMPORT.findall("\n" + files.text(path)):
        pairs = re.findall(r"([\w.]+)(?:\s+as\s+(\w+))?", re.sub("#.*", "", listed))
        if dots or package:
            above = files.module_name(path).split(".")[: -len(dots)] if dots else []
            module = ".".join(filter(None, [*above, package]))
            bound = [alias or name for name, alias in pairs] or ["*"]
            yield ImportLine(module, [name for name, _ in pairs], bound)
        else:
            yield from (ImportLine(n, [], [alias or n.partition(".")[0]]) for n, alias in pairs)


class LoadEffects(NamedTuple):
    tables: list[tuple[str, str]]
    """Each module, and the dotted name in it of an imported value that it may change."""
    changes_arguments: bool


def load_effects(files: Files, entry: str, followed: Collection[str]) -> LoadEffects:
    """Search all that `entry` may import, at any depth. The `followed` files are read in full."""
    pending = {entry: files.module_name(entry)}
    seen: set[str] = set()
    tables: list[tuple[str, str]] = []
    changes_arguments = False
    while pending:
        path, name = pending.popitem()
        seen.add(path)
        with suppress(Unreadable):
            text, lines = files.text(path), list(imports(files, path))
            for module in _modules(files, path, lines):
                if (found := files.module_path(module)) and found not in seen:
                    pending[found] = module
            if path != entry:
                tables += ((name, each) for each in _changed_tables(text, lines))
            if path not in followed and _CHANGES_ARGUMENTS.search(text):
                changes_arguments |= bool(_CHANGES_ARGUMENTS.search(_run_on_import(text, path)))
    return LoadEffects(tables, changes_arguments)


def unclear_import(files: Files, path: str) -> str:
    """Say why a module that this file imports may not be the one that the reader sees."""
    text, lines = files.text(path), list(imports(files, path))
    bound = {name for each in lines for name in each.bound}
    if changed := bound & {"".join(each) for each in _BY_TABLE.findall(text)}:
        return f"{path} changes the variables of {min(changed)}"
    if start := _REORDERS.match(text):
        words = (re.findall(r"[\"']([\w./-]+)[\"']", line) for line in start[0].split("\n"))
        named = {"", *("/".join(each).strip("/") for each in words)}
        folders = {posixpath.join(top, each) for top in files.search for each in named}
        for name in sorted({each.module.partition(".")[0] for each in lines}):
            stems = {posixpath.normpath(posixpath.join(folder, name)) for folder in folders}
            if sum(files.exists(s + ".py") or files.exists(s + "/__init__.py") for s in stems) > 1:
                return f"{path} changes sys.path, and there are several modules named {name}"
    return ""


def _modules(files: Files, path: str, lines: list[ImportLine]) -> Iterator[str]:
    """Yield what a file may load. One that imports by name may load any file of its package."""
    packages = [files.module_name(path).rpartition(".")[0], *(each.module for each in lines)]
    for package in filter(None, packages):
        yield from accumulate(package.split("."), "{}.{}".format)
    for each in lines:
        if (files.module_path(each.module) or "__init__.py").endswith("__init__.py"):
            yield from (f"{each.module}.{name}".lstrip(".") for name in each.names)
    if packages[0] and _SCANS.search(files.text(path)):
        folder = files.root / posixpath.dirname(path)
        for file in sorted(folder.rglob("*.py")):
            parts = file.relative_to(folder).with_suffix("").parts
            yield ".".join([packages[0], *parts]).removesuffix(".__init__")


def _changed_tables(text: str, lines: list[ImportLine]) -> list[str]:
    """Return the imported values that it writes into, or hands to a call as it loads."""
    bound = {name for each in lines for name in each.bound}
    handed = re.findall(r"[A-Za-z_][\w.]*", " ".join(_TOP_CALL.findall(text)))
    names = sorted({*_CHANGED.findall(text), *handed})
    return [
        each
        for each in names
        if (first := each.partition(".")[0]) not in ("os", "sys")
        and (first in bound or ("*" in bound and first.isupper()))
    ]


def _run_on_import(text: str, path: str) -> str:
    """Return a module's top-level code, with the functions of its own that this names."""
    statements = parse(text, path)
    code = "\n".join(
        ast.unparse(each)
        for each in statements
        if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        and not (isinstance(each, ast.If) and MAIN in ast.unparse(each.test))
    )
    functions = (each for each in statements if isinstance(each, ast.FunctionDef))
    return "\n".join([code, *(ast.unparse(f) for f in functions if f"{f.name}(" in code)])
