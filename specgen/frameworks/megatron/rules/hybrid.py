"""Hybrid models: their layer pattern and their Mamba layers."""

from __future__ import annotations

from specgen.core.sizes import Size, derived
from specgen.core.wording import listing
from specgen.frameworks.megatron.arguments import (
    ACCOUNTING,
    CHUNKS,
    CP,
    FIRST,
    LAST,
    LAYERS_PER_CHUNK,
    LAYOUT,
    PP,
    TP,
)
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import ignores_pattern
from specgen.frameworks.megatron.sizes import Sizes

_NEW, _OLD = "--hybrid-layer-pattern", "--hybrid-override-pattern"
_SYMBOLS_SINCE = {"M": 9, "*": 9, "-": 9, "E": 16, "G": 17, "D": 18, "+": 19}
_SPLITTERS = " or ".join((LAYERS_PER_CHUNK, CHUNKS, LAYOUT, *ACCOUNTING))

PATTERN = (
    Family(
        "hybrid-pattern",
        "The hybrid layer pattern does not fit the model or the pipeline.",
        fails=f"{PP} 2 {_NEW} 'M*-|M*-|M*-'",
        passes=f"{PP} 2 {_NEW} 'M*-M*|-M*-'",
        layout=True,
    )
    .excludes(_NEW, f"{_OLD} or {_SPLITTERS}", since=17)
    .excludes(_OLD, _SPLITTERS, since=17)
)


def _unknown_symbols(m: Sizes, symbols: str) -> list[str]:
    return sorted({s for s in symbols if _SYMBOLS_SINCE.get(s, m.release + 1) > m.release})


@PATTERN.check(until=16, given=_OLD)
def _override(m: Sizes) -> Problems:
    """The pattern has one known symbol for each layer."""
    if (pattern := m[_OLD]) is None or ignores_pattern(m):
        return
    if unknown := _unknown_symbols(m, pattern):
        yield problem(
            f"{m.release_name} knows no layer type {listing(map(repr, unknown))}", _OLD, late=True
        )
    elif len(pattern) != m.layers:
        yield problem(
            f"the pattern has {len(pattern)} symbols for {m.layers}", _OLD, m.layers, late=True
        )


@PATTERN.check(since=17)
def _pattern(m: Sizes) -> Problems:
    """The pattern sets the depth. Its symbols are known, `*` excludes `D` and `+`, and the parts
    after `/` are equal. With stage bars PP divides the segments and no stage size is given;
    without, PP divides the layers."""
    if not m.args.settings.keys() & {_NEW, _OLD} or not (flag := m.hybrid_flag):
        return
    main, *predictors = m[flag].split("/")
    segments = main.split("|")
    if unknown := _unknown_symbols(m, "".join([*segments, *predictors])):
        yield problem(f"{m.release_name} knows no layer type {listing(map(repr, unknown))}", flag)
    elif any("*" in part and ("D" in part or "+" in part) for part in (main, *predictors)):
        yield problem("the pattern mixes * with D or +", flag)
    elif len(set(predictors)) > 1:
        yield problem("the parts of the pattern after / must be equal", flag)
    elif len(segments) > 1 and m.uneven:
        yield problem(
            "a pattern with stage bars excludes first and last stage sizes", flag, FIRST, LAST
        )
    elif len(segments) > 1 and len(segments) % m.pp:
        yield problem(f"{m.pp} does not divide the pattern's {len(segments)} segments", flag, m.pp)
    elif len(segments) == 1 and not m.uneven and m.layers % m.pp:
        yield problem(
            f"{m.pp} does not divide {m.layers}",
            m.pp,
            m.layers,
            hint=None if ignores_pattern(m) else "or mark the stages with |",
            late=True,
        )


@PATTERN.later().check(given="--spec")
def _stack_in_gpt(m: Sizes) -> Problems:
    """pretrain_gpt.py cannot build the spec of a hybrid stack."""
    if m.entry_name == "pretrain_gpt.py" and not m["--use-legacy-models"]:
        module, name = ("", "", *(m["--spec"] or ()))[-2:]
        if module.startswith("megatron.") and name in ("mamba_stack_spec", "hybrid_stack_spec"):
            script = "pretrain_hybrid.py" if m.release >= 18 else "pretrain_mamba.py"
            yield problem(f"pretrain_gpt.py cannot build {name}", "--spec", hint=f"run {script}")


def _mamba(m: Sizes) -> tuple[Size, Size] | None:
    """The groups and heads of the Mamba layers, if the model has any."""
    if m.hybrid_flag:
        if ignores_pattern(m) or "M" not in m[m.hybrid_flag]:
            return None
    elif "mamba" not in " ".join([m.entry_name, *(m["--spec"] or ())]):
        return None
    if "gdp" in " ".join(m["--spec"] or ()):
        return None  # That spec puts another mixer in the place of M.
    groups = m.optional("--mamba-num-groups", "{} Mamba groups") or derived(
        8, "{} Mamba groups", "the fixed number"
    )
    if heads := m.optional("--mamba-num-heads", "{} Mamba heads"):
        return groups, heads
    width = m["--mamba-head-dim"] or 64
    return groups, derived(
        2 * m.hidden // width, "{} Mamba heads", f"2 x {m.hidden} / {width}", m.hidden
    )


MAMBA_TP = Family(
    "mamba-tp",
    "The Mamba groups or heads do not divide among the tensor-parallel ranks.",
    fails=f"{_NEW} 'M*M-' --mamba-num-groups 2 {TP} 4",
    passes=f"{_NEW} 'M*M-' --mamba-num-groups 4 {TP} 4",
    late=True,
    layout=True,
)


@MAMBA_TP.check()
def _mamba_tp(m: Sizes) -> Problems:
    """TP divides the groups and the heads, and from 0.13 the groups divide the heads."""
    if (sizes := _mamba(m)) is None:
        return
    groups, heads = sizes
    if odd := next((size for size in sizes if size % m.tp), None):
        yield problem(f"{m.tp} does not divide {odd}", m.tp, odd)
    elif m.release >= 13 and heads % groups:
        yield problem(f"{groups} do not divide {heads}", groups, heads)


MAMBA_CP = Family(
    "mamba-cp",
    "The Mamba groups or heads do not divide among the context-parallel ranks.",
    fails=f"{_NEW} 'M*M-' --mamba-num-heads 4 --mamba-num-groups 4 {CP} 8",
    passes=f"{_NEW} 'M*M-' --mamba-num-heads 8 --mamba-num-groups 4 {CP} 8",
    late=True,
    layout=True,
)


@MAMBA_CP.check(since=13)
def _mamba_cp(m: Sizes) -> Problems:
    """CP divides a rank's heads, and CP and a rank's groups divide one another."""
    if m.cp == 1 or (sizes := _mamba(m)) is None or any(size % m.tp for size in sizes):
        return
    groups, heads = sizes
    if heads // m.tp % m.cp:
        yield problem(f"{m.cp} does not divide {heads} / {m.tp}", m.cp, heads, m.tp)
    elif groups // m.tp % m.cp and m.cp % (groups // m.tp):
        yield problem(
            f"neither of {m.cp} and {groups} / {m.tp} divides the other", m.cp, groups, m.tp
        )
