"""The small languages inside Megatron's flag values, expanded without `eval`."""

from __future__ import annotations

import re
from functools import lru_cache

from specgen.core.limits import PATTERN_LAYERS


class PatternError(ValueError):
    """The message says what is wrong with the value."""


@lru_cache(maxsize=256)
def pipeline_stages(layout: str) -> tuple[str, ...]:
    """Expand `E(t|)*2L` to its stages ("Et", "t", "L"): groups first, then single symbols."""
    text = layout.replace(",", "")
    if len(text) > PATTERN_LAYERS:
        raise _too_long()
    for repeat in (r"\(([^()]+)\)\*([0-9]+)", r"(.)\*([0-9]+)"):
        sizes = (len(unit) * int(count[:9]) for unit, count in re.findall(repeat, text))
        if sum(sizes) > PATTERN_LAYERS:
            raise _too_long()
        text = re.sub(repeat, lambda match: match[1] * int(match[2][:9]), text)
    if stray := re.search(r"[^EtmL|]", text):
        nested = " (a group needs a count, and groups do not nest)" if stray[0] in "()" else ""
        raise PatternError(f"{stray[0]!r} is not one of E, t, m, L and |{nested}")
    return tuple(text.split("|"))


def layer_list(text: str) -> int | list[int]:
    """Parse a whole number, or a list written like `([0]*3+[1]*11)`."""
    if "[" not in text:
        try:
            return int(text)
        except ValueError:
            raise PatternError("it is neither a whole number nor a list") from None
    if stray := re.search(r"[^,0-9\[\]()+*]", text):
        raise PatternError(f"{stray[0]!r} is not allowed in a list")
    if len(text) > PATTERN_LAYERS:
        raise _too_long()
    import ast

    def value(node: ast.expr) -> int | list[int]:
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        if isinstance(node, ast.List):
            items = [value(item) for item in node.elts]
            if all(isinstance(item, int) for item in items):
                return [item for item in items if isinstance(item, int)]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
            return _combine(value(node.left), value(node.right), add=isinstance(node.op, ast.Add))
        raise PatternError("it is not a list expression")

    try:
        return value(ast.parse(text, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise PatternError("it is not a list expression") from None


def _combine(left: int | list[int], right: int | list[int], *, add: bool) -> int | list[int]:
    sizes = [len(side) if isinstance(side, list) else side for side in (left, right)]
    if (sum(sizes) if add else max(sizes[0] * sizes[1], *sizes)) > PATTERN_LAYERS:
        raise _too_long()
    if isinstance(left, int):
        if isinstance(right, int):
            return left + right if add else left * right
        left, right = right, left
    if add and isinstance(right, list):
        return left + right
    if not add and isinstance(right, int):
        return left * right
    raise PatternError("it is not a list expression")


def _too_long() -> PatternError:
    return PatternError(f"it expands past the limit of {PATTERN_LAYERS:,} layers")
