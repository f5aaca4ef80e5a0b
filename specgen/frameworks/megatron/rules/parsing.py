"""What Megatron's argument parser and its first checks refuse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from specgen.core.diagnostics import Severity
from specgen.core.sizes import UnknownSize
from specgen.core.wording import listing, nearest
from specgen.frameworks.megatron.arguments import MBS, TP, Arguments
from specgen.frameworks.megatron.flags import release_range, releases_with, spellings
from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.sizes import Sizes

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.source import Program

_STOCK_ENTRIES = {f"pretrain_{name}.py" for name in ("gpt", "bert", "t5", "mamba", "hybrid")}
_REQUIRED = (
    ("--num-layers", "--encoder-num-layers"),
    ("--hidden-size",),
    ("--num-attention-heads",),
    ("--seq-length", "--encoder-seq-length"),
    ("--max-position-embeddings",),
    (MBS,),
)

UNKNOWN_FLAG = Family(
    "unknown-flag",
    "This release of Megatron has no such flag.",
    fails="--global-batch 64",
    passes="--global-batch-size 64",
    late=True,
    severity="warning",
)


@UNKNOWN_FLAG.check()
def _unknown_flag(m: Sizes) -> Problems:
    """Megatron stops at a flag that it does not know, and accepts no abbreviations. Entry scripts
    and new commits add flags, so this is a warning, and quiet if the checkout defines the flag.
    In a config it is an error, if the entry script's whole parser was read from the source."""
    program = m.args.program
    for name in m.args.unknown_flags:
        if program:
            severity: Severity = "error" if program.refuses(name) else "warning"
            owner = m.entry_name if program.followed else "the Megatron source"
            unchecked = "" if program.closed else ", as far as its parser could be read"
            yield problem(f"{owner} has no flag {name}{unchecked}", name, severity=severity)
            continue
        yield problem(f"Megatron Core {m.release_name} has no flag {name}", name)


def unknown_flag_hint(name: str, release: int, program: Program | None) -> str | None:
    """Apart from the check, since the search is slow and most such findings are never shown."""
    if others := releases_with(name):
        return f"it exists in {release_range(others[0], others[-1])}"
    known = list(program.rows) if program else spellings(release)
    longer = [flag for flag in known if flag.startswith(name + "-")]
    # A slip spoils one end of a name at most, and this spares comparing with every flag.
    alike = (flag for flag in known if flag[:5] == name[:5] or flag[-4:] == name[-4:])
    meant = longer[0] if len(longer) == 1 else nearest(name, alike, 0.87)
    if meant:
        return f"did you mean {meant}?"
    return None if program and program.followed else "that is fine if the entry script adds it"


BAD_VALUE = Family(
    "bad-value",
    "A flag's value has the wrong type or count, or is not among its choices.",
    fails="--train-iters 1e4",
    passes="--train-iters 10000",
    late=True,
)


@BAD_VALUE.check()
def _bad_value(m: Sizes) -> Problems:
    """Choices are case-sensitive, `1e4` is no whole number, and a switch takes no value: YAML's
    `false` reaches Megatron as a stray word, so leave the flag out instead. Without Megatron's
    source, an unknown choice beside unknown flags suggests a fork, and is a warning."""
    for name, refusal in m.args.refused.items():
        message = f"{m.args.settings[name].spelling or name} {refusal}"
        if refusal.choice and m.args.other_flags and not m.args.program:
            hint = f"{m.args.other_flags[0]} is unknown too; for a fork, give --megatron-source"
            yield problem(message, name, hint=hint, severity="warning")
        else:
            yield problem(message, name, hint=refusal.hint)


REMOVED = Family(
    "removed-flag",
    "A flag was removed: Megatron still parses it, and then refuses it.",
    fails="--batch-size 4",
    passes=f"{MBS} 4",
).needs(
    "--no-position-embedding", "--position-embedding-type=rope or --use-rotary-position-embeddings"
)


@REMOVED.check()
def _removed(m: Sizes) -> Problems:
    """`--batch-size`, `--warmup` and `--model-parallel-size` stop the run. So does
    `--checkpoint-activations`, but with status 0, so that a test of it tests nothing."""
    successors = {
        "--batch-size": MBS,
        "--warmup": "--lr-warmup-fraction",
        "--model-parallel-size": TP,
        "--checkpoint-activations": "--recompute-granularity and --recompute-method",
    }
    for name, successor in successors.items():
        if name in m.args.settings:
            yield problem(f"{name} is no longer accepted", name, hint=f"use {successor}")


REQUIRED = Family(
    "required-arg",
    "A size that Megatron requires is missing.",
    fails="without:--hidden-size",
    passes="without:--global-batch-size",
)


def is_partial(args: Arguments) -> bool:
    """Whether a config without a known entry script states too little to be a whole launch."""
    absent = sum(args.settings.keys().isdisjoint(flags) for flags in _REQUIRED)
    return not args.launch.entry and absent > 3 and "--use-checkpoint-args" not in args.settings


@REQUIRED.check()
def _required(m: Sizes) -> Problems:
    """The layers, hidden size, heads, sequence length, maximum position and micro batch must be
    given. Where another entry script or a checkpoint may supply them, this is not checked."""
    absent = [flags[0] for flags in _REQUIRED if not any(map(m.args.given, flags))]
    if "--num-layers" in absent and m.hybrid_segments:
        absent.remove("--num-layers")
    if not absent:
        return
    if m.launch.entry and m.entry_name not in _STOCK_ENTRIES:
        raise UnknownSize(f"{m.entry_name} may supply {listing(absent)}")
    if not m.launch.entry and (m.launch.mode != "pretraining" or len(absent) > 3):
        raise UnknownSize(f"the entry script is not known, and may supply {listing(absent)}")
    yield problem(f"{listing(absent)} must be given")


Family(
    "encoder-alias-conflict",
    "A size is given under both of its names.",
    fails="--encoder-num-layers 16",
    passes="without:--num-layers --encoder-num-layers 16",
).excludes("--encoder-num-layers", "--num-layers").excludes("--encoder-seq-length", "--seq-length")
