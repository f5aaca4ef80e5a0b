"""Reads the lines of verl's console logger: `step:3 - actor/pg_loss:0.01 - ...`."""

from __future__ import annotations

import re

from specgen.results.readers.curves import Curves, LastNumbers, early_end
from specgen.results.readers.numbers import PRINTED
from specgen.results.readers.source import ResultsSource
from specgen.results.values import RunFault, Values

_FACTS = (
    *("Total training steps", "Size of train dataloader", "'total_epochs'", "'val_only'"),
    *("train dataset size", "'train_batch_size'", "Total rollout steps", "total_train_steps"),
)
# verl also prints what the model answers, so the step must follow Ray's prefix, a progress bar
# or a time stamp, or start the line.
_STEP_LINE = re.compile(r"(?:^|[)\]:0-9Z]\s*)step:([0-9]{1,15}) - (?=[^:]*:\S)(.*)")
_CUT_LINE = re.compile(r"(?:^|\) )step:[0-9]*(?: -?| - [^:]*:?)?$")
_FIELD = re.compile(rf"(\S.*):{PRINTED}")
_FACT = re.compile(f"({'|'.join(_FACTS)}):? (True|[0-9]{{1,15}})")
_EPOCH_BAR = re.compile(r"Epoch [0-9]+/([0-9]{1,9}): +[0-9]+%\|[^|]*\| *[0-9]+/([0-9]{1,9}) ")
# DAPO draws several batches for a step, so its data can end before its last step.
_DYNAMIC_SAMPLING = "train/num_gen_batches"


def read(source: ResultsSource) -> Values | None:
    curves, reached, furthest, cut = Curves(source.shown), 0, 0, 0
    facts: dict[str, int] = {}
    endings: set[str] = set()
    last = LastNumbers()
    for line, text in source.log_lines("step:", "Epoch ", *_FACTS):
        if found := _STEP_LINE.search(text):
            fields = found[2].split(" - ")
            ending, _, printed = fields[-1].rpartition(":")
            # Earlier lines show with which metric a whole line ends.
            if line == source.unended and endings and not (ending in endings and printed):
                cut = line
                continue
            last.add(ending, printed, line, unended=line == source.unended)
            endings.add(ending)
            for field in fields:
                if parsed := _FIELD.match(field):
                    reached = int(found[1])
                    curves.add(parsed[1], reached, float(parsed[2]), line)
                elif ":" in field:
                    curves.add_unread(field.partition(":")[0], line)
            furthest = max(furthest, reached)
        elif line == source.unended and _CUT_LINE.search(text):
            cut = line
        elif fact := _FACT.search(text):
            facts[fact[1]] = 1 if fact[2] == "True" else int(fact[2])
        elif bar := _EPOCH_BAR.search(text):
            facts["'total_epochs'"], facts["Size of train dataloader"] = int(bar[1]), int(bar[2])
    if not curves:
        return None
    planned, data_ends = (0, reached) if _DYNAMIC_SAMPLING in curves else _length(facts)
    again = RunFault("incomplete", "a restart stops before its first step")
    faults = [early_end([reached], planned, interval=1), again if reached == 0 < furthest else None]
    run = curves.finish(faults, cut=cut, doubt=last.doubt)
    run.data_ends, run.states_length = data_ends or None, bool(planned)
    return run


def _length(facts: dict[str, int]) -> tuple[int, int]:
    """The last step, and the step at which the epochs run out. Each is 0 if the log does not say.

    The fully asynchronous trainer counts prompts in "Total training steps". The v1 trainer gives
    the size of its data in place of that of its loader, and the supervised ones a progress bar.
    """
    if facts.get("'val_only'"):
        return 0, 0
    if "Total rollout steps" in facts:
        return (steps := facts.get("total_train_steps", 0)), steps
    total, batch = facts.get("Total training steps", 0), facts.get("'train_batch_size'", 0)
    of_data = facts.get("train dataset size", 0) // batch if batch else 0
    batches = facts.get("Size of train dataloader", of_data) * facts.get("'total_epochs'", 0)
    return min(total, batches or total), batches
