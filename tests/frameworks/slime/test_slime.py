"""slime's own rules, its rollout role, and its checkout."""

import json

import pytest

from tests.shell.helpers import diagnostics, layouts, rules, unchecked
from tests.support import write_tree

MODEL = "--num-layers 28 --hidden-size 1536 --num-attention-heads 12 --norm-epsilon 1e-6"
ENGINE = "--rollout-num-gpus-per-engine"
CHECKS = """
    def reset_arg(parser, name, **kwargs): ...

    def get_slime_extra_args_provider(add_custom_arguments=None):
        def add_slime_arguments(parser):
            parser.add_argument("--kl-coef", type=float, default=0.0)
            parser.add_argument("--use-kl-loss", action="store_true")
            for flag in ("--colocate", "--actor-num-gpus-per-node"):
                parser.add_argument(flag, action="store_true")
            parser.add_argument("--rollout-batch-size", type=int)
            parser.add_argument("--n-samples-per-prompt", type=int)
            reset_arg(parser, "--global-batch-size", type=int, default=None)
            return parser
        return add_slime_arguments

    def slime_validate_args(args):
        assert not (args.kl_coef and args.use_kl_loss), f"not both, with {args.kl_coef}"
        assert args.global_batch_size != 128, "too large"
        assert args.lr > 0
"""


def slime(flags, model=MODEL):
    own = "--actor-num-gpus-per-node 8 --colocate --rollout-batch-size 8 --n-samples-per-prompt 8"
    return f"ray job submit -- python3 train.py {own} {model} \\\n {flags}\n"


@pytest.mark.parametrize(
    ("rule", "fails", "passes"),
    [
        ("slime-batch", "--global-batch-size 128", "--global-batch-size 64"),
        ("slime-batch", "--global-batch-size 128", "--global-batch-size 128 --num-rollout 0"),
        (
            "slime-batch",
            "--global-batch-size 256 --num-rollout 2 --rollout-function-path f",
            "--global-batch-size 256 --num-rollout 4 --rollout-function-path f",
        ),
        (
            "slime-batch",
            "--global-batch-size 64 --num-steps-per-rollout 2",
            "--global-batch-size 32 --num-steps-per-rollout 2",
        ),
        (
            "slime-batch",
            "--use-dynamic-batch-size",
            "--use-dynamic-batch-size --max-tokens-per-gpu 9",
        ),
        ("slime-batch", "--over-sampling-batch-size 4", "--over-sampling-batch-size 8"),
        ("global-batch", "--global-batch-size 12", "--global-batch-size 12 --debug-rollout-only"),
        ("global-batch", "--num-steps-per-rollout 16", "--num-steps-per-rollout 8"),
        ("slime-engines", f"{ENGINE} 16", f"{ENGINE} 16 --rollout-num-gpus 16"),
        ("slime-engines", f"{ENGINE} 3", f"{ENGINE} 3 --sglang-config c.yaml"),
        ("slime-engines", f"{ENGINE} 4 --sglang-pp-size 3", f"{ENGINE} 4 --sglang-pp-size 2"),
        ("slime-engines", "--sglang-dp-size 2", "--sglang-dp-size 2 --sglang-enable-dp-attention"),
        (
            "slime-engines",
            "--actor-num-nodes 2 --actor-num-gpus-per-node 4",
            "--actor-num-nodes 2 --actor-num-gpus-per-node 4 --num-gpus-per-node 4",
        ),
        ("bad-value", "--moe-layer-freq '[1]**2'", "--moe-layer-freq \"'([1]*28)'\""),
    ],
)
def test_rules(tmp_path, rule, fails, passes):
    assert rules(tmp_path, slime(fails)) == [rule]
    assert rules(tmp_path, slime(passes)) == []


def test_flags_against_the_checkpoint(tmp_path):
    config = {"hidden_size": 1536, "rms_norm_eps": 1e-06, "tie_word_embeddings": False}
    write_tree(
        tmp_path, {"m/config.json": json.dumps(config | {"rope_parameters": {"rope_theta": 1e6}})}
    )
    assert [each.message for each in diagnostics(tmp_path, slime("--hf-checkpoint m"))] == [
        "--rotary-base is 10000, but the checkpoint's rope_theta is 1000000",
        "the checkpoint has an output layer of its own, so it needs "
        "--untie-embeddings-and-output-weights",
    ]
    sound = "--hf-checkpoint m --rotary-base 1000000 --untie-embeddings-and-output-weights"
    assert rules(tmp_path, slime(sound)) == []


def test_against_the_table_it_is_a_warning(tmp_path):
    (found,) = diagnostics(tmp_path, slime("--hf-checkpoint /m/Qwen2.5-1.5B --num-layers 4"))
    assert (found.rule, found.severity, found.span.line) == ("slime-model-shape", "warning", 2)


def test_the_rollout_role(tmp_path):
    (shown,) = layouts(tmp_path, slime(f"--rollout-num-gpus 16 {ENGINE} 4 --sglang-pp-size 2"))
    assert [role[:4] for role in shown.roles] == [("training", 8, 1, 1), ("rollout", 16, 2, 2)]


def test_the_checkout_has_its_place_inside_the_image(tmp_path):
    script = "source /root/slime/models/m.sh\n" + slime("--tensor-model-parallel-size 8", "$MODEL")
    write_tree(tmp_path, {"models/m.sh": f"MODEL='{MODEL}'"})
    assert "heads-tp" not in rules(tmp_path, script)
    write_tree(tmp_path, {"slime/backends/__init__.py": ""})
    assert "heads-tp" in rules(tmp_path, script)


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ('source "$HERE/models/gone.sh"', ["missing-source"]),
        ("source /image/gone.sh", ["missing-source"]),
        ('source "$HERE/gone.sh" || true', []),
        ('F=$HERE/gone.sh; if [ -f "$F" ]; then source "$F"; fi', []),
        ('make_it > "$HERE/gone.sh"; source "$HERE/gone.sh"', []),
        ('source "$HERE/.env"', []),
        ("source /opt/site/gone.sh", []),
    ],
)
def test_a_sourced_file_that_is_missing(tmp_path, lines, found):
    write_tree(tmp_path, {"specgen.yaml": "checkout_paths: [/image]"})
    assert rules(tmp_path, f'HERE=$(dirname "$0")\n{lines}\n' + slime("")) == found


def test_the_checkouts_own_flags(tmp_path):
    patch = {"docker/patch/megatron.patch": "+    group.add_argument('--patched')"}
    write_tree(tmp_path, {"slime/utils/arguments.py": CHECKS, **patch})
    assert rules(tmp_path, slime("--patched --sglang-anything 1 --clip-grad 1")) == []
    assert rules(tmp_path, slime("--kl-coef high")) == ["trainer-argument"]
    (found,) = diagnostics(tmp_path, slime("--kl-coeff 0.5"))
    assert (found.severity, found.hint) == ("warning", "did you mean --kl-coef?")


def test_the_checkouts_own_checks(tmp_path):
    write_tree(tmp_path, {"slime/utils/arguments.py": CHECKS})
    (found,) = diagnostics(tmp_path, slime("--kl-coef 0.5 --use-kl-loss"))
    assert (found.rule, found.message) == (
        "source-assertion",
        "slime refuses this: not both, with 0.5",
    )
    assert (found.span.line, found.related[-1].span.path) == (2, "slime/utils/arguments.py")
    assert "source-assertion" not in unchecked(tmp_path, slime("--kl-coef 0.5"))
    assert "source-assertion" in unchecked(tmp_path, slime("--kl-coef $(probe) --use-kl-loss"))
    assert rules(tmp_path, slime("--global-batch-size 128")) == ["slime-batch"]


def test_a_supervised_run_must_not_apply_the_chat_template(tmp_path):
    sft = "--rollout-function-path slime.rollout.sft_rollout.generate_rollout"
    source = {
        "slime/utils/arguments.py": CHECKS,
        "slime/utils/data.py": "output_prompt = prompt\n",
        "slime/rollout/sft_rollout.py": "messages = sample.prompt\n",
    }
    write_tree(tmp_path, source)
    assert "slime-sft-template" not in rules(tmp_path, slime(f"{sft} --apply-chat-template"))
    write_tree(tmp_path, {"slime/utils/data.py": "output_prompt = tokenizer.apply_chat_template()"})
    assert "slime-sft-template" in rules(tmp_path, slime(f"{sft} --apply-chat-template"))
    for flags in (sft, "--apply-chat-template"):
        assert "slime-sft-template" not in rules(tmp_path, slime(flags))
