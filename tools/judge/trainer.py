"""Runs Megatron's entry script up to its first backward pass, and says where it stopped."""

from __future__ import annotations

import argparse
import gc
import json
import logging
import os
import re
import resource
import runpy
import sys
import tempfile
import traceback
import typing
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import typing_extensions

from judge.edits import GPUS, Case, command_line
from judge.no_gpu import ShapesOnly, pretend_to_have_gpus
from judge.packages import Blank, install_stand_ins

_CPU_SECONDS = 10
# These compile, read or write files, or start other processes.
_SKIPPED = (
    *("_compile_dependencies", "set_jit_fusion_options", "_initialize_tp_communicators"),
    *("_set_tensorboard_writer", "_set_wandb_writer", "_set_one_logger", "_set_adlr_autoresume"),
    *("init_persistent_async_worker", "append_to_progress_log", "_print_args", "get_nccl_options"),
    *("set_ideal_affinity_for_current_gpu", "maybe_force_nccl_backend_init"),
)
# Megatron's own code takes the place of Transformer Engine's fused kernels in these.
_FUSABLE = (
    *("permute", "unpermute", "sort_chunks_by_idxs", "topk_routing_with_score_function"),
    *("compute_routing_scores_for_aux_loss", "switch_load_balancing_loss_func"),
)
# The stage of a refusal is that of the innermost function on its stack that is named here.
_STAGES = {
    "start-up": "parse_args|validate_args|set_global_variables|_initialize_distributed"
    "|core_transformer_config_from_args",
    "tokenizer": "build_tokenizer",
    "configs": "pretrain_cfg_container_from_args|get_megatron_(optimizer|ddp)_config"
    "|_set_random_seed",
    "model": "get_model|build_distributed_models|(gpt|hybrid)_config_from_args",
    "optimizer": "get_megatron_(muon_)?optimizer",
    "scheduler": "get_optimizer_param_scheduler",
    "data": "build_train_valid_test_data_iterators",
    "train-loop": "train",
    "schedule": "train_step",
    "forward": "forward_step",
}
_REFUSALS = re.compile(
    "ZeroDivisionError|TypeError.*(NoneType|missing . required)|SystemExit|IndexError|EinopsError"
    "|RuntimeError.*(shape|size|broadcast a dimension|out of range|not in range)"
    "|is not divisible|GEMM not possible|dropout probability"
)
_ABOUT_THE_MACHINE = re.compile(
    r"Blank|ImportError|ModuleNotFound|install|not available|\bHAVE_|version|>= ?\d+\.\d|[Mm]eta\b"
    "|invalid combination|Transformer Engine wrapper|not detected in pytorch"
)


class Trained(BaseException):
    """The forward passes are over."""


def _stop(*_: Any, **__: Any) -> None:
    raise Trained


def _replace(name: str, make: Callable[[Any], Any]) -> None:
    """Replace a function in each of Megatron's modules that has imported it."""
    for module in [each for key, each in sys.modules.items() if key.startswith("megatron.")]:
        if name in vars(module):
            setattr(module, name, make(vars(module)[name]))


class Samples(torch.utils.data.Dataset):
    def __init__(self, config: Any) -> None:
        self.length, self.masked = config.sequence_length, config.create_attention_mask
        self.split = None

    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, _: int) -> dict[str, torch.Tensor]:
        tokens = torch.zeros(self.length, dtype=torch.int64)
        sample = dict.fromkeys(("tokens", "labels", "position_ids"), tokens)
        mask = {"attention_mask": torch.ones(1, self.length, self.length).bool()}
        return sample | {"loss_mask": torch.ones(self.length)} | (mask if self.masked else {})


def _tokenizer(build: Any) -> Any:
    """The null tokenizer, which needs no files, takes the place of one that names its files."""

    def build_tokenizer(args: Any, **options: Any) -> Any:
        has_files = args.tokenizer_model or args.tokenizer_type.startswith(("GPT2", "Bert"))
        if args.tokenizer_type == "NullTokenizer" or not has_files:
            return build(args, **options)
        other = argparse.Namespace(**vars(args))
        other.tokenizer_type, other.vocab_size = "NullTokenizer", 50256
        tokenizer = build(other, **options)
        args.padded_vocab_size = other.padded_vocab_size
        return tokenizer

    return build_tokenizer


def _unfused(function: Any) -> Any:
    def call(*args: Any, fused: bool = False, **options: Any) -> Any:
        return function(*args, **options)

    return call


def _even_routing(forward: Any) -> Any:
    """The router's choices have no values, so the tokens are dealt to the experts in turn."""

    @wraps(forward)
    def route(router: Any, *args: Any, **options: Any) -> Any:
        probs, chosen = forward(router, *args, **options)
        tokens, count = chosen.shape
        if chosen.dtype != torch.bool:
            return probs, torch.arange(tokens * count).view(tokens, count) % router.num_experts
        turns = torch.arange(count) - router.topk * torch.arange(tokens).unsqueeze(1)
        return probs, turns % count < router.topk

    return route


def _once_for_each_kind(forward: Any) -> Any:
    """A layer returns what it is given, so one of each kind is enough."""
    seen = set()

    @wraps(forward)
    def run(layer: Any, *args: Any, **options: Any) -> Any:
        kind = type(layer.self_attention), type(layer.mlp)
        if kind in seen:
            return (args[0] if args else options["hidden_states"]).clone(), None
        seen.add(kind)
        return forward(layer, *args, **options)

    return run


def load_megatron(source: Path) -> None:
    """Import all of it once, so that a case costs only a fork."""
    sys.path.insert(0, str(source))
    typing.override = typing_extensions.override  # It is new in Python 3.12.
    import_module("torch._dynamo")
    install_stand_ins()
    pretend_to_have_gpus()
    for entry in source.glob("pretrain_[ghm]*.py"):
        import_module(entry.stem)
    for name in _SKIPPED:
        _replace(name, lambda _: lambda *_, **__: None)
    for name in _FUSABLE:
        _replace(name, _unfused)
    _replace("_set_cuda_rng_state", lambda _: Blank)
    _replace("load_checkpoint", lambda _: lambda *_, **__: (0, 0))
    _replace("build_tokenizer", _tokenizer)
    _replace("backward_step", lambda _: _stop)
    torch.autograd.Variable._execution_engine = argparse.Namespace(run_backward=_stop)
    core = import_module("megatron.core")
    builder = core.datasets.blended_megatron_dataset_builder.BlendedMegatronDatasetBuilder
    builder.build = lambda self: [Samples(self.config)] * 3
    loader = torch.utils.data.DataLoader
    torch.utils.data.DataLoader = lambda data, batch_sampler, **_: loader(
        data, batch_sampler=batch_sampler
    )
    router = core.transformer.moe.router.TopKRouter
    router.forward = _even_routing(router.forward)
    layer = core.transformer.transformer_layer.TransformerLayer
    layer.forward = _once_for_each_kind(layer.forward)
    core.fusions.fused_softmax.FusedScaleMaskSoftmax.is_kernel_available = Blank
    gc.freeze()


def megatron_parser() -> argparse.ArgumentParser:
    """Every release hands its whole parser to the entry script, to add flags."""
    parsers = []
    sys.argv[1:] = []
    arguments = import_module("megatron.training.arguments")
    arguments.parse_args(lambda parser: parsers.append(parser) or parser)
    return parsers[0]


def _explain(error: BaseException, source: Path) -> Case:
    """A failure of the stand-ins, or one about what is installed, is no verdict."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(str(source))]
    message = f"{type(error).__name__}: {error}"
    raised = isinstance(error, AssertionError) or (own[-1].line or "").startswith("raise")
    refused = (raised and own[-1] is frames[-1]) or _REFUSALS.search(message)
    is_stage = (
        stage
        for frame in reversed(own)
        for stage, names in _STAGES.items()
        if re.fullmatch(names, frame.name)
    )
    ours = _ABOUT_THE_MACHINE.search(message) or "is_meta" in (own[-1].line or "")
    return {
        "verdict": "reject" if refused and not ours else "unjudged",
        "stage": next(is_stage, "other"),
        "site": f"{Path(own[-1].filename).relative_to(source)}:{own[-1].lineno}",
        "message": message[:200] if str(error) else own[-1].line,
    }


def _stay_on_this_machine(event: str, _: Any) -> None:
    if event in ("socket.connect", "socket.bind", "subprocess.Popen", "os.system"):
        raise PermissionError(f"the judge allows no {event}")


def _run(case: Case, rank: int, source: Path) -> Case:
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    sys.addaudithook(_stay_on_this_machine)
    logging.disable()
    gc.disable()
    os.environ.update(case["env"], RANK=str(rank), WORLD_SIZE=str(GPUS))
    sys.argv[1:] = command_line(case)
    try:
        with ShapesOnly():
            runpy.run_path(str(source / case["entry"]), run_name="__main__")
    except Trained:
        stages = import_module("megatron.training").get_args().pipeline_model_parallel_size
        return {"verdict": "ok", "last_stage": GPUS - GPUS // stages}
    except BaseException as error:
        return _explain(error, source)
    return {"verdict": "unjudged", "message": "it ended without a training step"}


def _in_a_process(case: Case, rank: int, source: Path) -> Case:
    """Megatron's state is global, so each rank of each case gets a process."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        if child := os.fork():
            os.waitpid(child, 0)
            crashed = {"verdict": "unjudged", "message": "it crashed, or took too long"}
            return json.loads(answer.read_text()) if answer.exists() else crashed
        try:
            os.chdir(folder)
            sys.stdout = sys.stderr = Path("output").open("w")  # noqa: SIM115
            answer.write_text(json.dumps(_run(case, rank, source)))
        finally:
            os._exit(0)


def verdict(case: Case, source: Path) -> Case:
    """The case with its `verdict`: ok, reject or unjudged."""
    answer = _in_a_process(case, 0, source)
    if rank := answer.pop("last_stage", 0):
        answer = _in_a_process(case, rank, source)
        answer.pop("last_stage", 0)
    return case | answer
