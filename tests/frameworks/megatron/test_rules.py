import pytest

from specgen import check as api
from specgen.frameworks.megatron.rule_dsl import BASE_EXAMPLE, FAMILIES
from specgen.validate.rules.catalogue import all_rules
from tests.projects import config_from_words, found
from tests.support import write_tree

all_rules()
TP, PP, CP = (f"--{kind}-parallel-size" for kind in ("tensor-model", "pipeline-model", "context"))
EP, ETP = "--expert-model-parallel-size", "--expert-tensor-parallel-size"
MOE = "--num-experts 32 --sequence-parallel"


@pytest.fixture
def check(specgen, tmp_path):
    def run(words, *more, extra="", folder="case"):
        text, options = config_from_words(BASE_EXAMPLE, words)
        write_tree(tmp_path, {f"{folder}/model_config.yaml": text + extra})
        path = f"{folder}/model_config.yaml"
        return specgen(tmp_path, "validate", path, *options, *more, "--format", "json")

    return run


def only(result):
    [diagnostic] = result.json["diagnostics"]
    return diagnostic


def notes(diagnostic):
    return [note["message"] for note in diagnostic["related"]]


@pytest.mark.parametrize("rule", FAMILIES)
def test_each_rule_fails_its_example_and_passes_the_near_miss(check, rule):
    assert [name for _, name in found(check(FAMILIES[rule].fails))] == [rule]
    assert found(check(FAMILIES[rule].passes)) == []


@pytest.mark.parametrize("release", range(9, 21))
def test_the_expert_grid_in_every_release(check, release):
    layout = f"MEGATRON=0.{release} GPUS=16 {TP} 2 {PP} 2 {EP} 8 {MOE}"
    rule = "ep-divides-dp" if release == 9 else "expert-world-size"
    assert found(check(layout)) == [("error", rule)]
    assert check(f"{layout} {ETP} 1").status == (release == 9)


def test_a_project_can_keep_ep_divides_dp_as_policy(check, tmp_path):
    write_tree(tmp_path, {"specgen.yaml": "rules: {ep-divides-dp: error}"})
    result = check(f"GPUS=16 {TP} 2 {PP} 2 {EP} 8 {ETP} 1 {MOE}")
    assert only(result)["message"] == "EP 8 does not divide DP 4, as this project's policy asks"


@pytest.mark.parametrize("wrong", [f"{TP} 3", f"{PP} 3", f"{EP} 3", f"{CP} 3", f"{TP} 0"])
def test_one_wrong_value_is_one_finding_at_that_value(check, tmp_path, wrong):
    diagnostic = only(check(f"GPUS=16 {TP} 2 {PP} 2 {EP} 2 {MOE} {wrong}"))
    lines = (tmp_path / diagnostic["path"]).read_text().splitlines()
    assert wrong.split()[0] in lines[diagnostic["line"] - 1]


@pytest.mark.parametrize(
    ("words", "stage"),
    [
        (f"{TP} 3", "start-up"),
        ("--train-iters 1e4", "start-up"),
        (f"MEGATRON=0.9 {PP} 2 {EP} 8 {MOE}", "start-up"),
        (f"MEGATRON=0.14 --num-experts 8 {TP} 2 {EP} 2", "start-up"),
        (f"MEGATRON=0.15 --num-experts 8 {TP} 2 {EP} 2", "later"),
        ("--lr-warmup-iters 100", "later"),
        (f"MEGATRON=0.9 --num-layers 30 {PP} 4", None),
    ],
)
def test_a_finding_says_when_megatron_would_stop(check, words, stage):
    assert only(check(words))["stage"] == stage


def test_independent_mistakes_are_all_found(check):
    result = check(f"{PP} 3 --fp16 --seq-length 8192")
    assert {rule for _, rule in found(result)} == {"world-size", "fp16-bf16", "seq-max-position"}


@pytest.mark.parametrize(
    ("words", "rule", "reason"),
    [
        (f"{TP} ${{TP}}", "world-size", "${TP}"),
        (f"{PP} 8 without:--num-layers --use-checkpoint-args", "layers-pp", "checkpoint"),
        (f"{EP} 4 --use-checkpoint-args", "experts-ep", "checkpoint"),
        (
            f"{TP} 3 --use-checkpoint-args --use-mp-args-from-checkpoint-args",
            "world-size",
            "checkpoint",
        ),
        (f"{TP} 3 --yaml-cfg all.yaml", "megatron-rules", "--yaml-cfg"),
    ],
)
def test_what_cannot_be_known_is_unchecked(check, words, rule, reason):
    result = check(words)
    assert found(result) == []
    assert any(
        each["rule"] == rule and reason in each["reason"] for each in result.json["unchecked"]
    )


def test_training_rules_do_not_apply_to_inference(check):
    inference = "MODE: inference\nTEST_TYPE: frozen-start\nMETRICS: [logprobs]\n"
    assert found(check(f"--num-experts 8 {TP} 2")) == [("error", "moe-tp-needs-sp")]
    assert found(check(f"--num-experts 8 {TP} 2", extra=inference)) == []


def test_blackwell_needs_no_connection_limit(check):
    words = f"CUDA_DEVICE_MAX_CONNECTIONS=32 {TP} 2"
    assert found(check(words, folder="for_gb200")) == []
    assert found(check(f"MEGATRON=0.12 {words}", folder="for_gb200")) == [
        ("error", "max-connections")
    ]


def test_each_argument_block_has_its_own_gpu_count(check):
    second = (
        f"MODEL_ARGS_2: {{{TP}: 4}}\n"
        "MODEL_ENV_VARS: {MODEL_ARGS: {GPUS_PER_NODE: 4}, MODEL_ARGS_2: {GPUS_PER_NODE: 2}}\n"
    )
    message = only(check(f"{TP} 4", extra=second))["message"]
    assert message == "2 GPUs cannot hold the model grid TP 4 x PP 1 x CP 1 = 4 (in MODEL_ARGS_2)"


def test_a_flag_is_quiet_once_the_checkout_defines_it(check, tmp_path):
    write_tree(tmp_path, {"specgen.yaml": ""})
    assert only(check("--num-layer 4"))["hint"] == "did you mean --num-layers?"
    other = write_tree(
        tmp_path / "fork", {"specgen.yaml": "", "a.py": "p.add_argument('--num-layer')"}
    )
    text, _ = config_from_words(BASE_EXAMPLE, "--num-layer 4")
    write_tree(other, {"model_config.yaml": text})
    assert api(other, paths=["model_config.yaml"])["diagnostics"] == []


def test_a_newer_release_is_checked_as_the_newest_and_says_so(check):
    result = check("MEGATRON=0.31")
    assert result.json["megatron"] == "0.20"
    assert "0.31 is newer than specgen knows" in result.stderr


@pytest.mark.parametrize(
    ("files", "release"),
    [
        ({"specgen.yaml": "megatron: 0.10"}, "0.10"),
        ({"megatron/core/package_info.py": "MAJOR = 0\nMINOR = 13\n"}, "0.13"),
        ({"requirements.txt": "# megatron-core==0.9\nmegatron-core[dev]==0.15.2\n"}, "0.15"),
        (
            {"pyproject.toml": 'x = { git = "https://a/Megatron-LM.git", tag = "core_v0.18.0" }'},
            "0.18",
        ),
        ({"requirements.txt": "megatron-core>=0.12\n"}, "0.20"),
    ],
)
def test_where_the_release_comes_from(specgen, tmp_path, files, release):
    write_tree(tmp_path, {"model_config.yaml": "MODEL_ARGS: {}", **files})
    result = specgen(tmp_path, "validate", "model_config.yaml", "--format", "json")
    assert result.json["megatron"] == release


class TestReportedFaults:
    """Mistakes that people reported in public, with their numbers."""

    def layout(self, specgen, tmp_path, words):
        return specgen(tmp_path, "layout", *words.split())

    def test_expert_grid_larger_than_one_host(self, specgen, tmp_path):
        result = self.layout(specgen, tmp_path, "--nodes 1 --gpus-per-node 8 --pp 2 --ep 8 --etp 1")
        assert result.status == 1
        assert "8 GPUs cannot hold the expert grid ETP 1 x EP 8 x PP 2 = 16" in result.stderr
        assert "fits with EP 4, or PP 1, or 2 nodes" in result.stderr

    def test_every_factor_of_the_expert_grid_has_its_origin(self, check):
        assert found(check(f"GPUS=4 {PP} 2 {EP} 2 {ETP} 1 {MOE}")) == []
        diagnostic = only(check(f"GPUS=4 {TP} 2 {PP} 2 {EP} 2 {MOE}"))
        assert diagnostic["message"].endswith("ETP 2 x EP 2 x PP 2 = 8")
        assert notes(diagnostic)[:2] == ["ETP is unset, so it follows TP 2", "PP 2"]

    def test_global_batch_kept_when_scaling_up(self, check):
        diagnostic = only(check(f"GPUS=256 {TP} 2 --global-batch-size 192"))
        assert diagnostic["message"].startswith(
            "global batch 192 is not a multiple of micro batch 1 x DP 128"
        )
        assert "global batch 128, or global batch 256" in diagnostic["hint"]

    def test_sixty_layers_on_eight_stages(self, check):
        diagnostic = only(check(f"--num-layers 60 {PP} 8"))
        assert diagnostic["message"] == "PP 8 does not divide 60 layers"
        assert "first stage 6 and last stage 6" in diagnostic["hint"]

    def test_a_host_reserved_for_generation_is_not_in_the_world(self, specgen, tmp_path):
        result = self.layout(specgen, tmp_path, "--nodes 1 --tp 2 --pp 2 --cp 4")
        assert "8 GPUs cannot hold the model grid TP 2 x PP 2 x CP 4 = 16" in result.stderr

    def test_layers_silently_dropped(self, check):
        old = only(check(f"MEGATRON=0.9 --num-layers 30 {PP} 4"))
        assert (old["severity"], "only 28" in old["message"]) == ("warning", True)
        assert found(check(f"MEGATRON=0.10 --num-layers 30 {PP} 4")) == [("error", "layers-pp")]

    def test_depth_that_only_the_checkpoint_knows(self, check):
        layout = f"GPUS=64 {TP} 8 {PP} 4 {EP} 16 {ETP} 1 {MOE}"
        assert found(check(f"{layout} --num-layers 46")) == [("error", "layers-pp")]
        unknown = check(f"{layout} without:--num-layers --use-checkpoint-args")
        assert found(unknown) == []
        assert "layers-pp" in [each["rule"] for each in unknown.json["unchecked"]]

    def test_tp_above_the_query_groups(self, check):
        words = f"--group-query-attention --num-query-groups 2 {TP} 8"
        assert found(check(f"MEGATRON=0.15 {words}")) == [("error", "query-groups-tp")]
        assert found(check(words)) == []


@pytest.mark.parametrize("release", [14, 15, 16, 20])
@pytest.mark.parametrize(
    ("layout", "refused"),
    [("Et*8|t*8mmL", False), ("Et*16m|mL", True), ("Et*8|t*8mm||L", True)],
)
def test_where_a_layout_may_hold_mtp_layers(check, release, layout, refused):
    mtp = "--mtp-num-layers 2 --position-embedding-type rope"
    result = check(f"MEGATRON=0.{release} {PP} 2 {mtp} --pipeline-model-parallel-layout '{layout}'")
    assert found(result) == [("error", "layout-mtp")] * refused


@pytest.mark.parametrize(
    ("optimizer", "refusing"), [("muon", [16, 17]), ("dist_muon", [16])], ids=["muon", "dist_muon"]
)
def test_muon_with_overlapped_reduction(check, optimizer, refusing):
    words = f"--optimizer {optimizer} --overlap-grad-reduce"
    assert [n for n in (16, 17, 18) if check(f"MEGATRON=0.{n} {words}").status] == refusing
