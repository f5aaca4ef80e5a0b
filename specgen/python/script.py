"""Follows a program's entry file from its first statement to its last, as Python runs it."""

from __future__ import annotations

import ast
import re
from functools import cached_property

from specgen.python.files import MAIN, STAR, parse
from specgen.python.modules import Module, Modules
from specgen.python.state import Frame, Run
from specgen.python.statements import CompileScope, block
from specgen.python.values import PERHAPS_MISSING, UNKNOWN

_Import = ast.Import | ast.ImportFrom
_READS_ARGUMENTS = re.compile(r"(?m)^\w.*(?:\bparse_(?:known_)?args\(|\bsys\.argv\b)")
"""Matches a module that reads or changes the command line as it is imported."""


class _GlobalsInFrame(ast.NodeTransformer):
    """The script's globals are the variables of one frame, around all of its functions."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def visit_Global(self, node: ast.Global) -> ast.Nonlocal:
        self.names += node.names
        return ast.copy_location(ast.Nonlocal(node.names), node)


def _names(node: _Import) -> list[str]:
    return [each.asname or each.name.partition(".")[0] for each in node.names]


class FollowedScript:
    """Unlike a module's, its statements are followed in each run, so they can build a parser.

    Its imports are still followed only when a name is needed.
    """

    def __init__(self, modules: Modules, name: str, path: str, runs_as: str = MAIN) -> None:
        self._modules, self._name, self._path, self._runs_as = modules, name, path, runs_as
        text, rebinding = modules.files.text(path), _GlobalsInFrame()
        self._statements = parse(text, path)
        if "global " in text:
            self._statements = [rebinding.visit(each) for each in self._statements]
        self._rebound, scope = rebinding.names, CompileScope(path, text.split("\n"))
        self._code = [block([each], scope) for each in self._statements]
        self._readers: dict[_Import, list[FollowedScript]] = {}

    def follow(self, run: Run) -> None:
        module = Module(self._modules, self._name, self._path)
        module.values |= dict.fromkeys(self._rebound, UNKNOWN) | {"__name__": self._runs_as}
        frame = Frame(run, module, module.values)
        for statement, code in zip(self._statements, self._code, strict=True):
            if not isinstance(statement, _Import) or getattr(statement, "module", "") == "sys":
                code(frame)
                continue
            for script in self._argument_readers(statement) if self._runs_as == MAIN else ():
                script.follow(run)
            if statement.names[0].name == STAR:
                self._replace_all(run, module, statement)
            elif any(name in module.values or name in self._twice for name in _names(statement)):
                code(frame)

    def _replace_all(self, run: Run, module: Module, node: _Import) -> None:
        """Let `import *` replace the variables that the script has set above it."""
        for name, _ in self._imported(node)[:1]:
            for key in [each for each in module.values if each[0] != "_"]:
                if self._modules.member(run, name, key) is not PERHAPS_MISSING:
                    module.values[key] = UNKNOWN  # Its `__all__` may leave the name out.

    @cached_property
    def _twice(self) -> set[str]:
        """The names that several statements bind, so that their values depend on the place."""
        index = self._modules.files.index(self._path)[0]
        return {name for name, places in index.items() if len(places) > 1}

    def _argument_readers(self, node: _Import) -> list[FollowedScript]:
        """Return the modules of an import that read or change the command line as they load."""
        if node not in self._readers:
            self._readers[node] = [
                FollowedScript(self._modules, name, path, runs_as=name)
                for name, path in self._imported(node)
                if _READS_ARGUMENTS.search(self._modules.files.text(path))
            ]
        return self._readers[node]

    @property
    def followed(self) -> list[str]:
        """The files that `follow` has gone through, statement by statement."""
        return [self._path, *(each._path for found in self._readers.values() for each in found)]

    @cached_property
    def paths(self) -> list[str]:
        """Its own file, and those that it imports at the top."""
        imports = (each for each in self._statements if isinstance(each, _Import))
        return [self._path, *(path for each in imports for _, path in self._imported(each))]

    def _imported(self, node: _Import) -> list[tuple[str, str]]:
        """Return the name and the path of each module that is at hand."""
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            above = self._name.split(".")[: -node.level] if node.level else []
            package = ".".join([*above, *filter(None, [node.module])])
            names = [package, *(f"{package}.{name}" for name in names)]
        return [(name, path) for name in names if (path := self._modules.files.module_path(name))]
