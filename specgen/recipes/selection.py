"""Picks jobs by scope, platform and the like. Every command that takes jobs selects here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from specgen.core.wording import listing, plural, suggestion
from specgen.project.settings import Scopes
from specgen.recipes.job import Job

FILTERS = (
    *("scope", "environment", "platform", "model", "tag", "cadence", "test_case", "job"),
    "flag",
)

Selection = Mapping[str, Sequence[str]]
"""Filter name to values. Values are alternatives, and may be comma lists and globs."""
FlagsOf = Callable[[Job], Mapping[str, set[str]]]
"""Gives the flags of a job with their values. Only the filter `flag` needs it."""


def select(
    jobs: Sequence[Job],
    selection: Selection,
    scopes: Scopes,
    flags: FlagsOf | None = None,
    *,
    include_disabled: bool = False,
) -> list[Job]:
    """The jobs that pass every filter. A disabled job must be asked for by its scope or id."""
    chosen = list(jobs)
    for key, patterns in selection.items():
        if patterns:
            known = _known(jobs, key, flags)
            wanted = {v for p in _split(patterns, known) for v in _matching(p, known, key, scopes)}
            chosen = [job for job in chosen if not wanted.isdisjoint(_values(job, key, flags))]
    if include_disabled:
        return chosen
    ids = set(_split(selection.get("job", ()), ()))
    asked = {
        scope
        for pattern in _split(selection.get("scope", ()), ())
        if scopes.is_disabled(pattern)
        for scope in _matching(pattern, _known(jobs, "scope"), "scope", scopes)
    }
    return [job for job in chosen if not job.disabled or job.scope in asked or job.id in ids]


def unmatched(
    jobs: Sequence[Job], selection: Selection, scopes: Scopes, flags: FlagsOf | None = None
) -> list[str]:
    """A sentence for each filter value that no job has, naming the nearest real one."""
    sentences = []
    for key, patterns in selection.items():
        known = _known(jobs, key, flags) if patterns else set()
        for pattern in _split(patterns, known):
            if not _matching(pattern, known, key, scopes):
                aliases = [a for a, s in scopes.aliases.items() if key == "scope" and s in known]
                hint = suggestion(_bare(pattern) if key == "flag" else pattern, [*known, *aliases])
                sentences.append(
                    f"no job has the {_noun(key)} {pattern!r}" + (f"; {hint}" if hint else "")
                )
    return sentences


def why_empty(
    jobs: Sequence[Job], selection: Selection, scopes: Scopes, flags: FlagsOf | None = None
) -> str:
    """Why nothing is selected, although each filter value matches some job."""
    if disabled := select(jobs, selection, scopes, flags, include_disabled=True):
        names = listing(sorted({job.scope or "" for job in disabled}))
        count = plural(len(disabled), "job")
        return f"only disabled scopes match ({count}); ask for {names} with --scope"
    if not jobs:
        return "the recipes hold no job"
    sentence = "no job passes all the filters together"
    for key in FILTERS[:-1]:  # A list of flags would not help.
        rest = select(jobs, {**selection, key: ()}, scopes, flags, include_disabled=True)
        if values := sorted(_known(rest, key)):
            return f"{sentence}; those that pass the others have the {_noun(key)} {listing(values)}"
    return sentence


def _noun(key: str) -> str:
    return "id" if key == "job" else key.replace("_", " ")


def _bare(flag: str) -> str:
    """Without its leading dashes, and with dashes for the underscores in its name."""
    name, equals, value = flag.lstrip("-+").partition("=")
    return name.replace("_", "-") + equals + value


def _flag_words(flag: str, values: set[str]) -> list[str]:
    """Return the flag's name, and `name=value` for each value and each word of one."""
    name = _bare(flag)
    return [name, *(f"{name}={v}" for each in values for v in {each or "true", *each.split()})]


def _values(job: Job, key: str, flags: FlagsOf | None) -> Sequence[str]:
    if key == "flag":
        assert flags
        return [word for each in flags(job).items() for word in _flag_words(*each)]
    if key == "job":
        return (job.id,)
    if key == "cadence":
        return list(job.spec["cadence"])
    text = job.text("platforms" if key == "platform" else key)
    return () if text is None else (text,)


def _known(jobs: Sequence[Job], key: str, flags: FlagsOf | None = None) -> set[str]:
    return {value for job in jobs for value in _values(job, key, flags)}


def _split(patterns: Sequence[str], literal: Iterable[str]) -> list[str]:
    whole = {p for p in patterns if p in literal or ("=" in p and _bare(p) in literal)}
    parts = ([p] if p in whole else [word.strip() for word in p.split(",")] for p in patterns)
    return [word for words in parts for word in (list(filter(None, words)) or [""])]


def _matching(pattern: str, known: set[str], key: str, scopes: Scopes) -> set[str]:
    """Return the values that match. A literal match wins, as unit-test cases contain `*`."""
    if key == "flag":  # A glob of names must not match the text of a value.
        pattern = _bare(pattern)
        known = {each for each in known if ("=" in each) == ("=" in pattern)}
    if key != "scope":
        return {pattern} if pattern in known else {v for v in known if fnmatchcase(v, pattern)}
    names = known | set(scopes.aliases) | set(scopes.aliases.values())
    hits = {pattern} if pattern in names else {n for n in names if fnmatchcase(n, pattern)}
    canonical = set(map(scopes.canonical, hits))
    return {scope for scope in known if scopes.canonical(scope) in canonical}
