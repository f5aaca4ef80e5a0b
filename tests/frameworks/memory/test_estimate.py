"""The count itself, against published model sizes and sums worked out by hand."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.core.diagnostics import Span
from specgen.core.sizes import UnknownSize
from specgen.core.values import Setting, World
from specgen.frameworks.megatron.arguments import ACCOUNTING, Arguments
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.memory.estimate import estimate
from specgen.frameworks.memory.stages import model_parameters

SHORT = {
    "tp": "--tensor-model-parallel-size",
    "pp": "--pipeline-model-parallel-size",
    "cp": "--context-parallel-size",
    "ep": "--expert-model-parallel-size",
    "etp": "--expert-tensor-parallel-size",
    "vpp": "--num-virtual-stages-per-pipeline-rank",
}
MODERN = (
    "--swiglu --normalization RMSNorm --disable-bias-linear --position-embedding-type rope "
    "--untie-embeddings-and-output-weights --bf16 --make-vocab-size-divisible-by 1"
)
LLAMA = (
    f"{MODERN} --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 "
    "--num-attention-heads 32 --group-query-attention --num-query-groups 8"
)
SMALL = (
    "--num-layers 16 --hidden-size 1024 --num-attention-heads 16 --max-position-embeddings 2048 "
    "--seq-length 2048 --micro-batch-size 2 --bf16 "
)
KINDS = (
    "",
    "--swiglu --untie-embeddings-and-output-weights --group-query-attention --num-query-groups 2",
    "--num-experts 16 --moe-layer-freq 2 --moe-shared-expert-intermediate-size 512",
    "--num-experts 16 --multi-latent-attention --q-lora-rank 256 --position-embedding-type rope",
    "--num-experts 16 --hybrid-layer-pattern M-M*MEMEM-G*ME+E",
    "--experimental-attention-variant gated_delta_net --linear-attention-freq 4",
)


def count(line, world=1, vocab=32768, release=20, launch=(), **sizes):
    line += "".join(f" {SHORT[name]} {size}" for name, size in sizes.items())
    place = Span("run.sh")
    args = {
        flag: Setting(tuple(words), place)
        for flag, *words in map(str.split, re.split(r" (?=--\w)", line))
    }
    stated = MegatronLaunch(place, World(world, "given"), args, {}, **dict(launch))
    return estimate(Arguments(stated, release), vocab)


@pytest.mark.parametrize(
    ("line", "vocab", "parameters"),
    [
        pytest.param(LLAMA, 128256, 8_030_261_248, id="Llama 3 8B"),
        pytest.param(f"{LLAMA} --num-experts 8", 32000, 46_702_792_704, id="Mixtral 8x7B"),
        pytest.param(
            "--num-layers 12 --hidden-size 768 --num-attention-heads 12 "
            "--max-position-embeddings 1024 --make-vocab-size-divisible-by 1",
            50257,
            124_439_808,
            id="GPT-2",
        ),
        pytest.param(
            f"{MODERN} --num-layers 48 --hidden-size 2048 --num-attention-heads 32 --qk-layernorm "
            "--kv-channels 128 --group-query-attention --num-query-groups 4 --num-experts 128 "
            "--moe-ffn-hidden-size 768",
            151936,
            30_532_122_624,
            id="Qwen3-30B-A3B",
        ),
        pytest.param(
            f"{MODERN} --num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --qk-layernorm "
            "--num-attention-heads 128 --multi-latent-attention --q-lora-rank 1536 "
            "--kv-lora-rank 512 --num-experts 256 --moe-ffn-hidden-size 2048 "
            "--moe-shared-expert-intermediate-size 2048 --moe-layer-freq [0]*3+[1]*58",
            129280,
            671_026_404_352,
            id="DeepSeek-V3",
        ),
        pytest.param(
            LLAMA.replace("--swiglu ", "") + " --ffn-hidden-size 21504 --hybrid-layer-pattern "
            "M-M-M-M*-M-M-M-M-M*-M-M-M-M-M*-M-M-M-M-M*-M-M-M-M-M-",
            131072,
            8_100_852_736,
            id="Nemotron-H 8B",
        ),
    ],
)
def test_public_models_have_their_published_size(line, vocab, parameters):
    assert model_parameters(count(line, vocab=vocab).work) == parameters


@pytest.mark.parametrize(
    ("flags", "each"),
    [
        ("", 18),
        ("--grad-reduce-in-bf16", 16),
        ("--use-distributed-optimizer", 6 + 12 / 8),
        ("--use-distributed-optimizer --context-parallel-size 2", 6 + 12 / 8),
        ("--use-distributed-optimizer --num-distributed-optimizer-instances 2", 6 + 12 / 4),
        ("--use-distributed-optimizer --fp8-param-gather --fp8-format e4m3", 5 + 12 / 8),
        ("--use-precision-aware-optimizer --exp-avg-dtype bf16 --exp-avg-sq-dtype fp8", 6 + 5),
        ("--optimizer sgd", 14),
        ("--optimizer-cpu-offload", 6),
        ("--use-megatron-fsdp", 18 / 8),
        ("--skip-train", 2),
    ],
)
def test_bytes_for_each_parameter(flags, each):
    found = count(f"{LLAMA} {flags}", 8, 128256)
    [stage] = found.stages
    assert stage.weights + stage.gradients + stage.optimizer == 8_030_261_248 * each
    assert stage.state == (stage.weights if found.savings else 8_030_261_248 * each)


def test_fp16_and_fp32_hold_sixteen_bytes():
    for precision in ("--fp16", ""):
        assert count(LLAMA.replace("--bf16", precision), 8, 128256).state == 8_030_261_248 * 16


def test_experts_share_their_optimizer_state_among_fewer_ranks():
    [stage] = count(f"{LLAMA} --num-experts 8 --use-distributed-optimizer", 16, ep=8).stages
    experts = 32 * 3 * 4096 * 14336
    assert stage.optimizer == 12 * (experts / 2 + (stage.parameters - experts) / 16)


@settings(max_examples=60)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(
        [
            *({"pp": pp} for pp in (1, 2, 4, 16)),
            {"pp": 2, "vpp": 4},
            {"pp": 3, "more": "--decoder-first-pipeline-num-layers 2"},
            {"pp": 4, "more": "--decoder-last-pipeline-num-layers 7"},
            {"pp": 3, "vpp": 2, "more": " ".join(ACCOUNTING)},
            {"pp": 2, "more": "--pipeline-model-parallel-layout Et|t*9|t*6|L"},
        ]
    ),
    st.sampled_from([0, 1, 2]),
)
def test_the_stages_add_up_to_the_model(kind, split, mtp):
    sizes = dict(split)
    line = f"{SMALL}{kind} --position-embedding-type rope --mtp-num-layers {mtp}"
    whole = count(line).stages[0].parameters
    found = count(f"{line} {sizes.pop('more', '')}", sizes["pp"], **sizes)
    has_copy = sizes["pp"] > 1 and (found.work.model.tied or found.work.model.mtp_layer)
    copy = 32768 * 1024 if has_copy else 0  # of the embedding, on the last stage
    assert sum(stage.parameters for stage in found.stages) - copy == whole
    assert model_parameters(found.work) == whole


@settings(max_examples=120)
@given(
    st.sampled_from(KINDS),
    st.fixed_dictionaries(
        dict.fromkeys(["tp", "pp", "cp", "ep", "etp"], st.sampled_from([1, 2, 4]))
    ),
    st.sampled_from(["tp", "pp", "cp", "ep", "etp", "dp"]),
    st.sampled_from(
        ["", "--use-distributed-optimizer", "--use-distributed-optimizer --optimizer muon"]
    ),
    st.integers(1, 200_000),
)
def test_sharding_further_never_raises_the_state(kind, sizes, axis, optimizer, vocab):
    line = f"{SMALL}{kind} {optimizer}"
    before = count(line, 64, vocab, **sizes)
    doubled = {name: size * (2 if name == axis else 1) for name, size in sizes.items()}
    assert count(line, 128, vocab, **doubled).state <= before.state
    assert count(f"{line} --use-distributed-optimizer", 64, vocab, **sizes).state <= before.state
    assert all(0 < stage.state < stage.peak for stage in before.stages)


def layer_bytes(flags, **sizes):
    """What one more layer keeps, for each token and unit of the hidden size."""
    line = f"{SMALL}--attention-backend fused {flags} --num-layers "
    one, two = (count(line + n, 8, **sizes).stages[0].activations for n in "12")
    return (two - one) / (4096 * 1024)


def test_a_layer_keeps_what_korthikanti_and_others_count():
    """Their table 2: 34 + 5as/h, 10 + 24/t, 34/t and 2. The softmax's sums add a little."""
    assert layer_bytes("--attention-backend unfused") == 34 + 5 * 16 * 2048 / 1024
    assert layer_bytes("--attention-backend unfused --recompute-granularity selective") == 34
    assert layer_bytes("", tp=4) == pytest.approx(10 + 24 / 4, abs=0.1)
    assert layer_bytes("--sequence-parallel", tp=4) == pytest.approx(34 / 4, abs=0.1)
    assert layer_bytes("", cp=2) == pytest.approx(34 / 2, abs=0.1)
    assert layer_bytes("--recompute-granularity full --recompute-num-layers 1") == 2


def test_recomputed_modules_keep_only_their_input():
    selective = "--recompute-granularity selective --recompute-modules "
    assert layer_bytes("") - layer_bytes(selective + "mlp") == 2 + 8 + 8
    assert layer_bytes(selective + "[mlp,moe]") == layer_bytes(selective + "mlp")


@pytest.mark.parametrize(
    ("batch", "sizes", "layers"),
    [(64, {}, [16, 12, 8]), (4, {}, [8, 8, 8]), (64, {"vpp": 2}, [22, 18, 14])],
)
def test_earlier_stages_hold_more_microbatches(batch, sizes, layers):
    """Interleaved, the first stage holds 1 + (PP - 1) / (PP x VPP) times all the layers."""
    line = f"{SMALL}--hidden-dropout 0 --attention-backend fused --global-batch-size {batch}"
    held = [stage.activations for stage in count(line, 4, pp=4, **sizes).stages[:3]]
    each = layer_bytes("--hidden-dropout 0") * 4096 * 1024
    assert [size // each for size in held] == layers


def test_the_loss_kernel_decides_the_bytes_for_each_logit():
    def peak(flags):
        return count(f"{SMALL}--no-create-attention-mask-in-dataloader {flags}").peak

    fused = "--cross-entropy-loss-fusion --cross-entropy-fusion-impl "
    assert peak("") - peak(fused + "te") == peak(fused + "native") - peak("") == 4 * 4096 * 32768


def test_what_is_unknown_takes_its_most_favourable_value():
    guessed = count(f"{SMALL}--tokenizer-type GPT2BPETokenizer", vocab=None)
    assert guessed.state == count(SMALL, vocab=None).state < count(SMALL, vocab=1).state
    assert guessed.peak == count(SMALL, vocab=50257).peak
    ignored = count(f"{SMALL}--tokenizer-type HuggingFaceTokenizer --vocab-size 999", vocab=None)
    used = count(f"{SMALL}--tokenizer-type NullTokenizer --vocab-size 999", vocab=None)
    assert (ignored.state, used.state) == (guessed.state, count(SMALL, vocab=999).state)
    assert count(f"{LLAMA} --use-distributed-optimizer", None, 128256).state == 8_030_261_248 * 6


def test_a_translated_role_is_judged_only_if_its_framework_vouches_for_it():
    def savings(stated):
        return count(LLAMA, launch={"layout_only": True, "state_savings": stated}).savings

    assert savings(None)
    assert (savings(("LoRA",)), savings(())) == (("LoRA",), ())


def test_hybrid_ratios_spread_their_layers_evenly():
    line = f"{SMALL}--num-layers 12 --hybrid-attention-ratio 0.17 --hybrid-mlp-ratio 0.42"
    [chunk] = count(line, release=15, launch={"entry": "pretrain_mamba.py"}).work.chunks
    assert "".join(chunk.layers) == "M-M*-M-M*-M-"


NUMBERS = (
    *SHORT.values(),
    *("--num-layers", "--hidden-size", "--num-attention-heads", "--ffn-hidden-size"),
    *("--kv-channels", "--num-query-groups", "--num-experts", "--moe-layer-freq", "--seq-length"),
    *("--moe-router-topk", "--moe-expert-capacity-factor", "--mtp-num-layers", "--vocab-size"),
    *("--micro-batch-size", "--global-batch-size", "--recompute-num-layers", "--mamba-head-dim"),
    *("--make-vocab-size-divisible-by", "--num-distributed-optimizer-instances", "--q-lora-rank"),
    *("--microbatch-group-size-per-virtual-pipeline-stage", "--linear-attention-freq"),
    *("--decoder-first-pipeline-num-layers", "--optimizer-offload-fraction"),
    "--wgrad-deferral-limit",
    *("--linear-num-value-heads", "--padded-vocab-size", "--tensor-parallel-num-weight-shards"),
)  # fmt: skip
SWITCHES = (
    *("--use-distributed-optimizer", "--recompute-granularity full", "--recompute-method block"),
    *("--optimizer-cpu-offload", "--defer-embedding-wgrad-compute", "--use-megatron-fsdp"),
)


@settings(max_examples=300)
@given(
    st.sampled_from(KINDS),
    st.dictionaries(
        st.sampled_from(NUMBERS), st.sampled_from([-1, 0, 1, 2, 3, 2**62, "nan", "x"]), max_size=3
    ),
    st.lists(st.sampled_from(SWITCHES), max_size=3),
    st.sampled_from([9, 14, 20]),
    st.sampled_from([None, 1, 24]),
)
def test_any_value_gives_an_estimate_or_a_reason(kind, values, switches, release, world):
    line = " ".join([SMALL + kind, *switches, *(f"{flag} {n}" for flag, n in values.items())])
    try:
        found = count(line, world, None, release)
    except UnknownSize as why:
        assert str(why)
    else:
        assert all(0 <= stage.state <= stage.peak for stage in found.stages)
