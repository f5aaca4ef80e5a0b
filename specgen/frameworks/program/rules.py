"""The rules about a program's own flags."""

from __future__ import annotations

from specgen.core.registry import define

TRAINER_ARGUMENT = define(
    "trainer-argument",
    "error",
    """A trainer's own parser refuses the command line.

specgen reads the entry script or module without running it, and follows it through argparse,
`HfArgumentParser` or tyro. It reports a flag that the parser does not have, a value that a type or
a list of choices refuses, and a required flag that is missing:

    torchrun --nproc-per-node 4 fit.py --learning-rat 1e-3

Correct the flag or its value. If the job runs on another copy of the source, give `--source`.""",
    subject="Other trainers",
)
IGNORED_FLAG = define(
    "ignored-flag",
    "warning",
    """A trainer drops a flag that it does not know, and trains on without it.

slime does so, and so does any program that throws away what `parse_known_args` leaves over. The
job then runs with the default:

    python3 train.py --hf-checkpoint model --rollout-temprature 0.8

Correct the flag, or remove it.""",
    subject="Other trainers",
)
