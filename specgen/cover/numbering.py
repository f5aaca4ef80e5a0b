"""A sweep as a matrix of numbers, for the search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from specgen.cover.explorer import EXCLUDE
from specgen.cover.judge import CombinationJudge
from specgen.cover.search import SearchSpace
from specgen.cover.solver import Ban, RefusedValues, Values
from specgen.recipes.record import Cover, RecordedRow
from specgen.recipes.sweeps import STRENGTHS, Labels, Sweep


class Numbered:
    def __init__(self, cover: Cover, sweep: Sweep, judge: CombinationJudge) -> None:
        self.sweep, names = sweep, sweep.varied
        self._values = [(name, value) for name in names for value in sweep.axes[name]]
        self._numbers = {each: number for number, each in enumerate(self._values)}
        excluded = [
            Ban(
                {names.index(n): sorted(self._numbers[n, v] for v in each[n]) for n in each},
                RefusedValues(EXCLUDE, f"line {rule.span.line} of the recipe leaves it out"),
            )
            for rule, each in sweep.exclusions(cover.spec)
        ]

        @cache
        def refusals(combination: Values) -> Sequence[RefusedValues]:
            return judge.refusals(judge.job(sweep, self.labels(combination)))

        sizes = [len(sweep.axes[name]) for name in names]
        self.matrix = SearchSpace(sizes, min(STRENGTHS[cover.kind], len(sizes)), excluded, refusals)

    def labels(self, values: Values) -> Labels:
        return dict(self._values[value] for value in values)

    def numbers(self, job: Labels) -> Values:
        """Its values that the varied axes have."""
        return tuple(sorted(self._numbers[each] for each in job.items() if each in self._numbers))

    def still_there(self, entry: RecordedRow) -> Iterator[Values]:
        """The entry's jobs, less those with a value that is gone. They lack any new axis."""
        single = {name: values[0] for name, values in entry.axes.items() if len(values) == 1}
        axes = self.sweep.axes
        for job in entry.jobs:
            if all(value in axes[name] for name, value in job.items() if name in axes):
                yield self.numbers(single | job)
