"""Which names a failed statement depends on, worked out from the assignments that came before it.

It goes by names alone, and so costs nothing while the source is followed. `args.tp`, `config.tp`,
`options["tp"]` and a parameter `tp` all count as `tp`.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import count

from specgen.python.values import Raised, Site

_OWNERS = ("self", "cls", "args")


class Writers:
    """By name, the statements that have given it a value in any run."""

    def __init__(self) -> None:
        self.of: dict[str, list[Site]] = {}
        self._seen: set[Site] = set()

    def add(self, sites: Iterable[Site]) -> None:
        for site in set(sites) - self._seen:
            self._seen.add(site)
            for name in _flows(site):
                self.of.setdefault(name, []).append(site)


class Origins:
    def __init__(self, trail: Collection[Site], writers: Writers) -> None:
        self._trail, self._writers = trail, writers

    @cached_property
    def _positions(self) -> dict[Site, int]:
        self._writers.add(self._trail)
        return dict(zip(self._trail, count()))

    def of(self, error: Raised) -> tuple[list[str], list[str]]:
        """Return what the failed condition read, and what else decided that it was reached."""
        site = error.site
        assert site is not None
        read = self._traced(directly_read(site), error, guards=False)
        around = [name for each in (site, *error.callers) if each for name in _guards(each)]
        for caller in filter(None, error.callers[-2:]):
            around += _names(_header(caller.node), caller)
        wider = self._traced([*read, *around], error, guards=True)
        return _public(read), _public(name for name in wider if name not in read)

    def briefly(self, error: Raised) -> tuple[list[str], list[str]]:
        """Return the names that `of` does, but only within one function, which is quicker."""
        site = error.site
        assert site is not None
        read, around = _brief(site)
        return _public(self._traced(read, error, guards=False)) if read else [], around

    def _traced(self, names: list[str], error: Raised, *, guards: bool) -> list[str]:
        found, positions, writers = list(dict.fromkeys(names)), self._positions, self._writers.of
        for name in found:  # It grows meanwhile, so the nearest names come first.
            if name not in writers:
                continue
            for site in sorted(positions.keys() & writers[name], key=positions.__getitem__):
                if positions[site] < error.position or site in error.callers:
                    more = [*_flows(site)[name], *(_guards(site) if guards else ())]
                    found += [each for each in dict.fromkeys(more) if each not in found]
            if len(found) > 200:
                break
        return found


@lru_cache(maxsize=4096)
def _brief(site: Site) -> tuple[list[str], list[str]]:
    """Return the names in a condition and its guards. The state of a module gives none."""
    read = directly_read(site)
    of_module = all(name.rpartition(":")[2].isupper() for name in read)
    return [] if of_module else read, _public(_guards(site))


def directly_read(site: Site) -> list[str]:
    return _names(condition(site), site)


def condition(site: Site) -> ast.AST:
    return site.guards[0] if type(site.node) is ast.Raise and site.guards else _header(site.node)


def _header(node: ast.stmt) -> ast.AST:
    return getattr(node, "test", None) or getattr(node, "iter", None) or node


def _public(names: Iterable[str]) -> list[str]:
    return [name for name in names if ":" not in name]


def _guards(site: Site) -> list[str]:
    return [name for test in site.guards for name in _names(test, site)]


@lru_cache(maxsize=4096)
def _names(node: ast.AST, site: Site) -> list[str]:
    """List the names in a node. A variable counts twice: as a local one, and as a parameter."""
    return list(_walk(node, site.function))


def _walk(node: ast.AST, function: str) -> Iterator[str]:
    if type(node) is ast.Name and node.id not in _OWNERS:
        yield from (f"{function}:{node.id}", node.id)
    elif type(node) is ast.Attribute:
        yield node.attr
    elif type(node) is ast.Constant and type(node.value) is str and node.value.isidentifier():
        yield node.value
    for child in ast.iter_child_nodes(node):
        if type(node) is not ast.Compare or type(child) is not ast.Constant or _is_in(node, child):
            yield from _walk(child, function)


def _is_in(comparison: ast.Compare, constant: ast.Constant) -> bool:
    """Whether the constant names a key, as in `"NAME" in os.environ`, and not `x == "name"`."""
    return comparison.left is constant


def _targets(node: ast.AST, site: Site) -> list[str]:
    if isinstance(node, ast.Tuple | ast.List):
        return [name for each in node.elts for name in _targets(each, site)]
    if isinstance(node, ast.Subscript):
        return _names(node.slice, site) if type(node.slice) is ast.Constant else []
    return _names(node, site)[:1]


def _flows(site: Site) -> dict[str, list[str]]:
    """Map each name that the statement sets to the names that its value is made of."""
    if site.flows is None:
        node = site.node
        source = getattr(node, "value", None) or _header(node)
        written = getattr(node, "targets", None) or [getattr(node, "target", node)]
        names = [name for each in written for name in _targets(each, site)]
        site.flows = dict.fromkeys(
            [site.function] if type(node) is ast.Return else names, _names(source, site)
        )
        for keyword in getattr(source, "keywords", ()):
            site.flows.setdefault(keyword.arg or "", _names(keyword.value, site))
    return site.flows
