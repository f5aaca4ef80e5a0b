"""A role's memory, as `specgen layout` shows it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from specgen.core.sizes import UnknownSize
from specgen.core.wording import printable
from specgen.frameworks.cards import Card, Fit, gib
from specgen.frameworks.framework import Context, Role
from specgen.frameworks.megatron.arguments import Arguments
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.memory.estimate import Estimate, estimate
from specgen.frameworks.memory.stages import Stage, model_parameters
from specgen.output.terminal import Paint, table

_BAR_WIDTH = 24
_LETTERS = "wgoab"  # the parts' initials
_COLOURS = {Fit.UNDER: "green", Fit.TIGHT: "yellow", Fit.OVER: "red", Fit.CANNOT: "red"}
_VERDICTS = {Fit.UNDER: "", Fit.TIGHT: "tight", Fit.OVER: "over", Fit.CANNOT: "cannot fit"}


class Memory(NamedTuple):
    estimate: Estimate | None
    card: Card | None
    unknown: str = ""
    """Why there is no estimate."""

    def fit(self, stage: Stage | None = None) -> Fit | None:
        """Compare one stage, or the fullest, with the card."""
        if not self.estimate or not self.card:
            return None
        of = stage or self.estimate
        return self.card.fit(0 if self.estimate.savings else of.state, of.peak)

    def share(self, stage: Stage | None = None) -> str:
        """Return the share of the card, such as "91% tight"."""
        if not self.estimate or not self.card or (fit := self.fit(stage)) is None:
            return ""
        percent = 100 * (stage or self.estimate).peak // self.card.size
        return f"{percent:3}% {_VERDICTS[fit]}".rstrip()

    def summary(self) -> dict[str, str]:
        """Return the columns of a table with one row for each layout."""
        cells = {"peak GiB": self.estimate and gib(self.estimate.peak), "card": self.share()}
        return {name: text for name, text in cells.items() if text}


def memory_of(role: Role, card: Card | None, context: Context) -> Memory | None:
    if role.megatron is None:
        return None
    try:
        args = Arguments(role.megatron, chosen_release(context).release)
        return Memory(estimate(args, context.caller.vocab), card)
    except UnknownSize as why:
        return Memory(None, card, str(why))


def memory_record(memory: Memory | None) -> dict[str, Any] | None:
    if memory is None or (found := memory.estimate) is None:
        return None
    fit = memory.fit()
    return {
        "parameters": model_parameters(found.work),
        "stages": [
            {"parameters": each.parameters, "state": each.state, "peak": each.peak, **each.parts}
            for each in found.stages
        ],
        "card": memory.card and memory.card.size,
        "fit": None if fit is None else fit.name.lower(),
        "judged": not found.savings,
        "assumed": list(found.assumed),
        "left_out": list(found.left_out),
    }


def memory_lines(memory: Memory, role: str, paint: Paint) -> list[str]:
    """Return the table of stages, with its heading and its assumptions."""
    heading, *notes = (printable(line) for line in memory_notes(memory, role))
    if (found := memory.estimate) is None:
        return [heading]
    return ["", heading, *_table(memory, found, paint), *(f"  {note}" for note in notes)]


def memory_notes(memory: Memory, role: str) -> Iterator[str]:
    if (found := memory.estimate) is None:
        yield f"{role} memory is not estimated: {memory.unknown}"
        return
    card = memory.card
    against = f"{gib(card.size)} GiB, from {card.origin}" if card else "unknown (give --gpu-memory)"
    yield f"{role} memory: {_short(model_parameters(found.work))} parameters; the card is {against}"
    yield from (f"assumed: {each}" for each in found.assumed)
    yield from (f"left out: {each}" for each in found.left_out)
    if card and found.savings:
        yield "the real need may be lower, so the memory rules are not checked"


def _short(count: int) -> str:
    return f"{count / 1e9:,.2f}B" if count >= 1e9 else f"{count / 1e6:.1f}M"


def _table(memory: Memory, found: Estimate, paint: Paint) -> list[str]:
    """Return one row for each run of equal stages, in GiB."""
    scale = max(found.peak, memory.card.size if memory.card else 1)
    header = ["STAGE", "PARAMETERS", *map(str.upper, found.stages[0].parts), "PEAK GiB"]
    rows, bars = [], []
    for stage, run in groupby(range(len(found.stages)), key=found.stages.__getitem__):
        first, *others = run
        sizes = map(gib, (*stage.parts.values(), stage.peak))
        rows.append(
            [f"{first}-{others[-1]}" if others else first, _short(stage.parameters), *sizes]
        )
        bar, fit = f"{_bar(stage, memory.card, scale)} {memory.share(stage)}", memory.fit(stage)
        bars.append(bar.rstrip() if fit is None else paint(bar, _COLOURS[fit]))
    heading, *lines = table(header, rows, right=header[1:], paint=paint)
    return [heading, *(f"{line}  {bar}" for line, bar in zip(lines, bars, strict=True))]


def _bar(stage: Stage, card: Card | None, scale: int) -> str:
    """Draw the parts by their initials. `|` is the end of the card."""
    bar = ""
    for letter, end in zip(_LETTERS, accumulate(stage.parts.values()), strict=True):
        bar = bar.ljust(round(_BAR_WIDTH * end / scale), letter)
    if not card:
        return bar
    edge = round(_BAR_WIDTH * card.size / scale)
    return f"{bar[:edge].ljust(edge, '.')}|{bar[edge:]}".ljust(_BAR_WIDTH + 1)
