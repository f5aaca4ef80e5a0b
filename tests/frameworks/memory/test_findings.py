"""The memory rules, the card and `layout`, through the command line."""

import re

import pytest

from specgen.frameworks.cards import GIB, named_card
from tests.projects import CONFIG, RECIPE, project
from tests.support import spawn, write_tree

BIG = (
    "torchrun --nproc_per_node 8 pretrain_gpt.py --num-layers 32 --hidden-size 4096 --swiglu "
    "--ffn-hidden-size 14336 --num-attention-heads 32 --position-embedding-type rope --bf16 "
    "--seq-length 2048 --max-position-embeddings 65536 --micro-batch-size 1 "
    "--global-batch-size 64 --train-iters 10 --lr 1e-4 "
)
SHARDED = "--use-distributed-optimizer "
WIDE = (CONFIG, "--hidden-size: 512", "--hidden-size: 8192")  # between 80 and 186 GiB of state
FLAGS = {
    "the distributed optimizer": SHARDED,
    "full recomputation": "--recompute-granularity full --recompute-method uniform "
    "--recompute-num-layers 1",
    "selective recomputation": "--recompute-granularity selective",
    "micro batch": "--micro-batch-size",
    "TP": "--tensor-model-parallel-size",
    "PP": "--pipeline-model-parallel-size",
    "CP": "--context-parallel-size",
}


@pytest.fixture
def run(specgen, tmp_path):
    def call(command, line, *options, card=80):
        write_tree(tmp_path, {"run.sh": line + "\n"})
        return specgen(
            tmp_path, command, "run.sh", *options, *(["--gpu-memory", card] if card else [])
        )

    return call


@pytest.fixture
def found(run):
    def call(line, **options):
        report = run("validate", line, "--format", "json", **options).json
        return {each["rule"]: each for each in report["diagnostics"]}, {
            each["rule"]: each["reason"] for each in report["unchecked"] if "memory" in each["rule"]
        }

    return call


def test_a_state_above_the_card_is_an_error_with_its_arithmetic(run, found):
    result = run("validate", BIG)
    assert result.status == 1
    assert "need 130.5 GiB on each GPU, and the card has 80.0 GiB" in result.stdout
    assert "optimizer: 7,786,733,568 x 12 bytes = 87.0 GiB" in result.stdout
    assert found(BIG + SHARDED) == found(BIG, card=None) == ({}, {})
    assert list(found(BIG, card=130.5)[0]) == ["out-of-memory"]
    assert list(found(BIG, card=130.6)[0]) == ["memory-estimate"]


@pytest.mark.parametrize(
    ("flags", "card", "kinds"),
    [
        ("", 80, ["the distributed optimizer", "PP 4"]),
        (SHARDED + "--micro-batch-size 4 --seq-length 4096", 80, ["full", "micro batch", "P "]),
        (SHARDED + "--attention-backend unfused", 84, ["selective", "2 nodes"]),
        ("--seq-length 8192", 12, ["the distributed optimizer, full recomputation"]),
    ],
)
def test_each_change_in_a_hint_removes_the_finding(found, flags, card, kinds):
    [finding] = found(BIG + flags, card=card)[0].values()
    assert all(kind in finding["hint"] for kind in kinds), finding["hint"]
    for change in finding["hint"].partition(" with ")[2].split(", or "):
        line = BIG + flags
        for part in re.split(", | and ", change.partition(" (")[0]):
            if nodes := re.fullmatch(r"(\d+) nodes", part):
                line = line.replace("torchrun", f"torchrun --nnodes {nodes[1]}")
            else:
                line += " " + re.sub("|".join(FLAGS), lambda name: FLAGS[name[0]], part)
        assert found(line, card=card) == ({}, {}), change


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (BIG + "--optimizer-cpu-offload", "optimizer offload"),
        (BIG + "--freeze-all-layers", "frozen layers"),
        (BIG + "--lora-rank 8", "--lora-rank"),
        (BIG + "--skip-train", "does not train"),
        (BIG + "--train-iters 0", "does not train"),
        (BIG + "--standalone-embedding-stage", "--standalone-embedding-stage"),
        (BIG + "--spec my.layers narrow", "--spec narrow"),
        (BIG + "--use-checkpoint-args", "checkpoint"),
        (BIG + "$(cat more)", "further arguments"),
        (BIG + "--tensor-model-parallel-size $(tp)", "--tensor-model-parallel-size"),
        (BIG + "--num-attention-heads 1 --tensor-model-parallel-size 2", "layout is not valid"),
        (BIG.replace("pretrain_gpt", "finetune"), "the trainer sets"),
    ],
)
def test_what_may_lower_the_state_leaves_it_unchecked(found, line, reason):
    findings, unchecked = found(line, card=8)
    assert not findings.keys() & {"out-of-memory", "memory-estimate"}
    assert reason in unchecked["out-of-memory"]


@pytest.mark.parametrize(
    "flags",
    ["--lr fast", "--global-batch-size 63", "--seq-length $(n)", "--mtp-num-layers $(n)"],
)
def test_memory_is_judged_whatever_else_is_wrong(found, flags):
    assert "out-of-memory" in found(BIG + flags)[0]


def test_a_repair_that_cannot_fit_is_left_out(found):
    line = BIG + "--pipeline-model-parallel-size 3"
    assert found(line, card=None)[0]["world-size"]["hint"].startswith("fits with PP 4")
    assert found(line, card=30)[0]["world-size"]["hint"] == "fits with PP 8"


@pytest.mark.parametrize(
    ("name", "gib"),
    [
        *(("dgx_a100", 80), ("a100_40gb", 40), ("A100-SXM4-40GB", 40), ("a100_1n8g", 80)),
        *(("dgx_h100", 80), ("h100", 96), ("dgx_gb200", 186), ("x_gb_200_release", 186)),
        *(("h20", 141), ("mi300x", 192), ("a100_or_h200", 141), ("qwen_a10b", None), ("gpu", None)),
    ],
)
def test_a_name_means_its_largest_card(name, gib):
    card = named_card(name)
    assert (card and card.size / GIB) == gib


@pytest.mark.parametrize(
    ("setting", "options", "status"),
    [
        ("", (), 1),
        ("gpu_memory: 500", (), 0),
        ("gpu_memory: {dgx_h100: 500.5, default: 1}", (), 0),
        ("gpu_memory: {dgx_gb200: 500}", (), 1),
        ("gpu_memory: {dgx_gb200: 1, default: 500}", (), 0),
        ("gpu_memory: 1", ("--gpu-memory", 500), 0),
        ("gpu_memory: 80GB", (), 2),
        ("gpu_memory: {dgx_h100: 0}", (), 2),
        ("", ("--gpu-memory", "nan"), 2),
    ],
)
def test_where_the_card_comes_from(specgen, tmp_path, setting, options, status):
    root = project(tmp_path, WIDE, ("specgen.yaml", "cadences:", f"{setting}\ncadences:"))
    assert specgen(root, "layout", "small", *options).status == status


def test_only_the_jobs_on_the_small_card_are_reported_and_none_is_dropped(specgen, tmp_path):
    both = (RECIPE, "scope: [mr, nightly]", "scope: [mr]\n        platforms: [dgx_gb200, dgx_h100]")
    root = project(
        tmp_path,
        WIDE,
        both,
        (RECIPE, "products:\n  - test", "drop_invalid: true\nproducts:\n  - test"),
    )
    report = specgen(root, "validate", "--format", "json").json
    [[job]] = [each["jobs"] for each in report["diagnostics"] if each["rule"] == "out-of-memory"]
    assert "dgx_h100" in job

    def card(target):
        [launch] = specgen(root, "layout", target, "--format", "json").json["launches"]
        return launch["roles"][0]["memory"]["card"] / GIB

    targets = (CONFIG, "small", "gpt/small", job, job.replace("h100", "gb200"))
    assert list(map(card, targets)) == [80, 80, 80, 80, 186]
    assert "did you mean 'small'?" in specgen(root, "layout", "smal").stderr


def test_layout_shows_each_stage_against_the_card(run):
    line = BIG + "--pipeline-model-parallel-size 4 --cuda-graph-impl local"
    text = run("layout", line, "--vocab", 128256, card=58).stdout
    assert re.search(r"\n0 +2\.47B .* w+g+o+a+b*\.+\| +\d\d% tight\n", text)
    assert re.search(r"\n2 +1\.95B .* \d\d%\n", text)
    assert "left out: CUDA graphs" in text


def test_suggestions_are_nearest_first_and_what_cannot_fit_last(run):
    line = BIG + "--tensor-model-parallel-size 4"
    every = run("layout", line, "--suggest", "--format", "json").json["suggestions"]
    assert [every[0][size] for size in ("tp", "pp", "cp")] == [4, 1, 1]
    cannot = [each["memory"]["fit"] == "cannot" for each in every]
    assert any(cannot)
    assert cannot == sorted(cannot)
    assert len(run("layout", line, "--suggest").stdout.splitlines()) == 1 + 10
    assert len(run("layout", line, "--suggest", "--all").stdout.splitlines()) == 1 + len(every)
    assert run("layout", line, "--suggest", card=4).status == 1


def test_a_flag_of_the_checkouts_own_may_lower_the_state(found, tmp_path):
    own = 'parser.add_argument("--train-only-biases", action="store_true")\n'
    write_tree(tmp_path, {"specgen.yaml": "", "fork/arguments.py": own})
    line = BIG + "--train-only-biases "
    findings, unchecked = found(line, card=30)
    assert not findings
    assert "--train-only-biases" in unchecked["out-of-memory"]
    findings, _ = found(line + "--pipeline-model-parallel-size 3", card=30)
    assert findings["world-size"]["hint"].startswith("fits with PP 4")


VERL = (
    "python3 -m verl.trainer.main_ppo model_engine=megatron algorithm.adv_estimator=grpo "
    "actor_rollout_ref.model.path=Qwen/Qwen3-32B actor_rollout_ref.rollout.name=vllm "
    "actor_rollout_ref.actor.use_dynamic_bsz=True trainer.nnodes=1 trainer.n_gpus_per_node=8 "
)


def test_another_frameworks_training_role_gets_its_state(found):
    findings, _ = found(VERL)
    assert "(in the actor)" in findings["out-of-memory"]["message"]
    assert "without activations" in findings["out-of-memory"]["hint"]
    findings, unchecked = found(VERL + "actor_rollout_ref.model.lora.rank=8")
    assert "out-of-memory" not in findings
    assert "LoRA" in unchecked["out-of-memory"]


SWIFT = "NPROC_PER_NODE=8 megatron sft --model Qwen/Qwen3-32B "
SLIME = (
    "python3 train.py --actor-num-nodes 1 --actor-num-gpus-per-node 8 --colocate --num-layers 64 "
    "--hidden-size 5120 --num-attention-heads 64 --rollout-batch-size 8 --global-batch-size 8 "
)
ACTOR = "actor_rollout_ref.actor."


@pytest.mark.parametrize(
    ("launch", "setting"),
    [
        (BIG.replace("--train-iters 10", "--train-samples 640"), "--train-samples 0"),
        (VERL, "trainer.val_only=True"),
        (VERL, "trainer.total_epochs=0"),
        (VERL, "actor_rollout_ref.model.hf_config_path=/models/two-layers"),
        (VERL, "actor_rollout_ref.model.external_lib=patches"),
        (VERL, f"{ACTOR}megatron.forward_only=True"),
        (VERL, f"+{ACTOR}optim.override_optimizer_config.offload_optimizer_states=True"),
        (VERL, f"+{ACTOR}megatron.override_transformer_config.cpu_offloading=True"),
        (VERL, f"+{ACTOR}megatron.override_transformer_config.gated_linear_unit=False"),
        (SWIFT, "--train_iters 0"),
        (SWIFT, "--hidden_size 1024"),
        (SWIFT, "--external_plugins mine.py"),
        (SWIFT, "--adapter_load saved"),
        (SLIME, "--num-rollout 0"),
        (SLIME, "--use-stateless-adam"),
        (SLIME, "--lora-rank 8"),
    ],
)
def test_a_setting_that_lowers_a_frameworks_state_leaves_it_unchecked(found, launch, setting):
    assert "out-of-memory" in found(launch)[0]
    findings, unchecked = found(launch + setting)
    assert "out-of-memory" not in findings
    assert "out-of-memory" in unchecked


def test_a_job_without_a_config_has_its_platforms_card(specgen, tmp_path):
    spec = f"spec:\n  nodes: 1\n  gpus: 8\n  platforms: dgx_a100\n  script: |\n    {BIG}\n"
    write_tree(tmp_path, {"specgen.yaml": "", RECIPE: spec + "products:\n  - test_case: [big]\n"})
    for command in (["validate"], ["layout", "big"]):
        result = specgen(tmp_path, *command)
        assert "error[out-of-memory]" in result.stdout + result.stderr


def test_a_reference_model_holds_only_its_weights(run):
    line = VERL + "actor_rollout_ref.actor.use_kl_loss=True"
    [launch] = run("layout", line, "--format", "json").json["launches"]
    actor, reference = (role["memory"]["stages"][0] for role in launch["roles"][:2])
    assert (reference["state"], reference["optimizer"]) == (actor["weights"], 0)


def test_a_later_process_recalls_only_the_same_launch(tmp_path):
    def validate(flags, card):
        write_tree(tmp_path, {"run.sh": BIG + flags})
        return spawn(tmp_path, "validate", "run.sh", "-v", "--gpu-memory", card).stdout

    first = validate("--freeze-all-layers", 80)
    assert "frozen layers" in first
    assert validate("--freeze-all-layers", 80) == first
    assert "memory" not in validate("", 200)
    assert "error[out-of-memory]" in validate("", 80)
