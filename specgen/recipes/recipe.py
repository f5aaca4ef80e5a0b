"""One recipe file to its jobs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, InvalidInput, Span, SpecgenError
from specgen.files.nodes import Document, ListNode, MapNode, Node, Scalar, elements
from specgen.project.settings import Scopes
from specgen.recipes.ids import IDENTITY, Naming, id_from_template, job_id, variant_keys
from specgen.recipes.job import Job
from specgen.recipes.matrix import Point, WrongShape, expand_matrix
from specgen.recipes.placeholders import PlaceholderError, faults, fill, filled_characters

if TYPE_CHECKING:
    from specgen.recipes.record import Cover, ReadRecord

SCRIPTS = ("script", "script_setup")
BUILT_IN = {"assets_dir": "$OUTPUT_PATH", "artifacts_dir": "$OUTPUT_PATH", "model_args": ""}
_COUNTS = {"nodes": 1, "gpus": 0, "ranks_per_node": 1, "time_limit": 1, "n_repeat": 1}
_TEXTS = ("name", "build", "entrypoint", "model_config", "golden", "results")
_SINGLE = frozenset((*_TEXTS, *IDENTITY))
_TOP_KEYS = {"type", "format_version", "maintainers", "loggers", "launchers", "spec", "products"}
_CADENCE_BY_SCOPE = {"nightly": ["nightly"], "weekly": ["weekly"]}
_DEFAULT_CADENCE = ["pr", "nightly", "mergegroup"]


class Build(NamedTuple):
    """An image that jobs need. A job names it in `build`."""

    name: str
    recipe: str
    image: str | None


class Recipe(NamedTuple):
    document: Document
    jobs: list[Job]
    build: Build | None = None
    faults: tuple[tuple[int, Diagnostic], ...] = ()
    """Placeholders that cannot be filled, each with the index of its job."""
    unused_excludes: tuple[MapNode, ...] = ()
    size: int = 0
    """The values that its jobs hold."""
    cover: Cover | None = None
    """If its record is stale, some or all of the jobs that `cover` chooses are missing."""


def expand_recipe(
    document: Document,
    scopes: Scopes,
    overrides: Mapping[str, str],
    read: ReadRecord = lambda path: None,
) -> Recipe:
    """Expand a recipe into its jobs. Raises SpecgenError if it has the wrong shape."""
    try:
        return _expand(document, scopes, overrides, read)
    except WrongShape:
        _refuse_if_invalid(document)
        raise


def default_cadence(scope: str) -> list[str]:
    return _CADENCE_BY_SCOPE.get(scope, _DEFAULT_CADENCE)


def is_build_name(path: str) -> bool:
    return path.rpartition("/")[2].startswith("_build")


def _refuse_if_invalid(document: Document) -> None:
    from specgen.files.schema import check_shape

    if errors := [found for found in check_shape(document, "recipe") if found.severity == "error"]:
        raise InvalidInput(errors)


def _expand(
    document: Document, scopes: Scopes, overrides: Mapping[str, str], read: ReadRecord
) -> Recipe:
    root = document.root
    if not isinstance(root, MapNode) or not isinstance(root.get("spec"), MapNode):
        raise WrongShape(root)
    if not _TOP_KEYS.issuperset(root.values):
        _refuse_if_invalid(document)
    spec = root.mapping("spec")
    if root.text("type") == "build" or is_build_name(document.path):
        image = spec.mapping("source").text("image")
        return Recipe(document, [], Build(spec.text("name") or "", document.path, image))
    cover = None
    if root.get("cover"):
        from specgen.recipes.record import Cover

        cover = Cover(document.path, root, read)
    matrix = expand_matrix(root, cover.rows if cover else None)
    maker = JobMaker(document, scopes, overrides)
    jobs = [maker.make(index, point) for index, point in enumerate(matrix.points)]
    unused = tuple(r for r in matrix.unused_excludes if not (cover and r in cover.used_excludes))
    if not maker.faults:
        refuse_shared_ids(jobs, document)
    return Recipe(document, jobs, None, tuple(maker.faults), unused, maker.size, cover)


def refuse_shared_ids(jobs: list[Job], document: Document) -> None:
    """Refuse a `job_id` that gives two jobs one id. Numbering them would move their goldens."""
    if (template := _id_template(document)) is None:
        return
    seen: dict[str, Job] = {}
    for job in jobs:
        if (first := seen.setdefault(job.id.lower(), job)) is not job:
            keys = [key for key in (*IDENTITY, *job.variant) if job.text(key) != first.text(key)]
            hint = f"add {{{keys[0]}}} to the template" if keys else None
            message = f"`job_id` gives two jobs the id {job.id}"
            raise SpecgenError(message, template.span, hint=hint, rule="duplicate-job")


def _id_template(document: Document) -> Scalar | None:
    node = document.root.get("job_id") if isinstance(document.root, MapNode) else None
    return node if isinstance(node, Scalar) else None


class JobMaker:
    """Holds what the jobs of one recipe share."""

    def __init__(self, document: Document, scopes: Scopes, overrides: Mapping[str, str]) -> None:
        assert isinstance(document.root, MapNode)
        spec = document.root.mapping("spec")
        self.document, self.spec, self.scopes = document, spec, scopes
        self.id_template = _id_template(document)
        self.overrides: dict[str, Node] = {
            key: Scalar(text, True, "--set") for key, text in overrides.items()
        }
        self.faults: list[tuple[int, Diagnostic]] = []
        self.index = self.size = 0
        self._characters = 0
        self._defaults = {
            key: _value(key, node) for key, node in spec.values.items() if key not in SCRIPTS
        }
        self._disabled: dict[str, bool] = {}
        self._located: dict[tuple[Scalar, int, str], Diagnostic] = {}
        self._script_faults: dict[tuple[object, ...], list[PlaceholderError]] = {}

    def make(self, index: int, point: Point) -> Job:
        self.index = index
        written = self.spec.values | point.values
        sources = written | self.overrides
        spec = self._defaults.copy()
        for key, node in (point.values | self.overrides).items():
            if key not in SCRIPTS:
                spec[key] = _value(key, node)
        spec["n_repeat"] = spec.get("n_repeat") or 1
        scope = str(spec.get("scope"))
        if spec.get("cadence") is None:
            spec["cadence"] = default_cadence(scope)
        if scope not in self._disabled:
            self._disabled[scope] = self.scopes.is_disabled(scope)
        args = self.fill_in(spec, sources, point)
        self.size += len(spec) + len(args)
        variant = variant_keys(point.values)
        named = point.values.get("test_case")
        naming = self._naming(point) if args or point.row.covered else None
        return Job(
            id=self._id(written, variant, point, spec["name"]),
            name=spec["name"],
            recipe=self.document.path,
            span=named.span if named else point.row.span,
            spec=spec,
            sources=sources,
            args=args,
            variant=variant,
            disabled=self._disabled[scope],
            naming=naming,
        )

    def _naming(self, point: Point) -> Naming:
        template = self.id_template.text if self.id_template else None
        return Naming(point.row.covered, template, _unnamed(point) if point.row.unnamed else [])

    def _id(
        self, written: Mapping[str, Node], variant: tuple[str, ...], point: Point, name: str
    ) -> str:
        if self.id_template:
            try:
                return id_from_template(self.id_template.text, written, name)
            except PlaceholderError as fault:
                if fault.rule == "unknown-placeholder":
                    fault.hint = "use keys that every job has, or {name}, which each row can set"
                self.report(self.id_template, [fault])
        unnamed: list[object] = [] if variant else [layer.data for layer in point.args]
        if point.row.covered:
            unnamed += _unnamed(point)
        return job_id(written, variant, unnamed, name)

    def fill_in(
        self, spec: dict[str, Any], sources: dict[str, Node], point: Point
    ) -> dict[str, Node]:
        """Format the templates in `spec`, `name` first, and return the argument overrides."""
        values = BUILT_IN | spec
        if spec.get("name") is None:
            stem = self.document.path.rpartition("/")[2].rpartition(".")[0]
            values["name"] = spec["name"] = str(spec.get("test_case") or stem)
            sources.pop("name", None)
        for key in _TEXTS:
            if spec.get(key) is not None and isinstance(node := sources.get(key), Scalar):
                values[key] = spec[key] = self.filled(node, values)
        if isinstance(mounts := sources.get("artifacts"), MapNode):
            spec["artifacts"] = {
                self.filled(mounts.keys[key], values): self.filled(node, values)
                for key, node in mounts.values.items()
                if isinstance(node, Scalar)
            }
        for key in SCRIPTS:
            if (node := sources.get(key)) is not None:
                self.check_script(node, values)
        layers = (self.spec.mapping("args"), *point.args) if "args" in sources else ()
        args = {f: self.argument(n, values) for layer in layers for f, n in layer.values.items()}
        if layers:
            spec["args"] = {flag: node.data for flag, node in args.items()}
        return args

    def argument(self, node: Node, values: Mapping[str, Any]) -> Node:
        if isinstance(node, MapNode):
            raise WrongShape(node)
        if isinstance(node, ListNode):
            filled = ListNode(*node.span)
            filled.items = [self.argument(item, values) for item in node.items]
            return filled
        assert isinstance(node, Scalar)
        whole = re.fullmatch(r"\{(\w+)\}", node.text)
        if whole and whole[1] in values and isinstance(values[whole[1]], bool | None):
            # A switch as an axis: true passes the bare flag, false and null leave it out.
            return Scalar("true" if values[whole[1]] else "null", True, *node.span)
        return Scalar(self.filled(node, values), node.plain or bool(whole), *node.span)

    def filled(self, template: Scalar, values: Mapping[str, Any]) -> str:
        try:
            text = fill(template.text, values)
        except PlaceholderError as first:
            self.report(template, faults(template.text, values) or [first])
            return template.text
        self.count(template, len(text))
        self.size += len(text) // limits.VALUE_CHARACTERS
        return text

    def count(self, template: Scalar, characters: int) -> None:
        self._characters += characters
        if self._characters > limits.CHARACTERS_PER_RECIPE:
            most = f"{limits.CHARACTERS_PER_RECIPE:,} characters"
            message = f"the texts of the recipe's jobs grow past the limit of {most}"
            raise SpecgenError(message, template.span, rule="over-limit")

    def check_script(self, template: Node, values: Mapping[str, Any]) -> None:
        """Check a script's placeholders, once for each set of names. It is filled later, on use."""
        if not isinstance(template, Scalar):
            raise WrongShape(template)
        key = (template, *values)
        if (found := self._script_faults.get(key)) is None:
            found = self._script_faults[key] = faults(template.text, values)
        if found:
            self.report(template, found)
        else:
            self.count(template, filled_characters(template.text, values))

    def report(self, template: Scalar, found: list[PlaceholderError]) -> None:
        for fault in found:
            key = (template, fault.offset, fault.message)
            if key not in self._located:
                own = template.span.path == self.document.path  # A --set value is in no file.
                self._located[key] = fault.diagnostic(template, self.document.text * own)
            self.faults.append((self.index, self._located[key]))


def _unnamed(point: Point) -> list[object]:
    choices = dict(zip(point.row.axes, point.choices, strict=True))
    return [{key: node.data for key, node in choices[n].items()} for n in sorted(point.row.unnamed)]


def _value(key: str, node: Node) -> Any:
    data = node.data
    if data is None:
        return None
    if key in _COUNTS:
        return _count(key, node)
    if key == "cadence":
        return [item.text for item in elements(node) if isinstance(item, Scalar)]
    if key in _SINGLE and not isinstance(node, Scalar):
        raise WrongShape(node)
    return data


def _count(key: str, node: Node) -> int:
    text = node.text.strip().replace("_", "") if isinstance(node, Scalar) else ""
    whole = text.isascii() and text.isdigit() and len(text) <= 10
    if whole and _COUNTS[key] <= int(text) <= limits.COUNT:
        return int(text)
    if node.span == Span("--set"):
        raise SpecgenError(
            f"--set {key} takes a whole number from {_COUNTS[key]} to {limits.COUNT:,}"
        )
    raise WrongShape(node)
