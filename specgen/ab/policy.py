"""Which metrics are judged, against what threshold and in which direction."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from specgen.ab.decision import Criterion
from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.nodes import MapNode, is_on
from specgen.project.settings import Settings


class Clause(NamedTuple):
    """What is set for the metrics that `pattern` matches. Without one, it sets the default."""

    pattern: str | None
    threshold: float | None = None
    higher_is_better: bool | None = None


class Policy(NamedTuple):
    """How to judge. `settings` come from specgen.yaml, and the rest from the command line."""

    settings: tuple[Clause, ...] = ()
    options: tuple[Clause, ...] = ()
    only: tuple[str, ...] = ()

    def over(self, earlier: Policy) -> Policy:
        """The policy for judging again samples that were taken under `earlier`."""
        options = earlier.options + self.options
        return Policy(self.settings or earlier.settings, options, self.only or earlier.only)

    def keeps(self, name: str, of_jobs: bool) -> bool:
        return not self.only or any(matches(each, name, of_jobs) for each in self.only)

    def criterion(self, name: str, of_jobs: bool, higher_is_better: bool) -> Criterion:
        """Return a metric's criterion. A pattern beats a default, and then the later one wins."""
        threshold = Criterion().threshold
        for clause in sorted(self.settings + self.options, key=lambda c: c.pattern is not None):
            if clause.pattern is None or matches(clause.pattern, name, of_jobs):
                threshold = clause.threshold or threshold
                if clause.higher_is_better is not None:
                    higher_is_better = clause.higher_is_better
        return Criterion(threshold, higher_is_better)

    def states_direction(self, name: str, of_jobs: bool) -> bool:
        return self.criterion(name, of_jobs, True) == self.criterion(name, of_jobs, False)


def matches(pattern: str, name: str, of_jobs: bool) -> bool:
    """Match a metric's name. That of a job is `JOB:METRIC`, if the pattern has a colon."""
    subject = own_name(name, of_jobs and ":" not in pattern)
    return pattern == subject or fnmatchcase(subject, pattern)


def own_name(name: str, of_jobs: bool) -> str:
    return name.partition(":")[2] if of_jobs else name


def parse_threshold(text: str, span: Span | None = None) -> float:
    """Parse `15%` or `0.15`. A bare 15 is refused, because it could mean either."""
    word = text.strip()
    try:
        number = float(word.removesuffix("%"))
    except ValueError:
        number = 0
    threshold = number / 100 if word.endswith("%") else number
    hint = None
    if 0 < threshold <= limits.AB_THRESHOLD:
        if word.endswith("%") or threshold < 1:
            return threshold
        hint = f"did you mean {word}%?"
    elif threshold > 0:
        hint = f"the limit is {limits.AB_THRESHOLD:,.0%}"
    message = f"a threshold must be a positive percentage such as 15%, not {text[:40]!r}"
    raise SpecgenError(message, span, hint=hint, rule="invalid-shape")


def read_options(
    thresholds: Sequence[str], higher: Sequence[str], lower: Sequence[str]
) -> tuple[Clause, ...]:
    """Turn the options into clauses. Each of `thresholds` is `15%` or `GLOB=15%`."""
    split = (each.rpartition("=") for each in thresholds)
    return (
        *(Clause(pattern or None, parse_threshold(value)) for pattern, _, value in split),
        *(Clause(pattern, higher_is_better=True) for pattern in higher),
        *(Clause(pattern, higher_is_better=False) for pattern in lower),
    )


def read_clauses(settings: Settings) -> tuple[Clause, ...]:
    """Read the `ab` key of specgen.yaml."""
    section = settings.root.mapping("ab")
    metrics = section.mapping("metrics")
    default = [_clause(None, section)] if section.get("threshold") else []
    return (*default, *(_clause(pattern, metrics.mapping(pattern)) for pattern in metrics.values))


def _clause(pattern: str | None, node: MapNode) -> Clause:
    threshold, higher = node.text("threshold"), node.text("higher_is_better")
    return Clause(
        pattern,
        None if threshold is None else parse_threshold(threshold, node.values["threshold"].span),
        None if higher is None else is_on(higher),
    )
