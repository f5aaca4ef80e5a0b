"""A recipe's script is read as bash reads it, on each job's own values."""

import pytest

from tests.projects import CONFIG, RECIPE, found, project
from tests.shell.helpers import GRID, MODEL_FLAGS, verl
from tests.support import write_tree

TP = "--tensor-model-parallel-size"
LAUNCH = "torchrun pretrain_gpt.py {model_args}"


def suite(root, script, row="", gpus=8, **files):
    lines = "".join(f"    {line}\n" for line in script.splitlines())
    recipe = f"spec:\n  model: m\n  gpus: {gpus}\n  script: |\n{lines}products:\n"
    recipe += f"  - {{test_case: t, {row}}}\n"
    files = {f"{name}.sh": text for name, text in files.items()}
    return write_tree(root, {"specgen.yaml": "recipes: [r.yaml]", "r.yaml": recipe, **files})


def validated(specgen, root):
    return specgen(root, "validate", "--format=json")


def test_inline_flags_are_checked_for_each_job(specgen, tmp_path):
    script = f"torchrun --nproc-per-node {{gpus}} pretrain_gpt.py {MODEL_FLAGS} \\\n  {TP} {{tp}}"
    [finding] = validated(specgen, suite(tmp_path, script, "tp: [2, 16]")).json["diagnostics"]
    assert (finding["rule"], finding["path"], finding["line"]) == ("world-size", "r.yaml", 8)
    assert [job.endswith("16") for job in finding["jobs"]] == [True]


@pytest.mark.parametrize("style", ["|", ">", ">-"])
def test_a_finding_points_into_the_script(specgen, tmp_path, style):
    script = f'X="${{{{HOME}}}}" torchrun pretrain_gpt.py {MODEL_FLAGS} \\\n{TP} 16'
    recipe = suite(tmp_path, script if style == "|" else script.replace("\\", "")) / "r.yaml"
    recipe.write_text(recipe.read_text().replace("script: |", f"script: {style}"))
    [finding] = validated(specgen, tmp_path).json["diagnostics"]
    assert recipe.read_text().splitlines()[finding["line"] - 1][finding["column"] - 1 :] == "16"


@pytest.mark.parametrize(("gpus", "rules"), [(2, [("error", "world-size")]), (4, [])])
def test_a_called_script_gets_the_jobs_values(specgen, tmp_path, gpus, rules):
    sizes = f"{GRID}tensor_model_parallel_size=4 trainer.n_gpus_per_node=${{GPUS:-8}}"
    launch = verl(f"model_engine=megatron {sizes}")
    root = suite(tmp_path, "GPUS={gpus} bash launch.sh", gpus=gpus, launch=launch)
    assert found(validated(specgen, root)) == rules


@pytest.mark.parametrize(
    ("launch", "warned"),
    [
        (verl(), True),
        (verl("trainer.n_gpus_per_node=4 trainer.nnodes=2"), True),
        (verl("trainer.n_gpus_per_node=4"), False),
        (verl("trainer.n_gpus_per_node=2"), False),
        ("torchrun --nproc-per-node 8 -m pytest tests", True),
        ("torchrun --nproc-per-node 2 -m pytest tests", False),
    ],
)
def test_more_ranks_than_gpus_is_a_warning(specgen, tmp_path, launch, warned):
    root = suite(tmp_path, "bash launch.sh", gpus=4, launch=launch)
    assert found(validated(specgen, root)) == ([("warning", "gpus-mismatch")] if warned else [])


@pytest.mark.parametrize(
    ("script", "errors"),
    [
        (f"{LAUNCH} {TP} 32", ["world-size"]),
        (f"torchrun pretrain_gpt.py {TP} 32 {{model_args}}", []),
        ("bash wrapper.sh {model_args}", ["world-size"]),
        (f"bash absent.sh {{model_args}} {TP} 32", []),
        (f"CUDA_DEVICE_MAX_CONNECTIONS=8 {LAUNCH}", ["max-connections"]),
        (f"N=1; export CUDA_DEVICE_MAX_CONNECTIONS=$N; {LAUNCH}", []),
    ],
)
def test_a_config_joins_the_command_that_gets_it(specgen, tmp_path, script, errors):
    wrapper = ("wrapper.sh", f'torchrun pretrain_gpt.py "$@" {TP} 32')
    result = validated(specgen, project(tmp_path, (RECIPE, LAUNCH, script), wrapper))
    assert [rule for severity, rule in found(result) if severity == "error"] == errors


@pytest.mark.parametrize(
    ("script", "rule"),
    [
        (f"if true; then torchrun pretrain_gpt.py {TP} 3", "script-not-followed"),
        ("python /opt/other.py --tp-size {gpus}", "unknown-trainer"),
    ],
)
def test_what_cannot_be_read_is_listed(specgen, tmp_path, script, rule):
    report = validated(specgen, suite(tmp_path, script)).json
    assert report["diagnostics"] == []
    assert [(each["rule"], each["path"]) for each in report["unchecked"]] == [(rule, "r.yaml")]


@pytest.mark.parametrize("entry", ["nemotron/pretrain_gpt.py", "NeMo/train.py"])
def test_the_name_of_the_entry_switches_no_rule_off(specgen, tmp_path, entry):
    started = (RECIPE, f"script: |\n    {LAUNCH}", f"entrypoint: {entry}")
    root = project(tmp_path, started, (CONFIG, f"{TP}: 2", f"{TP}: 32"), (entry, ""))
    assert ("error", "world-size") in found(validated(specgen, root))


def test_arguments_that_no_framework_knows_are_not_taken_for_megatrons(specgen, tmp_path):
    config = (CONFIG, "ENV_VARS: {SKIP_PYTEST: 1}\nMODEL_ARGS: {--epochs: 2}\n")
    report = validated(specgen, project(tmp_path, (RECIPE, "pretrain_gpt", "own"), config)).json
    assert report["diagnostics"] == []
    assert [each["rule"] for each in report["unchecked"]] == ["megatron-rules", "missing-entry"]


def test_a_cpu_job_gets_a_core_for_each_rank(specgen, tmp_path):
    root = suite(tmp_path, "N=3; torchrun --nproc-per-node $N train.py", gpus=0)
    specgen(root, "render", "--target=slurm", "--out", root / "out")
    [script] = (root / "out").glob("*.sbatch")
    assert "--cpus-per-task=3" in script.read_text()


def test_a_called_script_is_found_at_the_projects_other_place(specgen, tmp_path):
    launch = f"torchrun --nproc-per-node 8 pretrain_gpt.py {MODEL_FLAGS} {TP} 16"
    root = suite(tmp_path, "cd /workspace/project\nbash launch.sh", launch=launch)
    report = validated(specgen, root).json
    assert report["diagnostics"] == []
    assert "/workspace/project/launch.sh, which was not found" in report["unchecked"][0]["reason"]
    (root / "specgen.yaml").write_text("recipes: [r.yaml]\ncheckout_paths: [/workspace/project]")
    assert ("error", "world-size") in found(validated(specgen, root))


@pytest.mark.parametrize(("tp", "rules"), [(8, []), (3, ["world-size"])])
def test_a_default_for_slurms_variable_gives_way_to_the_job(specgen, tmp_path, tp, rules):
    sizes = "--nnodes ${SLURM_NNODES:-1} --nproc-per-node ${SLURM_GPUS_ON_NODE:-1}"
    launch = f"torchrun {sizes} pretrain_gpt.py {MODEL_FLAGS} {TP} {tp} --context-parallel-size 2"
    root = suite(tmp_path, "bash launch.sh", "nodes: 2", launch=launch)
    assert [rule for _, rule in found(validated(specgen, root))] == rules
