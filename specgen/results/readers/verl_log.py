"""Reads the lines of verl's console logger: `step:3 - actor/pg_loss:0.01 - ...`."""

from __future__ import annotations

import re

from specgen.results.readers.curves import Curves, cut_off, early_end, perhaps_cut_off
from specgen.results.readers.numbers import PRINTED
from specgen.results.readers.source import Source
from specgen.results.values import Values

_FACTS = ("Total training steps", "Size of train dataloader", "'total_epochs'", "'val_only'")
# verl also prints what the model answers, so the step must follow Ray's prefix, a progress bar
# or a time stamp, or start the line.
_STEP_LINE = re.compile(r"(?:^|[)\]:0-9Z]\s*)step:([0-9]{1,15}) - (?=[^:]*:\S)(.*)")
_FIELD = re.compile(rf"(\S.*):{PRINTED}")
_FACT = re.compile(f"({'|'.join(_FACTS)}): (True|[0-9]{{1,15}})")
# DAPO draws several batches for a step, so its data can end before its last step.
_DYNAMIC_SAMPLING = "train/num_gen_batches"


def read(source: Source) -> Values | None:
    curves, reached = Curves(source.shown), 0
    facts: dict[str, int] = {}
    endings: set[str] = set()
    notes = []
    for line, text in source.log_lines("step:", *_FACTS):
        if found := _STEP_LINE.search(text):
            fields = found[2].split(" - ")
            ending = fields[-1].rpartition(":")[0]
            if line == source.unended:
                # Earlier lines show with which metric a whole line ends.
                if endings and ending not in endings:
                    notes.append(cut_off(line))
                    continue
                notes.append(perhaps_cut_off(line))
            endings.add(ending)
            for field in filter(None, map(_FIELD.match, fields)):
                reached = int(found[1])
                curves.add(field[1], reached, float(field[2]), line)
        elif fact := _FACT.search(text):
            facts[fact[1]] = 1 if fact[2] == "True" else int(fact[2])
    if not curves:
        return None
    planned = 0 if _DYNAMIC_SAMPLING in curves else _planned_steps(facts)
    return curves.finish(notes, [early_end([reached], planned, interval=1)])


def _planned_steps(facts: dict[str, int]) -> int:
    """Training ends at the stated step, or when the epochs run out. 0 if the log does not say."""
    if facts.get("'val_only'"):
        return 0
    total = facts.get("Total training steps", 0)
    batches = facts.get("Size of train dataloader", 0) * facts.get("'total_epochs'", 0)
    return min(total, batches or total)
