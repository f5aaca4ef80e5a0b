"""How layers are dealt to pipeline stages."""

from __future__ import annotations

from specgen.core.sizes import UnknownSize
from specgen.core.wording import plural
from specgen.frameworks.megatron.arguments import (
    ACCOUNTING,
    CHUNKS,
    FIRST,
    LAST,
    LAYERS_PER_CHUNK,
    LAYOUT,
    PP,
    AlreadyReported,
)
from specgen.frameworks.megatron.patterns import PatternError, pipeline_stages
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.sizes import Sizes

_ACCOUNTING = " or ".join(ACCOUNTING)

CONFLICT = (
    Family(
        "pipeline-option-conflict",
        "Two ways of splitting the pipeline are given together.",
        fails=f"{PP} 4 {LAYERS_PER_CHUNK} 2 {CHUNKS} 2",
        passes=f"{PP} 4 {CHUNKS} 2",
        layout=True,
    )
    .excludes(LAYERS_PER_CHUNK, CHUNKS, since=11)
    .excludes(
        LAYOUT, f"{LAYERS_PER_CHUNK} or {CHUNKS} or {FIRST} or {LAST} or {_ACCOUNTING}", since=13
    )
    .excludes(FIRST, f"{LAYERS_PER_CHUNK} or {_ACCOUNTING}", since=11)
    .excludes(LAST, f"{LAYERS_PER_CHUNK} or {_ACCOUNTING}", since=11)
    .later()
    .excludes(LAYERS_PER_CHUNK, f"{FIRST} or {LAST}", until=10)
)

SYNTAX = Family(
    "layout-syntax",
    "The pipeline layout string cannot be read.",
    fails=f"{PP} 2 {LAYOUT} 't*8|t*8L'",
    passes=f"{PP} 2 {LAYOUT} 'Et*8|t*8L'",
    layout=True,
)


@SYNTAX.check(since=13, given=LAYOUT)
def _syntax(m: Sizes) -> Problems:
    """After `(...)*n` and `x*n` are expanded only E, t, m, L and | remain. There is one E, first,
    and one L, last. Groups do not nest."""
    if m[LAYOUT] is None:
        return
    try:
        symbols = "".join(pipeline_stages(m[LAYOUT]))
    except PatternError as error:
        yield problem(f"the pipeline layout cannot be read: {error}", LAYOUT)
        return
    if not symbols.startswith("E") or symbols.count("E") != 1:
        yield problem("the pipeline layout needs exactly one E (embedding), at its start", LAYOUT)
    elif not symbols.endswith("L") or symbols.count("L") != 1:
        yield problem("the pipeline layout needs exactly one L (loss), at its end", LAYOUT)


STAGE_COUNT = Family(
    "layout-stage-count",
    "The layout's stages do not divide among the pipeline ranks.",
    fails=f"{PP} 2 {LAYOUT} 'Et*6|t*5|t*5L'",
    passes=f"{PP} 2 {LAYOUT} 'Et*4|t*4|t*4|t*4L'",
    layout=True,
)


@STAGE_COUNT.check(since=13, given=LAYOUT)
def _stage_count(m: Sizes) -> Problems:
    """PP divides the number of stages."""
    if m.layout and len(m.layout) % m.pp:
        yield problem(
            f"{m.pp} does not divide the layout's {plural(len(m.layout), 'stage')}", LAYOUT, m.pp
        )


LAYER_COUNT = Family(
    "layout-layer-count",
    "The layout does not hold all the layers.",
    fails=f"{PP} 2 {LAYOUT} 'Et*8|t*7L'",
    passes=f"{PP} 2 {LAYOUT} 'Et*9|t*7L'",
    layout=True,
)


@LAYER_COUNT.check(since=13, given=LAYOUT)
def _layer_count(m: Sizes) -> Problems:
    """The layout has one t for each layer."""
    if m.layout and (count := "".join(m.layout).count("t")) != m.layers:
        yield problem(
            f"the layout holds {count} of t, but the model has {m.layers}", LAYOUT, m.layers
        )


_MTP = "--mtp-num-layers"
LAYOUT_MTP = Family(
    "layout-mtp",
    "The layout misplaces the multi-token prediction layers.",
    fails=f"{PP} 2 {LAYOUT} 'Et*8|t*8mL'",
    passes=f"{PP} 2 {LAYOUT} 'Et*8|t*8mL' {_MTP} 1 --position-embedding-type rope",
    layout=True,
)


@LAYOUT_MTP.check(since=13, given=LAYOUT)
def _layout_mtp(m: Sizes) -> Problems:
    """There is one m for each of `--mtp-num-layers` (none in 0.13), after every t, all in the
    last virtual stage of one rank. In 0.15 that is the last rank."""
    stages = m.layout or ()
    symbols = "".join(stages)
    wanted = (m[_MTP] or 0) if m.release > 13 else 0
    holders = [index for index, stage in enumerate(stages) if "m" in stage]
    if stages and symbols.count("m") != wanted:
        yield problem(
            f"the layout holds {symbols.count('m')} of m, but {wanted} must be there", LAYOUT, _MTP
        )
    elif holders and "t" in symbols[symbols.index("m") :]:
        yield problem("the layout has a t after an m", LAYOUT)
    elif len(holders) > 1:
        yield problem("the layout spreads m over several stages", LAYOUT)
    elif holders and holders[0] < len(stages) - (1 if m.release == 15 else m.pp):
        where = "the last stage" if m.release == 15 else "the last virtual stage of its rank"
        yield problem(f"m must be in {where}", LAYOUT, m.pp)


def _split_evenly(m: Sizes) -> bool:
    """Whether Megatron deals the layers out itself."""
    if m.args.given(LAYOUT) or m.uneven:
        return False
    return not ("--num-layers" not in m.args.settings and m.encoder) and m.hybrid_segments is None


LAYERS_PP = Family(
    "layers-pp",
    "The layers do not divide among the pipeline stages.",
    fails=f"--num-layers 30 {PP} 4",
    passes=f"--num-layers 30 {PP} 4 {FIRST} 7 {LAST} 7",
    layout=True,
)


@LAYERS_PP.check()
def _layers_pp(m: Sizes) -> Problems:
    """PP divides the layers, unless stage sizes or a layout are given. Without virtual stages 0.9
    accepts a remainder and silently drops those layers, which is a warning."""
    if m.pp == 1 or not _split_evenly(m) or not (left := m.split_layers % m.stages):
        return
    layers, stages = m.split_layers, m.stages
    if m.release == 9 and not m.interleaved:
        message = f"{stages} does not divide {layers}: 0.9 silently trains only {layers - left}"
        yield problem(message, stages, layers, severity="warning")
    elif m.release == 10 and m["--num-layers"] is None:
        raise UnknownSize("0.10 leaves the split of encoder layers to the entry script")
    else:
        yield problem(f"{stages} does not divide {layers}", stages, layers, late=m.release <= 10)


LAYERS_VPP = Family(
    "layers-vpp",
    "A stage's layers do not divide into virtual stages.",
    fails=f"{PP} 4 {LAYERS_PER_CHUNK} 3",
    passes=f"{PP} 4 {LAYERS_PER_CHUNK} 2",
    layout=True,
)


@LAYERS_VPP.check()
def _layers_vpp(m: Sizes) -> Problems:
    """The size of a virtual stage, or their number, divides the layers of a pipeline rank."""
    divisor = m.optional(LAYERS_PER_CHUNK) or m.optional(CHUNKS)
    if divisor is None or m.args.given(LAYOUT) or m.uneven or m.hybrid_segments:
        return
    layers, stages = m.chunked_layers, m.stages
    if layers % stages and layers is m.split_layers and _split_evenly(m):
        raise AlreadyReported
    if layers % (stages * divisor):
        share = f"{layers} / {stages} = {layers / stages:g} per rank"
        yield problem(
            f"{divisor} does not divide {share}",
            divisor,
            stages,
            layers,
            late=CHUNKS in divisor.flags,
        )


VPP_NEEDS_PP = Family(
    "vpp-needs-pp",
    "Virtual pipeline stages need pipeline parallelism.",
    fails=f"{CHUNKS} 2",
    passes=f"{CHUNKS} 2 {PP} 2",
    layout=True,
)


@VPP_NEEDS_PP.check()
def _vpp_needs_pp(m: Sizes) -> Problems:
    """Interleaving needs PP > 1, and PP > 2 with `--no-overlap-p2p-communication`. From 0.14 one
    virtual stage per rank counts as no interleaving."""
    if m.pp > 2 or not m.interleaved:
        return
    asked, switch = (LAYERS_PER_CHUNK, CHUNKS, LAYOUT), "--no-overlap-p2p-communication"
    if m[switch]:
        yield problem(
            f"virtual stages with {switch} need PP above 2, not {m.pp}", switch, m.pp, *asked
        )
    elif m.pp == 1:
        yield problem(f"virtual stages need PP above 1, not {m.pp}", *asked, m.pp)


UNEVEN = Family(
    "uneven-stages",
    "The first and last stage sizes leave layers that do not divide.",
    fails=f"{PP} 4 {FIRST} 3 {LAST} 2",
    passes=f"{PP} 4 {FIRST} 3 {LAST} 3",
    layout=True,
)


@UNEVEN.check()
def _uneven(m: Sizes) -> Problems:
    """The other stages divide the other layers. From 0.11 both sizes are positive, and virtual
    stages divide every rank's layers. With no other stage, 0.11 and 0.12 crash; 0.16 and later
    refuse layers left over, which other releases silently drop (a warning)."""
    if not (ends := m.uneven) or m.args.given(LAYOUT):
        return
    rest, others = m.layers - sum(ends), m.pp - len(ends)
    stated, causes = " and ".join(map(format, ends)), (*ends, m.pp, m.layers)
    leave = f"with {stated}, {rest} of {m.layers} are left"
    if m.release >= 11 and min(ends) <= 0:
        yield problem(f"{min(ends)} must be at least 1", min(ends))
    elif others == 0 and m.release in (11, 12):
        yield problem(
            f"{m.pp} has no stage besides {stated}, and {m.release_name} divides by zero", *causes
        )
    elif others == 0 and rest:
        lost = m.release < 16
        end = ", and are silently dropped" if lost and rest > 0 else ""
        yield problem(
            f"{leave} with no stage to hold them{end}",
            *causes,
            severity="warning" if lost else None,
        )
    elif others and (rest % others or (rest == 0 and m.release >= 16)):
        yield problem(
            f"{leave}, which do not divide among {plural(others, 'other stage')}",
            *causes,
            late=m.release <= 10,
        )
    elif rest < 0 or others < 0:
        yield problem(f"{stated} do not fit {m.layers} on {m.pp}", *causes, severity="warning")
    elif m.release >= 11 and (chunks := m.optional(CHUNKS)):
        shares = [*map(int, ends), *([rest // others] if others else [])]
        if odd := [share for share in shares if share % chunks]:
            yield problem(
                f"{chunks} does not divide a stage of {plural(odd[0], 'layer')}", chunks, *causes
            )
