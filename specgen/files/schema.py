"""Checks a document against one of `schemas/`, and rewords failures in the file's own terms.

The one module that imports a schema validator. A compiled gate answers yes or no; the slower
library that can say why is imported only after a no.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import Diagnostic, Severity
from specgen.core.wording import did_you_mean, listing, nearest, suggestion
from specgen.files.nodes import Document, ListNode, MapNode, Node, Scalar, is_null

_PACKAGE = Path(__file__).parent.parent
_TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


@cache
def load_schema(name: str) -> dict[str, Any]:
    # A wheel carries the schemas inside the package; a checkout keeps them beside it.
    folder = (
        _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"
    )
    schema: dict[str, Any] = json.loads((folder / f"{name}.schema.json").read_bytes())
    return schema


@cache
def _gate(name: str) -> Callable[[Any], bool]:
    import jsonschema_rs

    return jsonschema_rs.validator_for(load_schema(name)).is_valid


def check_shape(document: Document, name: str) -> list[Diagnostic]:
    """Every way in which `document` departs from the schema called `name`."""
    data = document.root.data
    if _gate(name)(data):
        return []
    import jsonschema

    errors = jsonschema.Draft7Validator(load_schema(name)).iter_errors(data)
    found = (diagnostic for error in errors for diagnostic in _reword(error, document.root))
    return list(dict.fromkeys(found))


def _reword(error: Any, root: Node) -> Iterator[Diagnostic]:
    node, subject = root, "the file"
    for step in error.absolute_path:
        if isinstance(node, MapNode):
            node, subject = node.values[step], f"`{step}`"
        elif isinstance(node, ListNode):
            node, subject = node.items[step], "each entry of " + subject.removeprefix("each ")
    if error.validator == "additionalProperties" and isinstance(node, MapNode):
        yield from _unknown_keys(node, error.schema)
    elif error.validator == "required" and isinstance(node, MapNode):
        lacking = listing(f"`{key}`" for key in error.validator_value if key not in node.values)
        yield Diagnostic("invalid-shape", "error", f"{subject} lacks {lacking}", node.span)
    elif node is root and is_null(node):
        yield Diagnostic("invalid-shape", "error", "the file is empty", node.span)
    else:
        message = f"{subject} must be {_expected(error)}, not {_described(node)}"
        yield Diagnostic("invalid-shape", "error", message, node.span, hint=_hint(error, node))


def _unknown_keys(node: MapNode, schema: dict[str, Any]) -> Iterator[Diagnostic]:

    known = schema.get("properties", {})
    patterns = schema.get("patternProperties", {})
    for key, place in node.keys.items():
        if key not in known and not any(re.search(pattern, key) for pattern in patterns):
            # A near miss means that a real key is not in force. Any other key is merely unread.
            meant = nearest(key, (name for name in known if name not in node.values), 0.8)
            severity: Severity = "error" if meant else "warning"
            hint = suggestion(key, [meant] if meant else known)
            yield Diagnostic("unknown-key", severity, f"unknown key `{key}`", place.span, hint=hint)


def _expected(error: Any) -> str:
    """Describe what the schema accepts. Its `title`, if it has one, is that description."""
    schema = error.schema
    if "title" in schema:
        return str(schema["title"])
    if "enum" in schema:
        return "one of " + listing(choice for choice in schema["enum"] if choice is not None)
    if error.validator == "type":
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return " or ".join(_TYPE_NAMES[name] for name in types if name != "null")
    bound = {
        "minimum": "at least {}",
        "maximum": "at most {}",
        "exclusiveMinimum": "above {}",
        "exclusiveMaximum": "below {}",
        "minItems": "a list of at least {}",
        "minLength": "text of at least {} character",
        "pattern": "text matching {}",
    }
    return bound.get(error.validator, "something else").format(error.validator_value)


def _described(node: Node) -> str:
    if isinstance(node, Scalar):
        return "empty" if is_null(node) else repr(node.text[:60])
    kind = "list" if isinstance(node, ListNode) else "mapping"
    return f"a {kind}" if node.data else f"an empty {kind}"


def _hint(error: Any, node: Node) -> str | None:
    if error.validator == "enum" and isinstance(node, Scalar):
        return did_you_mean(node.text, (str(choice) for choice in error.validator_value if choice))
    if isinstance(node, MapNode) and list(node.data.values()) == [None]:
        return f'quote the placeholder: "{{{next(iter(node.values))}}}"'
    if isinstance(node, Scalar) and " " in node.text and node.text.replace(" ", "").isdigit():
        return "put commas between the values of a list"
    return None
