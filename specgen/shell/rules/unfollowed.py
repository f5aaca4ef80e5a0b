"""What a script starts, and specgen could not check."""

from __future__ import annotations

from specgen.core.registry import define

UNFOLLOWED = define(
    "script-not-followed",
    "warning",
    """Part of a launch script could not be followed, so what it does there is unchecked.

A sourced file may be missing here, the script may exit before its launch or hand it to a program
such as tmux, or it may have more branches than the limit. This is listed with the unchecked rules,
and fails nothing:

    source "$CLUSTER_DIR/sizes.sh"

Supply what the script's caller would, with `--env NAME=VALUE` and arguments after `--`.""",
    subject="Launch scripts",
)
UNKNOWN_TRAINER = define(
    "unknown-trainer",
    "warning",
    """A script starts a trainer that specgen does not know.

Any command under a launcher such as torchrun or srun counts, and so does one that is given parallel
sizes. No rule was applied to it. This is listed with the unchecked rules, and fails nothing:

    torchrun --nproc-per-node 8 run_recipe.py model.tensor_model_parallel_size=3

To check the sizes alone, give them to `specgen layout`.""",
    subject="Launch scripts",
)
