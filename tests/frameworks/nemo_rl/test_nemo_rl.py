"""NeMo-RL's recipes and drivers."""

import subprocess

import pytest

from tests.support import write_tree

BASE, RECIPE = "examples/configs/grpo.yaml", "examples/configs/recipes/llm/small.yaml"
DRIVER = "tests/test_suites/llm/small.sh"
CHECKOUT = {
    "nemo_rl/algorithms/grpo.py": "# explicitly set and equal to",
    "nemo_rl/models/megatron/data.py": "# minimum_pad_factor",
    BASE: """\
        grpo: {num_prompts_per_step: 32, num_generations_per_prompt: 16}
        policy:
          model_name: Qwen/Qwen3-30B-A3B
          train_global_batch_size: 512
          train_micro_batch_size: 4
          make_sequence_length_divisible_by: ${mul:${.megatron_cfg.tensor_model_parallel_size}, 2}
          sequence_packing: {enabled: true}
          dtensor_cfg: {enabled: false, tensor_parallel_size: 1}
          megatron_cfg:
            enabled: true
            tensor_model_parallel_size: 2
            pipeline_model_parallel_size: 4
            context_parallel_size: 1
            expert_model_parallel_size: 1
            expert_tensor_parallel_size: 1
            sequence_parallel: true
          generation:
            backend: vllm
            vllm_cfg: {tensor_parallel_size: 1, async_engine: false}
            colocated: {enabled: true, resources: {num_nodes: null, gpus_per_node: null}}
        cluster: {num_nodes: 2, gpus_per_node: 8}
    """,
    "tests/test_suites/llm/common.env": """\
        set -eou pipefail
        HERE=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
        OWN=$HERE/$(basename $0 .sh).yaml
        CONFIG=$(echo $OWN | sed 's#tests/test_suites#examples/configs/recipes#')
        if [[ ! -f $CONFIG ]]; then echo missing; exit 1; fi
    """,
}
MEGATRON, VLLM = "policy.megatron_cfg.", "policy.generation.vllm_cfg."
APART = "policy.generation.colocated.enabled=false policy.generation.colocated.resources."
DTENSOR = f"{MEGATRON}enabled=false policy.dtensor_cfg.enabled=true policy.dtensor_cfg."


def driver(overrides="", nodes=2):
    return (
        'source "$(dirname "$0")/common.env"\n'
        f"# ===== BEGIN CONFIG =====\nNUM_NODES={nodes}\n# ===== END CONFIG =====\n"
        f"uv run examples/run_grpo.py --config $CONFIG {overrides} $@\n"
    )


@pytest.fixture
def check(specgen, tmp_path):
    def run(path, recipe="", files=None):
        own = {RECIPE: f"defaults: ../../grpo.yaml\ncheckpointing: {{}}\n{recipe}"}
        write_tree(tmp_path, CHECKOUT | own | (files or {}))
        return specgen(tmp_path, "validate", path, "--format=json").json["diagnostics"]

    return run


@pytest.mark.parametrize(
    ("rule", "fails", "passes"),
    [
        ("world-size", "cluster.gpus_per_node=2", "cluster.gpus_per_node=4"),
        (
            "expert-world-size",
            f"{MEGATRON}expert_model_parallel_size=8",
            f"{MEGATRON}expert_model_parallel_size=4",
        ),
        (
            "world-size",
            f"{DTENSOR}tensor_parallel_size=4 cluster.gpus_per_node=1",
            f"{DTENSOR}tensor_parallel_size=4",
        ),
        ("heads-tp", f"{DTENSOR}tensor_parallel_size=8", f"{DTENSOR}tensor_parallel_size=2"),
        ("global-batch", "policy.train_global_batch_size=1", "policy.train_global_batch_size=2"),
        (
            "global-batch",
            "policy.train_global_batch_size=4 policy.sequence_packing.enabled=false",
            "policy.train_global_batch_size=8 policy.sequence_packing.enabled=false",
        ),
        ("nemo-rl-rollout-batch", "grpo.num_prompts_per_step=16", "grpo.num_prompts_per_step=64"),
        (
            "nemo-rl-padding",
            f"{MEGATRON}context_parallel_size=2",
            f"{MEGATRON}context_parallel_size=2 policy.make_sequence_length_divisible_by=8",
        ),
        ("nemo-rl-backend", "policy.dtensor_cfg.enabled=true", f"{DTENSOR}enabled=true"),
        (
            "nemo-rl-backend",
            "+policy.dynamic_batching.enabled=true",
            "+policy.dynamic_batching.enabled=false",
        ),
        ("nemo-rl-cluster", f"{APART}num_nodes=2", f"{APART}num_nodes=1 {APART}gpus_per_node=8"),
        ("nemo-rl-cluster", f"{APART}num_nodes=1", f"{APART}num_nodes=1 {APART}gpus_per_node=8"),
        ("nemo-rl-cluster", f"{APART}gpus_per_node=8", f"{APART}num_nodes=$(probe)"),
        ("nemo-rl-generation", f"{VLLM}tensor_parallel_size=32", f"{VLLM}tensor_parallel_size=16"),
        (
            "nemo-rl-generation",
            f"+{VLLM}pipeline_parallel_size=2",
            f"+{VLLM}pipeline_parallel_size=2 {VLLM}async_engine=true",
        ),
        ("hydra-override", "grpo.seed=1", "+grpo.seed=1 grpo.seed=2"),
        ("hydra-override", "+cluster.gpus_per_node=8", "++cluster.gpus_per_node=8"),
        (
            "nemo-rl-allocation",
            "cluster.num_nodes=1",
            "cluster.num_nodes=1 +env.nemo_gym.num_gpu_nodes=1",
        ),
        ("nemo-rl-allocation", "cluster.num_nodes=4", "cluster.num_nodes=$(probe)"),
    ],
)
def test_rules(check, rule, fails, passes):
    assert {each["rule"] for each in check(DRIVER, files={DRIVER: driver(fails)})} == {rule}
    assert check(DRIVER, files={DRIVER: driver(passes)}) == []


def test_a_finding_points_at_the_parent_that_set_the_value(check):
    (found,) = check(RECIPE, "cluster: {num_nodes: 1, gpus_per_node: 4}")
    assert found["message"] == "4 GPUs cannot hold the model grid TP 2 x PP 4 x CP 1 = 8"
    assert found["path"] == BASE and found["related"][-1]["path"] == RECIPE


@pytest.mark.parametrize(
    ("recipe", "origin"),
    [
        (
            "policy: {generation: {colocated: {enabled: false, resources: {num_nodes: 1}}}}\n"
            "cluster: {gpus_per_node: 4}",
            "2 nodes x 4, less 1 node for generation",
        ),
        (
            "data: {train: [{env_name: reward_model}]}\ncluster: {num_nodes: 1}\n"
            "env: {reward_model: {enabled: true, resources: {gpus_per_node: 4}}}",
            "1 node x 8, less 4 GPUs for rewards",
        ),
        (
            "cluster: {num_nodes: 3, gpus_per_node: 4}\n"
            "on_policy_distillation: {enabled: true, non_colocated_teachers: {enabled: true},\n"
            "  teacher_model_by_agent_name: {a: one, b: one, c: two}}",
            "3 nodes x 4, less 2 nodes for teachers",
        ),
    ],
)
def test_other_roles_take_their_gpus_first(check, recipe, origin):
    (found,) = (each for each in check(RECIPE, recipe) if each["rule"] == "world-size")
    assert f"4 GPUs = {origin}" in [note["message"] for note in found["related"]]


def test_parents_are_merged_in_order(specgen, tmp_path):
    files = {
        "a.yaml": "cluster: {num_nodes: 4}\npolicy: {generation: null}",
        "b.yaml": f"defaults: [{BASE}, a.yaml]\ngrpo: {{}}\ncluster: {{num_nodes: '???'}}",
        "c.yaml": "defaults: b.yaml\ncluster: {_override_: true, num_nodes: 1}",
    }
    write_tree(tmp_path, CHECKOUT | files)
    for name, world in (("b.yaml", 32), ("c.yaml", None)):
        (launch,) = specgen(tmp_path, "layout", name, "--format=json").json["launches"]
        assert [(role["role"], role["world"]) for role in launch["roles"]] == [("policy", world)]


@pytest.mark.parametrize(("parent", "says"), [("../gone.yaml", "not exist"), ("small.yaml", "own")])
def test_a_parent_that_cannot_be_read(check, parent, says):
    (found,) = check(RECIPE, files={RECIPE: f"defaults: {parent}\npolicy: {{}}"})
    assert (found["rule"], found["line"]) == ("nemo-rl-recipe", 1) and says in found["message"]


def test_an_interpolation_may_lead_back_to_itself(check):
    assert (
        check(RECIPE, "cluster: {num_nodes: '${.gpus_per_node}', gpus_per_node: '${.num_nodes}'}")
        == []
    )


def test_another_projects_config_is_left_alone(check):
    assert check("x.yaml", files={"x.yaml": "defaults:\n  - gone.yaml\npolicy: {lr: 1}"}) == []


def test_a_recipe_is_checked_as_its_driver_starts_it(check):
    files = {DRIVER: driver("cluster.gpus_per_node=8")}
    assert check(RECIPE, "cluster: {gpus_per_node: 2}", files) == []


def test_a_launcher_beside_the_recipe_may_resize_it(check):
    files = {RECIPE.replace("small.yaml", "launch.sh"): 'COMMAND="cluster.num_nodes=$N"'}
    (found,) = check(RECIPE, "cluster: {gpus_per_node: 2}", files)
    assert (found["rule"], found["severity"]) == ("world-size", "warning")


def test_a_dtensor_teacher_gets_the_padding_of_the_policy(check):
    recipe = """
        distillation: {num_prompts_per_step: 32, num_generations_per_prompt: 16}
        policy: {make_sequence_length_divisible_by: %d}
        teacher:
          make_sequence_length_divisible_by: %d
          dtensor_cfg: {enabled: true, tensor_parallel_size: 1, context_parallel_size: 2}
    """.replace("\n        ", "\n")
    assert check(RECIPE, recipe % (4, 1)) == []
    (found,) = check(RECIPE, recipe % (2, 4))
    assert found["message"].startswith("policy.make_sequence_length_divisible_by is 2")


def test_a_checkout_from_before_a_rule(check):
    recipe = "policy: {make_sequence_length_divisible_by: 1}"
    assert [each["rule"] for each in check(RECIPE, recipe)] == ["nemo-rl-padding"]
    assert check(RECIPE, recipe, {"nemo_rl/models/megatron/data.py": ""}) == []


def test_the_hook_checks_the_children_of_a_parent(specgen, check, tmp_path):
    assert check(RECIPE, "cluster: {num_nodes: 1}") == []
    git = ["git", "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *arguments], check=True)
    base = tmp_path / BASE
    base.write_text(base.read_text().replace("parallel_size: 4", "parallel_size: 8"))
    subprocess.run([*git, "add", "-A"], check=True)
    (found,) = specgen(tmp_path, "validate", "--hook", BASE, "--format=json").json["diagnostics"]
    assert found["rule"] == "world-size" and found["related"][-1]["path"] == RECIPE


@pytest.mark.parametrize(
    ("override", "rules"),
    [
        ("cluster.gpus_per_node=4", []),
        ("cluster.gpus_per_node=2", ["world-size"]),
        ("cluster.gpus_per_nod=4", ["hydra-override"]),
    ],
)
def test_a_recipe_takes_overrides_from_the_command_line(specgen, tmp_path, override, rules):
    write_tree(tmp_path, CHECKOUT)
    report = specgen(tmp_path, "validate", BASE, "--format=json", "--", override).json
    assert [each["rule"] for each in report["diagnostics"]] == rules


@pytest.mark.parametrize(("moments", "judged"), [("", True), (", exp_avg_dtype: bfloat16", False)])
def test_the_default_precision_aware_optimizer_is_judged(specgen, tmp_path, moments, judged):
    optimizer = f"{{optimizer: adam, use_precision_aware_optimizer: true{moments}}}"
    recipe = f"defaults: ../../grpo.yaml\npolicy: {{megatron_cfg: {{optimizer: {optimizer}}}}}"
    write_tree(tmp_path, CHECKOUT | {RECIPE: recipe})
    report = specgen(tmp_path, "validate", RECIPE, "--format=json", "--gpu-memory=40").json
    assert [each["rule"] for each in report["diagnostics"]] == (["out-of-memory"] if judged else [])


@pytest.mark.parametrize(
    "parent", ["/srv/RL/grpo.yaml", "${oc.env:RL}/grpo.yaml", "../../../../submodule/grpo.yaml"]
)
def test_a_parent_that_may_exist_elsewhere_is_not_checked(specgen, tmp_path, parent):
    write_tree(tmp_path, CHECKOUT | {RECIPE: f"defaults: {parent}\ncluster: {{num_nodes: 3}}"})
    (tmp_path / "submodule").mkdir()
    report = specgen(tmp_path, "validate", RECIPE, "--format=json").json
    assert report["diagnostics"] == []
    assert all(f"{parent} was not found" in each["reason"] for each in report["unchecked"])
    assert "megatron-rules" in {each["rule"] for each in report["unchecked"]}


def test_a_parent_is_found_by_its_path_in_the_image(check):
    recipe = f"defaults: /opt/nemo-rl/{BASE}\ncluster: {{gpus_per_node: 2}}"
    assert [each["rule"] for each in check(RECIPE, files={RECIPE: recipe})] == ["world-size"]


@pytest.mark.parametrize(("gpus", "rules"), [(2, ["world-size"]), (4, [])])
def test_the_command_that_ray_sub_runs_is_checked(check, gpus, rules):
    launch = f"uv run examples/run_grpo.py --config {BASE} cluster.gpus_per_node={gpus}"
    files = {"go.sh": f'COMMAND="{launch}" \\\nsbatch --nodes=2 ray.sub'}
    assert [each["rule"] for each in check("go.sh", files=files)] == rules


def test_blanks_after_the_lines_of_a_config_block_change_nothing(check):
    files = {DRIVER: driver(nodes=4).replace("\n", "  \n")}
    assert [each["rule"] for each in check(DRIVER, files=files)] == ["nemo-rl-allocation"]


@pytest.mark.parametrize("command", ["layout", "validate"])
def test_the_option_nodes_is_said_to_have_no_effect_on_a_recipe(specgen, tmp_path, command):
    write_tree(tmp_path, CHECKOUT)
    result = specgen(tmp_path, command, BASE, "--nodes=3")
    assert "--nodes and --gpus-per-node have no effect" in result.stdout + result.stderr
