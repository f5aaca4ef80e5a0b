"""`specgen cover`: the combinations of each sweep, starting from those on record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import InvalidInput, SpecgenError, Unchecked
from specgen.cover.judge import CombinationJudge
from specgen.cover.numbering import Numbered
from specgen.cover.search import Covering, cover
from specgen.cover.solver import Values
from specgen.files.write import replace_own
from specgen.files.yaml import parse_yaml
from specgen.recipes.job import Job
from specgen.recipes.recipe import refuse_shared_ids
from specgen.recipes.record import Cover, Record, RecordedRow, record_path, record_text
from specgen.recipes.sweeps import Sweep
from specgen.suite.suite import Suite


class Chosen(NamedTuple):
    """The result for one sweep."""

    numbered: Numbered
    covering: Covering
    jobs: list[Job]
    kept: int
    removed: int
    gpu_hours: float
    unchecked: Counter[tuple[str, str]]
    """By rule and reason, the jobs for which a rule could not be decided."""

    @property
    def full_product(self) -> int:
        return prod(self.numbered.matrix.sizes)

    @property
    def entry(self) -> RecordedRow:
        sweep = self.numbered.sweep
        axes = {name: list(values) for name, values in sweep.axes.items()}
        return RecordedRow(
            sweep.where, axes, [*map(self.numbered.labels, self.covering.combinations)]
        )


class CoverOutcome(NamedTuple):
    recipe: str
    cover: Cover
    sweeps: list[Chosen]

    @property
    def complete(self) -> bool:
        """Whether every sweep has a valid job. If one has none, the old record must stay."""
        return all(each.jobs for each in self.sweeps)

    @property
    def changed(self) -> bool:
        moved = any(each.removed or each.kept != len(each.jobs) for each in self.sweeps)
        return moved or bool(self.cover.stale)


def choose_all(suite: Suite, overrides: Mapping[str, str], *, named: bool) -> list[CoverOutcome]:
    """Choose the jobs of each `cover`. With `named`, each recipe must have one."""
    if unusable := [
        d for path, each in suite.broken.items() if path not in suite.covers for d in each
    ]:
        raise InvalidInput(unusable)
    hint = "write `cover: pairs` or `cover: triples` at its top level"
    if named and (plain := [path for path in suite.recipes if path not in suite.covers]):
        raise SpecgenError(f"{plain[0]} has no `cover`", hint=hint)
    return [choose(suite, path, overrides) for path in suite.covers]


def choose(suite: Suite, recipe: str, overrides: Mapping[str, str]) -> CoverOutcome:
    state, judge = suite.covers[recipe], CombinationJudge(suite, recipe, overrides)
    earlier = _earlier(state.sweeps, state.record.entries if state.record else [])
    done: dict[int, Chosen] = {}
    # Those on record come first, so that a new place can take the combinations of an old one.
    for index in sorted(range(len(state.sweeps)), key=lambda index: index not in earlier):
        numbered = Numbered(state, state.sweeps[index], judge)
        axes = numbered.sweep.axes
        like = (each for each in done.values() if each.numbered.sweep.axes is axes)
        offer = next((each.covering.combinations for each in like), [])
        done[index] = _choose_one(judge, numbered, earlier.get(index), offer)
    sweeps = [done[index] for index in sorted(done)]
    refuse_shared_ids([job for each in sweeps for job in each.jobs], suite.recipes[recipe].document)
    return CoverOutcome(recipe, state, sweeps)


def _choose_one(
    judge: CombinationJudge, numbered: Numbered, entry: RecordedRow | None, offer: Sequence[Values]
) -> Chosen:
    old = sorted(set(numbered.still_there(entry)) - {()}) if entry else []
    covering = cover(numbered.matrix, old, offer)
    sets = list(map(set, covering.combinations))
    kept = sum(any(each.issuperset(values) for each in sets) for values in old)
    jobs = [judge.job(numbered.sweep, numbered.labels(each)) for each in covering.combinations]
    suite, unchecked = judge.suite, Counter[tuple[str, str]]()
    severities = suite.project.settings.severities
    for job in jobs:
        found = (each for each in judge.findings(job) if isinstance(each, Unchecked))
        unchecked.update({(f.rule, f.reason) for f in found if severities.get(f.rule) != "off"})
    hours = sum(map(suite.gpu_hours, jobs))
    removed = len(entry.jobs) - kept if entry else 0
    return Chosen(numbered, covering, jobs, kept, removed, hours, unchecked)


def _earlier(sweeps: Sequence[Sweep], entries: Sequence[RecordedRow]) -> dict[int, RecordedRow]:
    """By index, the entry that each sweep was before the recipe's edit, if there is one."""
    found: dict[int, RecordedRow] = {}
    left = list(entries)
    pairs = [(i, e) for i, sweep in enumerate(sweeps) for e in entries if e.where == sweep.where]
    for index, entry in sorted(pairs, key=lambda p: _likeness(sweeps[p[0]], p[1]), reverse=True):
        if index not in found and entry in left and entry.axes.keys() & sweeps[index].varied:
            found[index] = entry
            left.remove(entry)
    # A row that moved, to another scope for instance, keeps its goldens and so its combinations.
    for index, sweep in enumerate(sweeps):
        case = sweep.where.get("test_case")
        moved = [
            entry
            for entry in (left if index not in found else ())
            if entry.axes.keys() == sweep.axes.keys() or entry.where.get("test_case") == case
        ]
        if moved:
            found[index] = max(moved, key=lambda entry: _likeness(sweep, entry))
    return found


def _likeness(sweep: Sweep, entry: RecordedRow) -> tuple[bool, bool, int, int]:
    shared = sum(
        v in sweep.axes.get(name, ()) for name, values in entry.axes.items() for v in values
    )
    same_case = entry.where.get("test_case") == sweep.where.get("test_case")
    return (
        same_case,
        entry.has_axes_of(sweep),
        shared,
        len(entry.where.items() & sweep.where.items()),
    )


def write_record(suite: Suite, outcome: CoverOutcome) -> None:
    record = Record(outcome.cover.kind, [each.entry for each in outcome.sweeps])
    path = record_path(outcome.recipe)
    text = record_text(outcome.recipe, record)
    if len(text.encode()) > limits.TEXT_BYTES:
        raise _too_large(outcome)
    try:
        parse_yaml(text, path)
    except SpecgenError:
        raise _too_large(outcome) from None
    replace_own(suite.project.root / path, text, mark="\ncover: ")


def _too_large(outcome: CoverOutcome) -> SpecgenError:
    most = f"{limits.TEXT_BYTES // 2**20} MiB and {limits.YAML_NODES:,} values"
    message = f"the record would be past the limits of a YAML file, which are {most}"
    return SpecgenError(message, outcome.cover.span, hint="split the recipe", rule="over-limit")
