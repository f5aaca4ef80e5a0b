"""A verl checkout's own checks, and a fork's own config."""

import pytest

from tests.shell.helpers import ACTOR, diagnostics, layouts, rules, unchecked, verl
from tests.support import write_tree

KEYS = """
    algorithm: {adv_estimator: gae}
    data: {train_batch_size: 1024}
    trainer: {nnodes: 1, n_gpus_per_node: 8}
    actor_rollout_ref:
      rollout: {name: vllm, tensor_model_parallel_size: 2}
      actor:
        _target_: verl.workers.config.ActorConfig
        use_dynamic_bsz: false
        ppo_mini_batch_size: 256
        batch: ${oc.select:data.train_batch_size,1}
"""
OLD = {
    "verl/version/version": "0.4.1",
    "verl/trainer/main_ppo.py": "",
    "verl/trainer/config/ppo_trainer.yaml": KEYS,
    "verl/trainer/ppo/ray_trainer.py": """
        class RayPPOTrainer:
            def _validate_config(self):
                config, actor = self.config, self.config.actor_rollout_ref.actor
                assert config.data.train_batch_size >= actor.ppo_mini_batch_size
    """,
}
NEW = {
    "verl/version/version": "0.7.0",
    "verl/trainer/main_ppo.py": "",
    "verl/trainer/config/_generated_ppo_trainer.yaml": KEYS,
    "verl/utils/config.py": """
        def omega_conf_to_dataclass(config): ...

        def validate_config(config, use_reference_policy, use_critic):
            omega_conf_to_dataclass(config.actor_rollout_ref.get("actor")).validate()
    """,
    "verl/workers/config.py": """
        from dataclasses import dataclass

        @dataclass
        class ActorConfig:
            use_dynamic_bsz: bool
            ppo_mini_batch_size: int
            batch: int

            def validate(self):
                if self.batch < self.ppo_mini_batch_size:
                    raise ValueError(f"{self.batch} is below the mini-batch")
    """,
}


@pytest.mark.parametrize(("checkout", "says"), [(OLD, "assert config.data"), (NEW, "16 is below")])
def test_an_older_checkout_refuses_a_batch_below_its_mini_batch(tmp_path, checkout, says):
    write_tree(tmp_path, checkout)
    script = verl(f"data.train_batch_size=16 {ACTOR}ppo_mini_batch_size=128")
    (found,) = diagnostics(tmp_path, script)
    assert found.rule == "source-assertion" and says in found.message
    assert found.span.line in (3, 4) and found.related[-1].span.path.endswith(".py")
    assert rules(tmp_path, script.replace("=16", "=128")) == []
    assert "source-assertion" in unchecked(tmp_path, script.replace("=128", "=$(probe)"))


def test_a_key_that_its_dataclass_lacks(tmp_path):
    write_tree(tmp_path, NEW)
    (found,) = diagnostics(tmp_path, verl(f"+{ACTOR}tau=1"))
    assert (found.message, found.span.line) == (
        "verl refuses this: ActorConfig has no field tau",
        3,
    )


@pytest.mark.parametrize(
    "files",
    [
        {"verl_x/main.py": '@hydra.main(config_path="./conf", config_name="x_trainer")'},
        {"specgen.yaml": "verl_configs: verl_x/conf"},
    ],
)
def test_a_fork_has_a_config_of_its_own(tmp_path, files):
    script = verl("--config-name=x_trainer trainer.n_gpus_per_node=1", "verl_x.main")
    misspelled = script.replace("trainer.n_gpus_", "trainer.gpus_")
    assert rules(tmp_path, misspelled) == []
    write_tree(tmp_path, files | {"verl_x/conf/_generated_x_trainer.yaml": KEYS})
    assert rules(tmp_path, misspelled) == ["hydra-override"]
    assert layouts(tmp_path, script)[0].roles[0].world == 1
    # Its trainer may start no rollout, so the default TP of 2 is no error on 1 GPU.
    assert rules(tmp_path, script) == []


@pytest.mark.parametrize(("size", "found"), [(2, []), (3, ["verl-fsdp-grid"])])
def test_a_forks_ulysses_size_needs_only_to_divide_its_gpus(tmp_path, size, found):
    keys = KEYS + "        fsdp_config: {ulysses_sequence_parallel_size: 1}\n"
    files = {"specgen.yaml": "verl_configs: conf", "conf/_generated_x_trainer.yaml": keys}
    write_tree(tmp_path, files)
    ulysses = f"{ACTOR}fsdp_config.ulysses_sequence_parallel_size={size}"
    assert rules(tmp_path, verl(f"--config-name=x_trainer {ulysses}", "verl_x.main")) == found


def test_an_older_checkouts_workers_are_followed_once_it_has_no_others(tmp_path):
    rollout = "rollout: {_target_: verl.workers.rollout.Config, "
    files = {
        "verl/trainer/config/_generated_ppo_trainer.yaml": KEYS.replace("rollout: {", rollout),
        "verl/workers/engine_workers.py": "",
        "verl/workers/rollout.py": """
            class Config:
                def __init__(self, name, tensor_model_parallel_size):
                    assert tensor_model_parallel_size < 4
        """,
    }
    write_tree(tmp_path, NEW | files)
    script = verl("actor_rollout_ref.rollout.tensor_model_parallel_size=4")
    assert rules(tmp_path, script) == ["source-assertion"]
    write_tree(tmp_path, {"verl/workers/fsdp_workers.py": ""})
    assert rules(tmp_path, script) == []


def test_a_key_that_the_flattened_copy_lacks_is_looked_up_in_the_config_itself(tmp_path):
    files = {
        "verl_x/main.py": '@hydra.main(config_path="conf", config_name="x_trainer")',
        "verl_x/conf/_generated_x_trainer.yaml": KEYS,
        "verl_x/conf/x_trainer.yaml": KEYS.replace("nnodes: 1", "nnodes: 1, added: 0"),
    }
    write_tree(tmp_path, files)
    assert rules(tmp_path, verl("trainer.added=1", "verl_x.main")) == []
    assert rules(tmp_path, verl("trainer.absent=1", "verl_x.main")) == ["hydra-override"]
