"""Finds misspelt keys, which NeMo-RL merges without a word, and keys that it reads in vain."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.core.wording import is_typo_of, nearest
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import python_files
from specgen.frameworks.nemo_rl.claim import is_example
from specgen.frameworks.nemo_rl.driver import driver_of
from specgen.frameworks.nemo_rl.launch import NemoRun
from specgen.frameworks.source import SOURCE_ASSERTION
from specgen.python.outcome import Refusal

_SPACES = bytes(each if chr(each).isalnum() or chr(each) == "_" else 32 for each in range(256))
MISSPELT_KEY = define(
    "nemo-rl-key",
    "warning",
    """A recipe has a misspelt key, so the value of its parent or the default stays.

NeMo-RL accepts any key in a recipe:

    defaults: ../grpo_math_1B.yaml
    policy: {dtensor_cfg: {tensor_paralel_size: 2}}

Correct the key. It is reported if it is nearly a key of a parent, or of NeMo-RL's config classes,
and NeMo-RL's source does not name it.""",
    subject="NeMo-RL",
)
_FREE = re.compile(r"^env\.|_kwargs\.|_overrides\.|env_vars\.")
"""Matches the keys that go to another program."""


def misspelt_keys(run: NemoRun) -> Iterator[Diagnostic]:
    added, inherited = set(run.added), dict[str, list[str]]()
    for key in run.written.keys() - added:
        section, _, name = key.rpartition(".")
        inherited.setdefault(section, []).append(name)
    for key in run.added:
        section, _, name = key.rpartition(".")
        value = run.written.get(key)
        if not (value and value.span) or name.isupper() or name in _source_names(run.context)[0]:
            continue
        others = (each for each in inherited.get(section, ()) if abs(len(each) - len(name)) < 2)
        meant = nearest(name, others, 0.85) or (not _FREE.search(key) and _declared(run, name))
        if meant and not any(name in each.text for each in run.written.values()):  # `${name}`
            message = f"NeMo-RL does not seem to read the key {key}, so it has no effect"
            yield MISSPELT_KEY.at(value.span, message, hint=f"did you mean {meant}?", facts=[key])


def missing_key(run: NemoRun, refusal: Refusal) -> Diagnostic | None:
    """Report a key that the set-up reads, and that no recipe, driver or source sets.

    It is a warning, because code may set a key without naming it.
    """
    project, path = run.context.project, run.path or ""
    found = re.match(r"KeyError: (\w+), in `.*\['\1'\]", refusal.message)
    # Another entry script may not call the set-up at all.
    if not found or not (is_example(run.entry or "") if run.script else path[:9] == "examples/"):
        return None
    name, driver = found[1], driver_of(project, path)
    if (
        any(key.rpartition(".")[2] == name for key in run.config.values)
        or (driver and name in project.read_text(driver))
        or _may_be_set(run.context, name)
    ):
        return None
    message = f"NeMo-RL reads the key {name}, but the recipe lacks it"
    note = Note("NeMo-RL reads it here", Span(refusal.path, refusal.line))
    return SOURCE_ASSERTION.at(Span(path), message, note, severity="warning", facts=[name])


@per_context
def _may_be_set(context: Context, name: str) -> bool:
    located = context.source("nemo_rl", "models/policy/lm_policy.py")
    folders = [context.project.root / "examples", *([located.root / "nemo_rl"] if located else [])]
    quoted = f"[\"']{name}[\"']"
    sets = re.compile(rf"{quoted}(?:\s*\]\s*=[^=]|: )|setdefault\(\s*{quoted}".encode()).search
    return any(sets(text) for folder in folders for _, text in python_files(folder))


def _declared(run: NemoRun, name: str) -> str | None:
    """Return the key of NeMo-RL's config classes that is one typo away from `name`."""
    return next((each for each in _source_names(run.context)[1] if is_typo_of(name, each)), None)


@per_context
def _source_names(context: Context) -> tuple[set[str], list[str]]:
    """Return all words of NeMo-RL's source, and the fields that it declares."""
    located = context.source("nemo_rl", "models/policy/lm_policy.py")
    files = python_files(located.root / "nemo_rl") if located else ()
    text = b"\n".join(text for _, text in files)
    fields = set(re.findall(r"\n    ([a-z_]{6,60}): ", text.decode("latin-1")))
    words = set(text.translate(_SPACES).decode("latin-1").split())
    return words, sorted(fields)
