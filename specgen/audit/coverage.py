"""For each flag of the trainer and each of its choices, the jobs that pass it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from specgen.suite.flags import Passed
from specgen.suite.trainer_flags import TrainerFlags

Use = Literal["compared", "uncompared", "disabled", "unused", "release"]
"""The first three are sorts of jobs. The others are configs that no recipe names."""
JOB_USES: tuple[Use, ...] = ("compared", "uncompared", "disabled")
STATES = ("lost", "uncompared", "nowhere", "release", "compared")
"""In the order in which they need attention. A lost flag is only in tests that do not run."""
_OTHER_GROUP = "other"
_MOST_CHOICES = 25
"""Nobody tests each value of a longer list, such as all signals."""


class Tally(Counter[Use]):
    @property
    def state(self) -> str:
        best: Iterable[Use] = ("compared", "uncompared", "release")
        return next((use for use in best if self[use]), "lost" if self else "nowhere")


class FlagUse(NamedTuple):
    group: str
    tally: Tally
    choices: dict[str, Tally]
    """Less the default, which every job has that leaves the flag out."""


def flag_coverage(users: Sequence[tuple[Use, Passed]], trainer: TrainerFlags) -> dict[str, FlagUse]:
    """Count each flag under its first spelling. Without a trainer's, count those in use."""
    found: dict[str, FlagUse] = {}
    for spelling, flag in trainer.flags.items():
        listed = flag.choices if flag.choices and len(flag.choices) <= _MOST_CHOICES else ()
        choices = (each for each in listed if each not in (None, flag.default))
        group = trainer.groups.get(spelling) or _OTHER_GROUP
        found.setdefault(flag.name, FlagUse(group, Tally(), {str(c): Tally() for c in choices}))
    for name in () if found else sorted({name for _, passed in users for name in passed}):
        found[name] = FlagUse(_OTHER_GROUP, Tally(), {})
    for use, passed in users:
        named = {trainer.flags[k].name if k in trainer.flags else k: v for k, v in passed.items()}
        for name in named.keys() & found.keys():
            found[name].tally[use] += 1
            words = {word for value in named[name] for word in value.split()}
            for choice in words & found[name].choices.keys():
                found[name].choices[choice][use] += 1
    return found


def by_state(flags: Mapping[str, FlagUse], state: str) -> list[str]:
    """List the flags in a state. Those that the most tests name come first."""
    names = (name for name, each in flags.items() if each.tally.state == state)
    return sorted(names, key=lambda name: (-flags[name].tally.total(), name))
