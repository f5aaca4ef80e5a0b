"""samples.json: everything that was measured, so that it can be judged again."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

from specgen.ab.decision import DEFAULT_ROUNDS
from specgen.ab.policy import Policy
from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.results.folder import read_record, typed, write_record
from specgen.results.values import Metrics

SAMPLES_FILE = "samples.json"

Stop = Literal["decided", "round-limit", "time-limit", "failure", "unfinished"]


class Round(NamedTuple):
    base: Metrics
    head: Metrics


class Samples(NamedTuple):
    """What was measured. `base` and `head` say what ran. `base` is None if there was none."""

    base: str | None
    head: str
    rounds: tuple[Round, ...] = ()
    round_limit: int = DEFAULT_ROUNDS
    stopped: Stop = "unfinished"
    base_failure: str | None = None
    head_failure: str | None = None
    of_jobs: bool = False
    throughputs: tuple[str, ...] = ()
    """The metrics that their reader knows to be better when higher."""
    policy: Policy = Policy()
    head_warning: str | None = None
    """Why head's runs may not have worked, though they did not fail. It rules out a pass."""
    not_finite: tuple[str, ...] = ()
    """The metrics that were nan or infinite in some run, and so are missing from its round."""
    left_out: tuple[str, ...] = ()
    """The curves that were not taken as metrics."""
    not_numbers: tuple[str, ...] = ()
    """The keys and cells that held text or null in some run."""


def write_samples(folder: Path, samples: Samples) -> None:
    settings, options, only = samples.policy
    record = samples._asdict() | {
        "rounds": [each._asdict() for each in samples.rounds],
        "policy": {
            "settings": [clause._asdict() for clause in settings],
            "options": [clause._asdict() for clause in options],
            "only": only,
        },
    }
    write_record(folder / SAMPLES_FILE, record)


def read_samples(path: Path) -> Samples:
    """Read the file, or that in a folder. Only `rounds` must be present."""
    path = path / SAMPLES_FILE if path.is_dir() else path
    span = Span(str(path))
    record = read_record(path)
    if record is None:
        raise SpecgenError("there is no such file", span)
    if "rounds" not in record:
        raise SpecgenError("`specgen ab` did not write this file: it has no `rounds`", span)
    samples: Samples = typed({"base": "base", "head": "head", **record}, Samples, "", span)
    rounds, policy = samples.rounds, samples.policy
    names = {name for each in rounds for side in each for name in side}.union(samples.not_finite)
    if max(map(len, (names, *policy))) > limits.AB_METRICS or len(rounds) > limits.AB_ROUNDS:
        most = f"{limits.AB_METRICS:,} metrics or {limits.AB_ROUNDS} rounds"
        raise SpecgenError(f"the file holds more than the limit of {most}", span, rule="over-limit")
    if not 1 <= samples.round_limit <= limits.AB_ROUNDS:
        raise SpecgenError(f"`round_limit` must be from 1 to {limits.AB_ROUNDS}", span)
    for _, threshold, _ in policy.settings + policy.options:
        if threshold is not None and not 0 < threshold <= limits.AB_THRESHOLD:
            raise SpecgenError(f"a threshold in `policy` cannot be {threshold}", span)
    return samples._replace(round_limit=max(samples.round_limit, len(rounds)))
