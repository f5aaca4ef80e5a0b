"""One point of a recipe's matrix."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span
from specgen.files.nodes import Node, Scalar, is_on
from specgen.recipes.ids import Naming

DEFAULT_TIME_LIMIT = 1800


class Job(NamedTuple):
    id: str
    name: str
    recipe: str
    span: Span
    """Where the matrix names this job: its `test_case` element, or else its row."""
    spec: Mapping[str, Any]
    """The merged values, less the scripts, with `name`, `build`, `artifacts`, `args` filled in."""
    sources: Mapping[str, Node]
    """Where each value was written, the script templates included."""
    args: Mapping[str, Node]
    """The recipe's overrides of the model config's arguments. A null removes one."""
    variant: tuple[str, ...]
    """The keys beyond test case, environment and so on that tell it from its siblings."""
    disabled: bool
    naming: Naming | None = None
    """Set for a job that has `args`, or that `cover` chose."""

    def text(self, key: str) -> str | None:
        value = self.spec.get(key)
        return None if value is None else str(value)

    def origin(self, key: str) -> Span:
        node = self.sources.get(key)
        return self.span if node is None else node.span

    def template(self, key: str) -> Scalar | None:
        """The unformatted text of `key`, such as "script"."""
        node = self.sources.get(key)
        return node if isinstance(node, Scalar) and node.data is not None else None

    @property
    def covered(self) -> bool:
        """Whether `cover` chose it."""
        return bool(self.naming and self.naming.covered)

    def own_path(self, path: str) -> str:
        """`path` with the name of the job's combination before its suffix."""
        assert self.naming
        stem, suffix = posixpath.splitext(path)
        return f"{stem}.{self.naming.combination(self.sources, self.variant, self.args)}{suffix}"

    @property
    def model(self) -> str | None:
        return self.text("model")

    @property
    def test_case(self) -> str | None:
        return self.text("test_case")

    @property
    def environment(self) -> str | None:
        return self.text("environment")

    @property
    def scope(self) -> str | None:
        return self.text("scope")

    @property
    def platform(self) -> str | None:
        return self.text("platforms")

    @property
    def nodes(self) -> int:
        return int(self.spec.get("nodes") or 1)

    @property
    def time_limit(self) -> int:
        """Seconds."""
        return int(self.spec.get("time_limit") or DEFAULT_TIME_LIMIT)

    @property
    def allow_failure(self) -> bool:
        return is_on(self.spec.get("allow_failure"))
