"""Command lines that Hydra 1.3 refuses, each beside one that it accepts."""

import pytest

from tests.shell.helpers import diagnostics, rules, unchecked, verl
from tests.support import write_tree

NAME = "trainer.experiment_name"
ACTOR, REF = (
    f"actor_rollout_ref.{role}.megatron.override_transformer_config" for role in ("actor", "ref")
)
KEYS = f"""
    algorithm: {{adv_estimator: gae}}
    actor_rollout_ref:
      rollout: {{name: '???'}}
      actor:
        use_dynamic_bsz: false
        megatron: {{override_transformer_config: {{recompute_method: null}}}}
      ref:
        megatron:
          override_transformer_config: ${{oc.select:{ACTOR},{{}}}}
    trainer: {{logger: [console]}}
"""


@pytest.mark.parametrize(
    ("fails", "passes", "says"),
    [
        ("data.train_files=~/a", "data.train_files=$HOME/a", "$HOME"),
        ("data.train_files=[~/a]", "data.train_files=\"'~/a'\"", "$HOME"),
        ("data.train_files=~/$(date)", "data.train_files=\"'$(date)~'\"", "$HOME"),
        ('data.train_files="${D:-~/a}"', "data.train_files=${D:-~/a}", "$HOME"),
        (f"{NAME}=é", f"{NAME}='\"é\"'", "`é` needs quotes"),
        (f"{NAME}='a<b'", f"{NAME}='<your_name>'", "`<` needs quotes"),
        (f"{NAME}=a#1", f"{NAME}='a@1|b%?'", "`#` needs quotes"),
        (f"'{NAME}=run(1)'", f"'{NAME}=str(1)'", "`(` needs quotes"),
        (f"'{NAME}=(1)'", f"'{NAME}=run\\(1\\)'", "`(` needs quotes"),
        ("--trainer.nnodes=2", "--config-name=ppo_trainer", "no option --trainer.nnodes"),
        ("--trainer.nnodes 2", "--cfg job --resolve", "no option --trainer.nnodes"),
        ("--config_name x", "--config-n ppo_trainer", "no option --config_name"),
        ("+model_engine=megatron", "model_engine=megatron", "selects a model_engine already"),
        ("++model_engine=dp", "model_engine=dp", "selects a model_engine already"),
    ],
)
def test_anywhere(tmp_path, fails, passes, says):
    (found,) = diagnostics(tmp_path, verl(fails))
    assert found.rule == "hydra-override" and says in found.message
    assert rules(tmp_path, verl(passes)) == []


@pytest.mark.parametrize(
    ("fails", "passes"),
    [
        ("~trainer.nope", "~trainer.logger"),
        ("~trainer.x", "+trainer.x=1 ~trainer.x ~critic"),
        ("~trainer.x.a", "+trainer.x={a:1} ~trainer.x.a"),
        ("~actor_rollout_ref.ref.a", "++actor_rollout_ref={ref:{a:1}} ~actor_rollout_ref.ref.a"),
        (f"{REF}.recompute_method=uniform", f"{ACTOR}.recompute_method=uniform"),
        (f"+{ACTOR}.a=1 {REF}.a=2", f"++{REF}.a=1 {REF}.a=2"),
        (f"+{REF}.b=1 {REF}.a=2", f"{REF}={{a:1}} {REF}.a=2"),
    ],
)
def test_in_a_checkout(tmp_path, fails, passes):
    fails, passes = (verl("model_engine=megatron " + words) for words in (fails, passes))
    assert rules(tmp_path, fails) == []
    assert "hydra-override" in unchecked(tmp_path, fails)
    write_tree(tmp_path, {"verl/trainer/config/_generated_ppo_megatron_trainer.yaml": KEYS})
    assert rules(tmp_path, fails) == ["hydra-override"]
    assert rules(tmp_path, passes) == []


@pytest.mark.parametrize(
    "setting",
    ["D=~/a", "D=~ann/a", "D=~ann", "D=/b:~/a", "D=~+/a", "export D=~/a", ": ${D:=~/a}"],
)
def test_a_tilde_that_bash_expands(tmp_path, setting):
    assert rules(tmp_path, f"{setting}\n" + verl("data.train_files=$D")) == []


def test_a_tilde_in_an_argument(tmp_path):
    write_tree(tmp_path, {"job.sh": verl("data.train_files=$D")})
    assert rules(tmp_path, "env D=~/a bash job.sh") == []
    assert rules(tmp_path, "env 'D=~/a' bash job.sh") == ["hydra-override"]
    assert rules(tmp_path, "setopt MAGIC_EQUAL_SUBST\n" + verl("data.train_files=~/a")) == []


@pytest.mark.parametrize("module", ["recipe.own.main", "plugin verl.trainer.main_ppo"])
def test_another_entry_may_have_options_of_its_own(tmp_path, module):
    assert rules(tmp_path, verl("--own 1", module)) == []


def test_options_inside_an_unknown_mapping_do_not_conflict(tmp_path):
    launch = "model_engine=megatron actor_rollout_ref.actor.megatron.pipeline_model_parallel_size=2"
    assert rules(tmp_path, verl(f"{launch} {ACTOR}=$(probe)")) == []
    both = "pipeline_model_parallel_layout='Et|tL'", "num_layers_in_first_pipeline_stage=1"
    script = verl(" ".join([launch, *(f"+{ACTOR}.{each}" for each in both)]))
    assert "pipeline-option-conflict" in rules(tmp_path, script)


def test_a_nested_mapping_is_split_by_the_grammar(tmp_path):
    rollout = "'++actor_rollout_ref={{rollout:{{stop:[a,b],tensor_model_parallel_size:{}}}}}'"
    assert rules(tmp_path, verl(rollout.format(4))) == []
    assert rules(tmp_path, verl(rollout.format(3))) == ["rollout-world-size"]
