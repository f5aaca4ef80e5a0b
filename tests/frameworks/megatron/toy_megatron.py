"""A small package with the shape of Megatron's start-up and training, and checks of its own."""

ARGUMENTS = "megatron/training/arguments.py"
MODEL = "megatron/core/config.py"
TRAINING = "megatron/training/training.py"
LAYERS = "megatron/core/layers.py"
NEW_CHECKS = "    # new checks\n"
SOURCE = {
    "megatron/core/package_info.py": "MAJOR = 0\nMINOR = 19\n",
    ARGUMENTS: """\
import argparse
import dataclasses
import os

from megatron.core.config import Backend, Config

SIZES = ["num-layers", "hidden-size", "num-attention-heads", "seq-length", "num-experts",
         "max-position-embeddings", "micro-batch-size", "global-batch-size", "train-iters"]


def add_arguments(parser):
    group = parser.add_argument_group("sizes")
    for name in SIZES:
        group.add_argument("--" + name, type=int)
    for kind in ("tensor-model", "pipeline-model", "expert-model", "context"):
        group.add_argument(f"--{kind}-parallel-size", type=int, default=1)
    group.add_argument("--expert-tensor-parallel-size", type=int)
    group.add_argument("--ffn-hidden-size", type=int)
    group.add_argument("--sequence-parallel", action="store_true")
    group.add_argument("--disable-bias-linear", action="store_false", dest="add_bias")
    group.add_argument("--optimizer", default="adam", choices=["adam", "sgd", "ademamix"])
    group.add_argument("--backend", type=lambda name: Backend[name], choices=list(Backend))
    group.add_argument("--warm-steps", type=int, default=0)
    return parser


def parse_args(extra_args_provider=None, ignore_unknown_args=False):
    parser = add_arguments(argparse.ArgumentParser())
    if extra_args_provider is not None:
        parser = extra_args_provider(parser)
    args = parser.parse_args()
    args.world_size = int(os.getenv("WORLD_SIZE", "1"))
    return args


def validate_args(args, defaults={}):
    for key in defaults:
        if getattr(args, key, None) is None:
            setattr(args, key, defaults[key])
    # new checks
    model_size = args.tensor_model_parallel_size * args.pipeline_model_parallel_size
    assert args.world_size % model_size == 0
    args.data_parallel_size = args.world_size // model_size
    if args.optimizer == "ademamix":
        steps = args.train_iters
        assert args.warm_steps < steps, f"{args.warm_steps} warm steps do not fit in {steps}"


def core_transformer_config_from_args(args):
    names = [field.name for field in dataclasses.fields(Config)]
    return Config(**{name: getattr(args, name) for name in names if hasattr(args, name)})
""",
    MODEL: """\
import enum
from dataclasses import dataclass


class Backend(enum.Enum):
    flash = 1
    fused = 2


@dataclass
class Config:
    num_attention_heads: int = 0
    tensor_model_parallel_size: int = 1

    def __post_init__(self):
        if self.num_attention_heads % self.tensor_model_parallel_size:
            raise ValueError("the heads do not divide")
""",
    "megatron/training/global_vars.py": """\
def init_num_microbatches_calculator(batch, micro_batch_size, data_parallel_size):
    assert batch % (micro_batch_size * data_parallel_size) == 0


def set_global_variables(args):
    init_num_microbatches_calculator(
        args.global_batch_size, args.micro_batch_size, args.data_parallel_size
    )
""",
    "megatron/training/initialize.py": """\
import torch

from megatron.training.global_vars import get_args


def initialize_model_parallel(pipeline_size):
    assert pipeline_size < torch.distributed.get_world_size(), "one stage on every GPU"


def _initialize_distributed(store):
    initialize_model_parallel(get_args().pipeline_model_parallel_size)
""",
    "pretrain_gpt.py": """\
from megatron.training.arguments import parse_args, validate_args
from megatron.training.training import pretrain


def add_own(parser):
    parser.add_argument("--teacher", choices=["small", "large"])
    return parser


if __name__ == "__main__":
    validate_args(parse_args(extra_args_provider=add_own), {"train_iters": 10})
    pretrain()
""",
    TRAINING: """\
import torch

from megatron.core import layers, parallel_state
from megatron.training.arguments import core_transformer_config_from_args
from megatron.training.global_vars import get_args


def get_model(config):
    pipeline = parallel_state.get_pipeline_group()
    return layers.Model(config, is_last=pipeline.rank() == pipeline.size() - 1)


def train_step(model):
    model.train()


def pretrain():
    args = get_args()
    parallel_state.initialize_model_parallel(
        args.tensor_model_parallel_size, args.pipeline_model_parallel_size
    )
    with torch.device("meta"):
        model = get_model(core_transformer_config_from_args(args))
    # new checks
    while True:
        train_step(model)
""",
    "megatron/core/parallel_state.py": """\
_TENSOR_MODEL_PARALLEL_GROUP = _PIPELINE_MODEL_PARALLEL_GROUP = None


def initialize_model_parallel(tensor_model_parallel_size, pipeline_model_parallel_size):
    global _TENSOR_MODEL_PARALLEL_GROUP, _PIPELINE_MODEL_PARALLEL_GROUP
    _TENSOR_MODEL_PARALLEL_GROUP, _PIPELINE_MODEL_PARALLEL_GROUP = make_groups()


def get_pipeline_group():
    return _PIPELINE_MODEL_PARALLEL_GROUP


def get_tensor_group():
    return _TENSOR_MODEL_PARALLEL_GROUP
""",
    LAYERS: """\
import torch

from megatron.core import parallel_state

try:
    import transformer_engine as te

    HAVE_TE = True
except ImportError:
    HAVE_TE = False


def divide(size, parts):
    assert size % parts == 0, f"{size} is not divisible by {parts}"
    return size // parts


def build_module(spec, **options):
    try:
        return spec.module(**options)
    except Exception as error:
        raise type(error)(f"{error} in {spec.module.__name__}")


class Layer(te.Linear):
    def __init__(self, config, layer_number):
        super().__init__(config)
        self.config = config
        self.weight = torch.nn.Parameter(torch.empty(8), self)
        parts = parallel_state.get_tensor_group().size()
        self.heads = divide(self.config.num_attention_heads, parts)


class Spec:
    module = Layer if HAVE_TE else None


SPEC = Spec()


class Model(torch.nn.Module):
    def __init__(self, config, is_last):
        self.layers = [build_module(SPEC, config=config, layer_number=each) for each in range(4)]
        # new model
""",
}
SOURCE["megatron/training/global_vars.py"] += "\n\ndef get_args():\n    return _ARGS\n"
