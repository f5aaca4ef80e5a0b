"""What `specgen cover` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from specgen.core.wording import plural, printable
from specgen.cover.choose import Chosen, CoverOutcome
from specgen.cover.search import Impossible
from specgen.cover.solver import Values
from specgen.output.terminal import Paint, table
from specgen.recipes.record import record_path
from specgen.recipes.sweeps import Labels, unquoted

_NOUNS = {1: "value", 2: "pair", 3: "triple"}
_MOST_ROWS = 40


def cover_document(outcomes: Sequence[CoverOutcome], *, wrote: bool) -> dict[str, Any]:
    recipes = [
        {
            "recipe": each.recipe,
            "record": record_path(each.recipe),
            "cover": each.cover.kind,
            "up_to_date": each.complete and not each.changed,
            "written": wrote and each.complete and each.changed,
            "rows": [*map(_row_document, each.sweeps)],
        }
        for each in outcomes
    ]
    return {"recipes": recipes}


def _row_document(chosen: Chosen) -> dict[str, Any]:
    numbered, covering = chosen.numbered, chosen.covering
    return {
        "line": numbered.sweep.row.span.line,
        "where": _texts(numbered.sweep.where),
        "full_product": chosen.full_product,
        "jobs": [job.id for job in chosen.jobs],
        "kept": chosen.kept,
        "removed": chosen.removed,
        "gpu_hours": round(chosen.gpu_hours, 3),
        "impossible": [
            {
                "values": _texts(numbered.labels(values)),
                "reasons": [refusal._asdict() for refusal in each.refusals],
            }
            for each in covering.impossible
            for values in each.tuples
        ],
        "gave_up": [{"values": _texts(numbered.labels(values))} for values in covering.undecided],
        "unchecked": [
            {"rule": rule, "reason": reason, "jobs": count}
            for (rule, reason), count in sorted(chosen.unchecked.items())
        ],
    }


def _texts(labels: Labels) -> dict[str, str]:
    return {name: unquoted(value) for name, value in labels.items()}


def cover_text(outcomes: Sequence[CoverOutcome], paint: Paint, *, wrote: bool) -> str:
    blocks = []
    for outcome in outcomes:
        shown: dict[tuple[str, ...], list[str]] = {}
        for chosen in outcome.sweeps:
            sweep = chosen.numbered.sweep
            title = f"{outcome.recipe}:{sweep.row.span.line}: {_words(sweep.where)}"
            shown.setdefault(tuple(_lines(chosen, paint)), []).append(title.rstrip(": "))
        for lines, titles in shown.items():
            blocks.append("\n".join([*(paint(printable(t), "bold") for t in titles), *lines]))
        blocks.append(printable(_verdict(outcome, wrote)))
    return "\n\n".join(blocks)


def _verdict(outcome: CoverOutcome, wrote: bool) -> str:
    path = record_path(outcome.recipe)
    if not outcome.complete:
        return f"{path} is not written: a row has no valid job; correct it, or `exclude` it"
    if not outcome.changed:
        return f"{path} is up to date"
    return f"wrote {path}" if wrote else f"{path} is out of date; run `specgen cover`"


def _lines(chosen: Chosen, paint: Paint) -> Iterator[str]:
    covering, noun = chosen.covering, _NOUNS[chosen.numbered.matrix.strength]
    jobs = plural(len(chosen.jobs), "job")
    hours = f"at most {chosen.gpu_hours:,.1f} GPU-hours"
    yield f"{jobs} of {chosen.full_product:,} combinations, {hours}"
    if chosen.jobs and (chosen.kept or chosen.removed):
        added = len(chosen.jobs) - chosen.kept
        yield f"{chosen.kept:,} kept, {added:,} added, {chosen.removed:,} removed"
    if covering.impossible:
        count = sum(len(each.tuples) for each in covering.impossible)
        rows = [_impossible(chosen, each) for each in covering.impossible]
        yield from ("", f"No valid job can hold {plural(count, noun)}:")
        yield from _short(
            table(("VALUES", "RULE", "FOR EXAMPLE"), rows[:_MOST_ROWS], paint=paint), rows
        )
    if undecided := covering.undecided:
        yield ""
        yield f"Gave up on {plural(len(undecided), noun)}, which a valid job might hold:"
        yield from _short(
            [printable(_values(chosen, v)) for v in undecided[:_MOST_ROWS]], undecided
        )
    if chosen.unchecked:
        yield ""
    for (rule, reason), count in sorted(chosen.unchecked.items()):
        yield printable(f"{rule} is not checked for {plural(count, 'job')}: {reason}")


def _short(lines: list[str], everything: Sequence[object]) -> list[str]:
    if (more := len(everything) - _MOST_ROWS) > 0:
        return [*lines, f"and {more:,} more, which --format json lists"]
    return lines


def _impossible(chosen: Chosen, each: Impossible) -> tuple[str, str, str]:
    rules = ", ".join(refusal.rule for refusal in each.refusals)
    return _values(chosen, each.values) or "any", rules, each.refusals[0].message


def _values(chosen: Chosen, values: Values) -> str:
    return _words(chosen.numbered.labels(values))


def _words(labels: Labels) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())
