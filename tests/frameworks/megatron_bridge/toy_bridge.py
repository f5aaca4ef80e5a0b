"""A small checkout that is built as Megatron-Bridge is, without its Megatron-LM submodule."""

PACKAGE = "src/megatron/bridge/"
COMMON, RECIPES = PACKAGE + "recipes/common.py", PACKAGE + "recipes/small.py"
CHECKOUT = {
    PACKAGE + "__init__.py": "from megatron.bridge.models.auto import AutoBridge\n",
    PACKAGE + "models/transformer_config.py": """
        from dataclasses import dataclass
        from megatron.core.transformer import TransformerConfig as Core

        @dataclass
        class TransformerConfig(Core):
            def __post_init__(self):
                pass

            def finalize(self):
                if self.expert_tensor_parallel_size is None and self.expert_model_parallel_size > 1:
                    self.expert_tensor_parallel_size = 1
                Core.__post_init__(self)
    """,
    PACKAGE + "training/config.py": """
        from dataclasses import dataclass
        from megatron.core.optimizer import OptimizerConfig
        from megatron.training.config import CheckpointConfig, TrainingConfig

        @dataclass
        class GPTDatasetConfig:
            seq_length: int = 4096
            packed: bool = False

        @dataclass
        class ConfigContainer:
            model: object
            train: TrainingConfig
            optimizer: OptimizerConfig
            checkpoint: CheckpointConfig
            dataset: GPTDatasetConfig
            peft: object = None

        def runtime_config_update(cfg):
            cfg.model.finalize()
            if cfg.peft:
                assert cfg.checkpoint.load is not None or cfg.checkpoint.start_path, "needs weights"
            if cfg.dataset.packed and cfg.train.micro_batch_size > 1:
                raise ValueError("packing needs a micro batch of 1")
            assert cfg.model.seq_length == cfg.dataset.seq_length, "the lengths differ"
    """,
    COMMON: """
        from megatron.bridge import AutoBridge
        from megatron.bridge.training.config import *

        def base(model):
            cfg = ConfigContainer(
                model=AutoBridge.from_hf_pretrained(model).to_megatron_provider(),
                train=TrainingConfig(
                    global_batch_size=32,
                    micro_batch_size=2,
                    manual_gc=True,
                ),
                optimizer=OptimizerConfig(use_distributed_optimizer=True),
                checkpoint=CheckpointConfig(start_path=None),
                dataset=GPTDatasetConfig(),
            )
            cfg.model.seq_length = 4096
            cfg.model.recompute_granularity = "full"
            cfg.model.recompute_num_layers = 1
            return cfg
    """,
    PACKAGE + "recipes/__init__.py": "from megatron.bridge.recipes.small import *\n",
    PACKAGE + "training/utils.py": "def process_config_with_overrides(config, cli_overrides): ...",
    "scripts/training/run_recipe.py": """
        import argparse
        from megatron.bridge.training.utils import process_config_with_overrides
        from recipe_runner import sync_model_dataset_sequence_length

        def find_library_recipe(name): ...

        def run_config(*, config): ...

        def main():
            parser = argparse.ArgumentParser(allow_abbrev=False)
            parser.add_argument("--recipe", required=True)
            parser.add_argument("-tp", "--tensor_model_parallel_size", type=int)
            args, overrides = parser.parse_known_args()
            for word in overrides:
                if word.startswith("-"):
                    parser.error(f"Unknown option: {word}")
            if args.tensor_model_parallel_size:
                size = args.tensor_model_parallel_size
                overrides = [f"model.tensor_model_parallel_size={size}", *overrides]
            config = find_library_recipe(args.recipe)()
            config = process_config_with_overrides(config, cli_overrides=overrides)
            sync_model_dataset_sequence_length(config)
            run_config(config=config)
    """,
    "scripts/training/recipe_runner.py": """
        def sync_finetuning_cp_invariants(config, *, mode):
            return config

        def sync_offline_packing_alignment(config):
            return config

        def sync_model_dataset_sequence_length(config):
            config.model.seq_length = config.dataset.seq_length
    """,
}
HEADER = "from megatron.bridge.recipes.common import ConfigContainer, base\n"


def recipe(name, *settings, model="Qwen/Qwen3-8B"):
    """Its settings start on its fourth line, after an empty one."""
    lines = [f'cfg = base("{model}")', *(f"cfg.{each}" for each in settings), "return cfg"]
    return f"\ndef {name}() -> ConfigContainer:\n" + "".join(f"    {each}\n" for each in lines)
