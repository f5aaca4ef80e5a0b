"""What stops Megatron's training scripts before the first step: schedule, scaler and data."""

from __future__ import annotations

from specgen.frameworks.megatron.rule_dsl import Family, Problems, problem
from specgen.frameworks.megatron.rules.scopes import pretrains, trains_gpt
from specgen.frameworks.megatron.rules.training_flags import LR_SCHEDULE, WEIGHT_DECAY
from specgen.frameworks.megatron.sizes import Sizes

_TRAINING, _SCHEDULER = "training/training.py", "core/optimizer_param_scheduler.py"
_TYPE = "--tokenizer-type"

NEEDED = Family(
    "training-arg",
    "Training needs a learning rate, a length and an evaluation interval.",
    fails="--mock-data without:--lr",
    passes="--mock-data",
)


def _is_whole(m: Sizes) -> bool:
    """Flags that name neither data nor a tokenizer describe a model, and not yet a whole run."""
    inputs = ("--mock-data", "--data-path", "--data-args-path", "--train-data-path", _TYPE)
    return not m.args.settings.keys().isdisjoint(inputs) and pretrains(m)


@NEEDED.later(_is_whole, f"{_SCHEDULER}: float(max_lr)").check()
def _learning_rate(m: Sizes) -> Problems:
    """`--lr` is given."""
    if not m.args.given("--lr"):
        yield problem("training needs --lr", "--lr")


@NEEDED.later(_is_whole, f"{_TRAINING}: either train-iters or train-samples").check()
def _length(m: Sizes) -> Problems:
    """`--train-iters` or `--train-samples` is given, and is not 0."""
    flags = ("--train-iters", "--train-samples")
    if not any(m.args.given(flag) and m.args.values.get(flag) != 0 for flag in flags):
        yield problem(f"training needs a positive {' or '.join(flags)}", *flags)


@NEEDED.later(_is_whole, f"{_TRAINING}: // args.eval_interval").check()
def _eval_interval(m: Sizes) -> Problems:
    """`--eval-interval` is not 0, and from 0.16 it has no default. Megatron divides by it even
    with `--eval-iters 0`, unless `--full-validation` is given. If nothing names the release, an
    absent interval is a warning."""
    flag = "--eval-interval"
    interval = m.args.values.get(flag) if m.args.given(flag) else m[flag] or 0
    if interval == 0 and not m["--full-validation"] and not m["--ckpt-convert-format"]:
        message = f"training needs a positive {flag} in {m.release_name}, even with --eval-iters 0"
        older = "" if m.args.given(flag) else "0.15 and older have a default"
        yield problem(message, flag)._replace(in_older_releases=older)


def _at_least(family: Family, flag: str, least: int, *switches: str) -> None:
    def check(m: Sizes) -> Problems:
        if (value := m[flag]) is not None and value < least and all(m[each] for each in switches):
            yield problem(f"{flag} must be at least {least}, not {value:g}", flag, *switches)

    condition = "".join(f", with `{switch}`" for switch in switches)
    check.__doc__ = f"`{flag}` is at least {least}{condition}."
    family.check(given=flag)(check)


def _at_most(family: Family, low: str, high: str) -> None:
    def check(m: Sizes) -> Problems:
        if m[low] is not None and m[high] is not None and m[low] > m[high]:
            yield problem(f"{low} {m[low]:g} is above {high} {m[high]:g}", low, high)

    check.__doc__ = f"`{low}` is at most `{high}`."
    family.check(given=low)(check)


LR_SCHEDULE.later(pretrains, f"{_SCHEDULER}: self.wsd_decay_steps is not None")
LR_SCHEDULE.needs("--lr-decay-style=WSD and --train-iters", "--lr-wsd-decay-iters")
LR_SCHEDULE.needs("--lr-decay-style=WSD and --train-samples", "--lr-wsd-decay-samples")
LR_SCHEDULE.later(pretrains, f"{_SCHEDULER}: both override and")
LR_SCHEDULE.excludes("--override-opt_param-scheduler", "--use-checkpoint-opt_param-scheduler")
LR_SCHEDULE.later(pretrains, f"{_SCHEDULER}: self.init_lr <= self.max_lr")
_at_most(LR_SCHEDULE, "--lr-warmup-init", "--lr")
_at_least(LR_SCHEDULE, "--min-lr", 0)
_at_least(LR_SCHEDULE, "--lr-decay-iters", 1, "--train-iters")
_at_least(LR_SCHEDULE, "--lr-decay-samples", 1, "--train-samples")

WEIGHT_DECAY.later(pretrains, f"{_SCHEDULER}: self.end_wd >= self.start_wd")
_at_most(WEIGHT_DECAY, "--start-weight-decay", "--end-weight-decay")
_at_least(WEIGHT_DECAY, "--start-weight-decay", 0)

LOSS_SCALE = Family(
    "loss-scale",
    "The dynamic loss scale of FP16 is impossible.",
    fails="without:--bf16 --fp16 --hysteresis 0",
    passes="without:--bf16 --fp16 --hysteresis 1",
).later(pretrains, "core/optimizer/grad_scaler.py: assert hysteresis > 0")


@LOSS_SCALE.check(given="--fp16")
def _dynamic_scale(m: Sizes) -> Problems:
    """Without `--loss-scale`, the initial and the least scale, the window and the hysteresis are
    positive, and the least scale is at most the initial one."""
    if not m["--fp16"] or m["--loss-scale"]:
        return
    first, least = "--initial-loss-scale", "--min-loss-scale"
    for flag in (first, least, "--loss-scale-window", "--hysteresis"):
        if m[flag] <= 0:
            yield problem(f"with --fp16, {flag} must be positive, not {m[flag]:g}", flag, "--fp16")
    if m[least] > m[first] > 0:
        yield problem(f"{least} {m[least]:g} is above {first} {m[first]:g}", least, first)


RANGE = Family(
    "value-range",
    "A number is outside the range that Megatron accepts.",
    fails="--seed 0",
    passes="--seed 1",
)
_at_least(RANGE.later(pretrains, "training/initialize.py: should be a positive int"), "--seed", 1)
RANGE.later(pretrains, f"{_TRAINING}: manual_gc_interval >= 0")
_at_least(RANGE, "--manual-gc-interval", 0, "--manual-gc")
_at_least(
    RANGE.later(lambda m: pretrains(m) and not m["--use-torch-fsdp2"]), "--ddp-num-buckets", 1
)
RANGE.later(lambda m: trains_gpt(m) and not m["--multi-latent-attention"])
_at_least(RANGE, "--kv-channels", 1)
_at_least(RANGE, "--num-query-groups", 1, "--group-query-attention")


@RANGE.later(trains_gpt).check(given="--hidden-dropout")
def _dropout(m: Sizes) -> Problems:
    """`--hidden-dropout` lies between 0 and 1."""
    if not 0 <= (value := m["--hidden-dropout"]) <= 1:
        yield problem(f"--hidden-dropout {value:g} is not between 0 and 1", "--hidden-dropout")


_PER_SPLIT = "--train-data-path or --valid-data-path or --test-data-path"
_DATA_CONFIG = "core/datasets/blended_megatron_dataset_config.py"
(
    Family(
        "data-options",
        "The options of the data sets conflict.",
        fails="--train-data-path corpus --split 98,2,0",
        passes="--data-path corpus --split 98,2,0",
    )
    .later(pretrains, f"{_DATA_CONFIG}: split and blend_per_split are incompatible")
    .excludes("--split", _PER_SPLIT)
    .later(pretrains, f"{_DATA_CONFIG}: when using --dataloader-fast-cache-load")
    .needs("--dataloader-fast-cache-load", "--data-cache-path", since=16)
    .excludes("--dataloader-fast-cache-load", "--data-path", since=16)
    .needs("--dataloader-defer-npy-index-mmap", "--data-cache-path", since=16)
    .later(pretrains, f"{_TRAINING}: currently requires --full-validation")
    .needs("--multiple-validation-sets", "--full-validation", since=14)
)

_TOKENIZER_FILES = {
    "GPT2BPETokenizer": ("--vocab-file", "--merge-file"),
    "BertWordPieceLowerCase": ("--vocab-file",),
    "BertWordPieceCase": ("--vocab-file",),
    "SentencePieceTokenizer": ("--tokenizer-model",),
    "GPTSentencePieceTokenizer": ("--tokenizer-model",),
    "Llama2Tokenizer": ("--tokenizer-model",),
    "TikTokenizer": ("--tokenizer-model", "--tiktoken-pattern"),
}
TOKENIZER = Family(
    "tokenizer-args",
    "A tokenizer needs its files or its size.",
    fails=f"{_TYPE} NullTokenizer",
    passes=f"{_TYPE} NullTokenizer --vocab-size 32000",
)


def _states_tokenizer(m: Sizes) -> bool:
    return _is_whole(m) and not m["--use-checkpoint-args"]


TOKENIZER.later(_states_tokenizer).needs(f"{_TYPE}=NullTokenizer", "--vocab-size")
TOKENIZER.later(_states_tokenizer, "training/tokenizer/tokenizer.py: args.merge_file is not None")


@TOKENIZER.check(until=16)
def _tokenizer_files(m: Sizes) -> Problems:
    """GPT-2's tokenizer, the default of pretrain_gpt.py, needs `--vocab-file` and `--merge-file`,
    and BERT's the first. The SentencePiece and Llama 2 tokenizers need `--tokenizer-model`, and
    TikTokenizer also `--tiktoken-pattern`."""
    kind = m[_TYPE] or ("GPT2BPETokenizer" if m.entry_name == "pretrain_gpt.py" else "")
    if absent := [flag for flag in _TOKENIZER_FILES.get(kind, ()) if not m.args.given(flag)]:
        yield problem(f"{kind} needs {' and '.join(absent)}", _TYPE, *absent)
