"""The Python files under one folder: their text, and where each top-level name is bound."""

from __future__ import annotations

import ast
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.files import cache, reads
from specgen.files.text import decode, read_bytes

Index = dict[str, list[list[int]]]
"""For each name, the first and last line of each top-level statement that binds it."""
MAIN, STAR = "__main__", "*"
_DEFINITION = re.compile(r"(\n(?:def|class) .*(?:\n[ )].*)*?:)((?:\n[ #].*|\n(?=\n))+)")
_METHOD = re.compile(
    r"(\n( +)def .*?(?:\n\2[ )].*?)*?:(?= *(?:#.*)?\n)).*((?:\n(?:\2 | *#).*|\n(?=\n))+)"
)
UNPARSED = "__unparsed__"
"""A call of this takes the place of a method's body until the method is first called."""


class Unreadable(Exception):
    """A file cannot be read or parsed. The message says which, and why."""


class Files:
    """Reads and indexes Python files. Paths are relative to `root`."""

    def __init__(
        self, root: Path, whole: Collection[str] = (), search: Sequence[str] = ("",)
    ) -> None:
        """The `whole` files are parsed at once. In others, a function is parsed when it is used.

        Modules are looked for in the `search` folders in turn, as in `sys.path`. Each is relative
        to `root`, or absolute.
        """
        self.root, self._whole = root, whole
        self.search = list(dict.fromkeys("" if each == "." else each for each in search))
        self.digests: dict[str, str] = {}
        """Each file that was read or looked for. A missing file has an empty digest."""
        self._known: dict[str, str] = {}
        self._data: dict[str, bytes | SpecgenError | None] = {}

    def _content(self, path: str) -> bytes | SpecgenError | None:
        if path not in self._data:
            try:
                found = reads.is_file(self.root / path)
                self._data[path] = read_bytes(self.root / path, path) if found else None
            except SpecgenError as error:
                self._data[path] = error
        return self._data[path]

    def digest(self, path: str) -> str:
        """Return the file's digest, without counting it as read."""
        if path not in self._known:
            data = self._content(path)
            found = data if isinstance(data, bytes) else str(data)
            self._known[path] = "" if data is None else cache.digest(found)
        return self._known[path]

    def exists(self, path: str) -> bool:
        if path not in self.digests:
            self.digests[path] = self.digest(path)
        return bool(self.digests[path])

    def _stems(self, module: str) -> list[str]:
        return [posixpath.join(folder, module.replace(".", "/")) for folder in self.search]

    def module_path(self, module: str) -> str | None:
        """Return the file of the module with this dotted name, if it has one."""
        paths = (stem + end for stem in self._stems(module) for end in ("/__init__.py", ".py"))
        return next(filter(self.exists, paths), None)

    def module_name(self, path: str) -> str:
        """Return the dotted name of a file, from the innermost folder that holds it."""
        folders = [each + "/" for each in self.search if path.startswith(each + "/")]
        inside = path[max(map(len, folders), default=0) :]
        return inside.removesuffix(".py").replace("/", ".")

    def has_module(self, module: str) -> bool:
        """Whether it is a file or a folder, which needs no `__init__.py` to be a package."""
        stems = self._stems(module)
        return any((self.root / stem).is_dir() or self.exists(stem + ".py") for stem in stems)

    def text(self, path: str) -> str:
        data = self._content(path) if self.exists(path) else None
        try:
            if not isinstance(data, bytes):
                raise data or SpecgenError("the file does not exist")
            return decode(data, path)
        except SpecgenError as error:
            raise Unreadable(f"{path}: {error.message}") from None

    def index(self, path: str) -> tuple[Index, list[ast.stmt] | None]:
        """Return the index, and the statements too if the whole file had to be parsed for it."""
        text = self.text(path)
        name = f"index {cache.code_version(Path(__file__).parent)} {self.digests[path]}"
        for index in cache.records(name):
            return index, None
        outline = None if path in self._whole else _outline(text)
        statements, index = None if outline else parse(text, path), {}
        for statement in outline or statements or ():
            for bound in dict.fromkeys(_bound_names(statement)):
                index.setdefault(bound, []).append([first_line(statement), statement.end_lineno])
        cache.add_record(name, index)
        return index, statements


@lru_cache(maxsize=256)  # Two readers of one source ask for the same statements.
def parse(text: str, path: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        reason = getattr(error, "msg", None) or "it nests too deeply"
        raise Unreadable(f"this Python cannot parse {path}{line} ({reason})") from None


def _outline(text: str, definition: re.Pattern[str] = _DEFINITION) -> list[ast.stmt] | None:
    """Return the statements on their lines, with a placeholder for the body of each definition."""

    def emptied(found: re.Match[str]) -> str:
        head, *_, body = found.groups()
        if body.count('"""') % 2 or "'''" in body or body.endswith("\\"):
            return found[0]  # A string or a statement may go on at the start of the next line.
        if definition is _METHOD and "yield" in body:
            return found[0]
        return head + "\n" * body.count("\n") + " " * 40 + UNPARSED + "()"

    try:
        return parse(definition.sub(emptied, text), "")
    except Unreadable:
        return None


def parse_lines(lines: Sequence[str], first: int, last: int, path: str) -> list[ast.stmt]:
    """Parse top-level statements, but not the bodies of methods, as few of them are called."""
    text = "\n" * (first - 1) + "\n".join(lines[first - 1 : last])
    has_methods = "    def " in text and "\ndef " not in "\n" + text
    outline = has_methods and _outline(text, _METHOD)
    return outline if outline and _is_clean(outline) else parse(text, path)


def _is_clean(statements: Sequence[ast.AST]) -> bool:
    """Whether each placeholder is the whole body of a function, as the pattern can be misled."""
    for each in statements:
        if type(each) is ast.Expr and _is_placeholder(each):
            return False
        body = getattr(each, "body", None) or getattr(each, "cases", None)
        if body and not (type(each) is ast.FunctionDef and _is_placeholder(body[0])):
            others = (getattr(each, name, ()) for name in ("handlers", "orelse", "finalbody"))
            if not all(map(_is_clean, (body, *others))):
                return False
    return True


def _is_placeholder(node: ast.AST) -> bool:
    return getattr(getattr(getattr(node, "value", None), "func", None), "id", "") == UNPARSED


def parse_body(node: ast.FunctionDef, lines: Sequence[str], path: str) -> list[ast.stmt]:
    """Return a function's statements, also if `parse_lines` has left them out."""
    if not _is_placeholder(node.body[0]):
        return node.body
    text = "\n".join(["if 1:", *lines[node.lineno - 1 : node.end_lineno]])
    method: Any = parse("\n" * (node.lineno - 2) + text, path)[0]
    return list(method.body[0].body)


def first_line(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return (decorators[0] if decorators else statement).lineno


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.If) and ast.unparse(node.test) == f"__name__ == '{MAIN}'":
        yield MAIN
    elif not isinstance(node, ast.comprehension | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)
