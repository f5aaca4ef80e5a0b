"""samples.json: everything that was measured, so that it can be judged again."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from specgen.ab.decision import DEFAULT_ROUNDS
from specgen.ab.policy import Clause, Policy
from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.results.folder import read_record, write_record
from specgen.results.values import Metrics, is_number

SAMPLES_FILE = "samples.json"

Stop = Literal["decided", "round-limit", "time-limit", "failure", "unfinished"]


class Round(NamedTuple):
    base: Metrics
    head: Metrics


class Samples(NamedTuple):
    """`base` and `head` say what ran. `base` is None if there was nothing to compare with."""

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
    """From the file, or from the folder that holds it. Only `rounds` must be present."""
    path = path / SAMPLES_FILE if path.is_dir() else path
    span = Span(str(path))
    record = read_record(path)
    if record is None:
        raise SpecgenError("there is no such file", span)
    if "rounds" not in record:
        raise SpecgenError("`specgen ab` did not write this file: it has no `rounds`", span)
    values = {"base": "base", "head": "head"} | {k: record[k] for k in _SHAPES if k in record}
    for key, value in values.items():
        accepts, expected = _SHAPES[key]
        if not accepts(value):
            hint = _first_bad_round(value) if key == "rounds" else None
            raise SpecgenError(f"`{key}` must be {expected}", span, hint=hint)
    samples = Samples(**values)  # type: ignore[arg-type]
    rounds = tuple(Round(each["base"], each["head"]) for each in record["rounds"])
    if len({name for each in rounds for side in each for name in side}) > limits.AB_METRICS:
        message = f"the file holds more than the limit of {limits.AB_METRICS:,} metrics"
        raise SpecgenError(message, span, rule="over-limit")
    stored = record.get("policy", {})
    settings, options = (
        tuple(Clause(*map(each.get, Clause._fields)) for each in stored.get(key, ()))
        for key in ("settings", "options")
    )
    return samples._replace(
        rounds=rounds,
        round_limit=max(samples.round_limit, len(rounds)),
        throughputs=tuple(samples.throughputs),
        not_finite=tuple(samples.not_finite),
        left_out=tuple(samples.left_out),
        not_numbers=tuple(samples.not_numbers),
        policy=Policy(settings, options, tuple(stored.get("only", ()))),
    )


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_text_or_null(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _is_list(value: Any, accepts: Callable[[Any], bool], most: int = limits.AB_METRICS) -> bool:
    return isinstance(value, list) and len(value) <= most and all(map(accepts, value))


def _is_round(value: Any) -> bool:
    sides = [value.get(side) if isinstance(value, dict) else None for side in Round._fields]
    return all(isinstance(side, dict) and all(map(is_number, side.values())) for side in sides)


def _first_bad_round(rounds: Any) -> str | None:
    numbered = enumerate(rounds if isinstance(rounds, list) else (), 1)
    return next((f"look at round {at}" for at, each in numbered if not _is_round(each)), None)


def _is_clause(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    pattern, threshold, higher = map(value.get, Clause._fields)
    in_range = threshold is None or (is_number(threshold) and 0 < threshold <= limits.AB_THRESHOLD)
    return _is_text_or_null(pattern) and in_range and isinstance(higher, bool | None)


def _is_policy(value: Any) -> bool:
    lists = {"settings": _is_clause, "options": _is_clause, "only": _is_text}
    return isinstance(value, dict) and all(_is_list(value.get(k, []), lists[k]) for k in lists)


_SHAPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "base": (_is_text_or_null, "text or null"),
    "head": (_is_text, "text"),
    "rounds": (
        lambda value: _is_list(value, _is_round, limits.AB_ROUNDS),
        f'a list of at most {limits.AB_ROUNDS} of {{"base": {{NAME: NUMBER}}, "head": {{...}}}}',
    ),
    "round_limit": (
        lambda value: type(value) is int and 1 <= value <= limits.AB_ROUNDS,
        f"a whole number from 1 to {limits.AB_ROUNDS}",
    ),
    "stopped": (lambda value: value in get_args(Stop), "one of " + ", ".join(get_args(Stop))),
    "base_failure": (_is_text_or_null, "text or null"),
    "head_failure": (_is_text_or_null, "text or null"),
    "head_warning": (_is_text_or_null, "text or null"),
    "not_finite": (lambda value: _is_list(value, _is_text), "a list of names"),
    "left_out": (lambda value: _is_list(value, _is_text), "a list of names"),
    "not_numbers": (lambda value: _is_list(value, _is_text), "a list of names"),
    "of_jobs": (lambda value: isinstance(value, bool), "true or false"),
    "throughputs": (lambda value: _is_list(value, _is_text), "a list of names"),
    "policy": (_is_policy, "as `specgen ab` wrote it"),
}
