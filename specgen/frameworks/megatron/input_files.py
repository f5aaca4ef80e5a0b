"""The checkpoint, data and tokenizer of a Megatron launch, where they are on this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.core.registry import define
from specgen.core.sizes import UnknownSize
from specgen.frameworks.checkpoints import (
    CHECKPOINT,
    TRACKER,
    Fault,
    distributed_shards,
    names_in,
    rank_folders,
    start_of,
    tracked_step,
)
from specgen.frameworks.framework import Launch
from specgen.frameworks.inputs import Input, named_inputs
from specgen.frameworks.megatron.arguments import EP, PP, TP, AlreadyReported, Arguments
from specgen.frameworks.megatron.installed import chosen_release

DATA_FILES = define(
    "data-files",
    "warning",
    """A data set or a tokenizer is on this machine, but not in the form that the flag needs.

Megatron adds `.bin` and `.idx` to a data path, so the path must be their common prefix:

    --data-path data/web_text_document.bin

Give the prefix, here `data/web_text_document`. Also reported are a prefix with only one of its two
files, and a tokenizer's file that is a Git LFS pointer or is missing beside the other one. A path
of which nothing is here is not checked.""",
    subject="Launch scripts",
)
_DATA = ("--data-path", "--train-data-path", "--valid-data-path", "--test-data-path")
_INDEXED = re.compile(r"(?:.*/)?pretrain_(?:gpt|bert|t5|mamba|hybrid)\.py")
_NOT_INDEXED = ("--mock-data", "--sft")
_TOKENIZERS = {
    "GPT2BPE": ("--vocab-file", "--merge-file"),
    "BertWordPiece": ("--vocab-file",),
    **dict.fromkeys(("SentencePiece", "Llama2", "TikToken"), ("--tokenizer-model",)),
}
"""The flags that name a file, by a part of the tokenizer's type."""
_CHOOSING = ("--non-persistent-ckpt-type", "--ckpt-step")


def check_input_files(launch: Launch) -> Iterator[Finding]:
    own = launch.megatron
    if own is None or own.layout_only or (own.entry and not _INDEXED.fullmatch(own.entry)):
        return  # Another entry may read its files in another way.
    if not any(flag in own.args for flag in _NOT_INDEXED):
        for data in (each for flag in _DATA for each in named_inputs(launch, flag)):
            with suppress(OSError):
                yield from _data_set(data)
    with suppress(OSError):
        yield from _tokenizer(launch)
    for flag in ("--load", "--pretrained-checkpoint"):
        for load in (each for each in named_inputs(launch, flag) if os.path.isdir(each.path)):
            args = Arguments(own, chosen_release(launch.context).release)
            saved = [each.path for each in named_inputs(launch, "--save")]
            try:
                for inner, (message, hint) in _checkpoint(load, flag, args, saved):
                    shown = os.path.normpath(os.path.join(load.written, inner))
                    yield CHECKPOINT.at(load.span, f"the checkpoint {shown} {message}", hint=hint)
            except (UnknownSize, OSError) as why:
                yield Unchecked(CHECKPOINT.id, own.span.path, str(why))
            except AlreadyReported:
                pass
            if os.path.exists(os.path.join(load.path, TRACKER)):
                return  # The pretrained checkpoint is read only until there is one to resume.


def _data_set(data: Input) -> Iterator[Diagnostic]:
    path, written, span = data
    lost = [ending for ending in (".bin", ".idx") if not os.path.exists(path + ending)]
    if len(lost) == 1:
        yield DATA_FILES.at(span, f"the data set {written} has no {lost[0]} file")
    elif lost:
        folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
        stem = re.escape(re.sub(r"\.(?:bin|idx|jsonl?)$", "", name)) if name else ".+"
        like = re.compile(rf"({stem}(?:_\w+_(?:document|sentence))?)\.idx")
        if meant := [found[1] for each in names_in(folder) if (found := like.fullmatch(each))]:
            message = (
                f"Megatron adds .bin and .idx to the data path, and {written}.idx does not exist"
            )
            prefix = os.path.join(os.path.dirname(written) if name else written, meant[0])
            yield DATA_FILES.at(span, message, hint=f"give the prefix {prefix}")


def _tokenizer(launch: Launch) -> Iterator[Diagnostic]:
    assert launch.megatron is not None
    stated = launch.megatron.args.get("--tokenizer-type")
    name = " ".join(stated.words) if stated else ""
    flags = next((flags for kind, flags in _TOKENIZERS.items() if kind in name), ())
    named = [each for flag in flags for each in named_inputs(launch, flag)]
    folders = {os.path.dirname(each.path) for each in named if os.path.isfile(each.path)}
    for path, written, span in named_inputs(launch, "--tokenizer-model"):
        is_folder = name == "HuggingFaceTokenizer" and os.path.isdir(path)
        if is_folder and not re.search(r"token|vocab|\.model", " ".join(names_in(path))):
            yield DATA_FILES.at(span, f"{written} holds no file of a tokenizer")
    for path, written, span in named:
        if os.path.isdir(path):
            yield DATA_FILES.at(span, f"{name} reads a file, but {written} is a folder")
        elif start_of(path).startswith(b"version https://git-lfs"):
            yield DATA_FILES.at(span, f"{written} is a Git LFS pointer", hint="run `git lfs pull`")
        elif not os.path.exists(path) and os.path.dirname(path) in folders:
            yield DATA_FILES.at(span, f"the tokenizer's file {written} does not exist")


def _checkpoint(
    load: Input, flag: str, args: Arguments, saved: list[str]
) -> Iterator[tuple[str, Fault]]:
    """Yield each fault with the folder under `load` that has it. The launch saves to `saved`."""
    if other := next((each for each in _CHOOSING if each in args.settings), None):
        raise UnknownSize(f"{other} chooses the checkpoint")
    names, step = names_in(load.path), tracked_step(load.path)
    if TRACKER not in names:
        falls_back = flag == "--load" and "--pretrained-checkpoint" in args.settings
        if not falls_back and load.path not in saved:
            yield from (("", fault) for fault in _without_tracker(names))
        return
    if not re.fullmatch(r"\d{1,12}|release", step):
        yield "", Fault(f"has no iteration in its {TRACKER}")
        return
    name = step if step == "release" else f"iter_{int(step):07}"
    if name not in names:
        yield "", Fault(f"has no folder {name}, which its {TRACKER} names")
    else:
        yield from ((name, fault) for fault in _iteration(os.path.join(load.path, name), args))


def _without_tracker(names: list[str]) -> Iterator[Fault]:
    """Report a checkpoint without a tracker file. A folder with nothing saved yet is fine."""
    hint = None
    if any(re.fullmatch(r"iter_\d{7,}|release", name) for name in names):
        hint = f"write the iteration, or `release`, into {TRACKER}"
    elif any(re.fullmatch(r"mp_rank_[\d_]+|.*\.distcp", name) for name in names):
        hint = "give the folder above it"
    elif any(name.endswith(".safetensors") for name in names):
        hint = "convert it from the Hugging Face format"
    if hint:
        yield Fault(f"has no {TRACKER}, so Megatron loads nothing from it", hint)


def _iteration(folder: str, args: Arguments) -> Iterator[Fault]:
    names = names_in(folder)
    if "metadata.json" in names:
        if args["--ckpt-format"] == "torch" and not args["--auto-detect-ckpt-format"]:
            hint = "add --auto-detect-ckpt-format"
            yield Fault("is a distributed one, which --ckpt-format torch cannot load", hint)
        elif b'"torch_dist"' in start_of(os.path.join(folder, "metadata.json"), 1_000):
            yield from distributed_shards(folder)
    elif any(name.startswith("mp_rank_") for name in names):
        yield from rank_folders(folder, args[TP], args[PP], args[EP] or 1)
    elif ".metadata" in names:
        yield from distributed_shards(folder)
    else:
        yield Fault("has no metadata.json, .metadata or mp_rank folder", "the save did not finish")
