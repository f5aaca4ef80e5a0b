"""A project's own trainer, checked against its source."""

import random
import textwrap

import pytest

from tests.shell.helpers import diagnostics, findings
from tests.support import write_tree

ARGPARSE = """
    import argparse, os

    def positive(word):
        if int(word) < 1:
            raise argparse.ArgumentTypeError("too small")
        return int(word)

    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--seed", type=positive, default=1)
    parser = argparse.ArgumentParser(parents=[common])
    parser.add_argument("-b", "--batch", type=int, required=True)
    group = parser.add_argument_group("more")
    group.add_argument("--precision", choices=["bf16", "fp32"])
    group.add_argument("--prefetch", type=int, nargs="?", const=2)
    group.add_argument("--amp", action=argparse.BooleanOptionalAction)
    group.add_argument("--sizes", type=int, nargs="+", default=[1])
    group.add_argument("--tag", action="append")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("fit").add_argument("--lr", type=float, default=0.1)

    def main():
        global args
        args = parser.parse_args()
        check()

    def check():
        assert args.batch % int(os.environ["WORLD_SIZE"]) == 0
        if args.command == "fit" and args.lr > 1:
            parser.error("the rate is too high")
        if args.amp and args.precision == "fp32":
            raise ValueError("amp needs bf16")

    main()
"""
WORDS = [
    *("--batch 6", "-b8", "--batch=4.0", "--bat 12", "--seed 0", "--seed 3", "--precision fp32"),
    *("--precision=fp8", "--pre 1", "--prec bf16", "--prefetch", "--amp", "--no-amp", "--amp no"),
    *("--sizes 1 2", "--sizes", "--tag a", "--tags a", "--seed -1", "--prefetch 3", "--tag=--x"),
]
ENDINGS = ["", "", "", "fit", "fit --lr 2", "fit --lr 1e-3", "fix", "fit --seed 1"]
HF = """
    from dataclasses import dataclass, field
    from typing import Literal, Optional
    import transformers

    @dataclass
    class Options%s:
        model_name: str
        warmup_share: Optional[float] = None
        schedule: Literal["linear", "cosine"] = "linear"
        packing: bool = True
        layers: list[int] = field(default_factory=list, metadata={"aliases": ["--depths"]})

        def __post_init__(self):
            assert self.packing or self.schedule == "linear", "cosine needs packing"

    if __name__ == "__main__":
        (options,) = transformers.HfArgumentParser(Options).parse_args_into_dataclasses()
"""
TYRO = """
    from dataclasses import dataclass, field
    from typing import Annotated
    import tyro

    @dataclass
    class Optimizer:
        learning_rate: float = 0.1
        fused: bool = True

    @dataclass
    class Options:
        steps: int
        limit: float = None
        shape: Optimizer | Annotated[None, tyro.conf.subcommand("off")] = None
        optimizer: Optimizer = field(default_factory=Optimizer)

    options = tyro.cli(Options)
    assert options.optimizer.learning_rate < 1, "the rate is too high"
"""
HYDRA = {
    "fit.py": """
        import hydra

        @hydra.main(config_path="conf", config_name="base", version_base=None)
        def main(config):
            print(config.get("absent"), hasattr(config, "absent"))
            name = config.name
            if config.data.shards > config.data.files:
                raise ValueError("more shards than files")

        main()
    """,
    "conf/base.yaml": "defaults: [optimizer: adam, _self_]\nname: ???\n"
    "data: {shards: 2, files: 4, cache: null}",
    "conf/optimizer/adam.yaml": "beta: 0.9",
    "conf/optimizer/sgd.yaml": "momentum: 0.9",
}
START = """
    import argparse, sys
    import elsewhere
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--dry", action="store_true")
"""


def said(root, words, launcher="torchrun --nproc-per-node 4", **options):
    found = diagnostics(root, f"{launcher} fit.py {words}", **options)
    return [f"{each.severity}: {each.message}" for each in found]


def assert_says(found, says):
    assert len(found) == bool(says) and all(says in each for each in found), found


def test_a_command_line_gets_the_verdict_of_python(tmp_path, monkeypatch, capsys):
    write_tree(tmp_path, {"fit.py": ARGPARSE})
    monkeypatch.setenv("WORLD_SIZE", "4")
    draw, refused = random.Random(1), []
    for _ in range(150):
        start = ["--batch 8"] if draw.random() < 0.9 else []
        words = " ".join([*start, *draw.sample(WORDS, draw.randint(0, 2)), draw.choice(ENDINGS)])
        monkeypatch.setattr("sys.argv", ["fit.py", *words.split()])
        try:
            exec(textwrap.dedent(ARGPARSE), {})
            refused.append(False)
        except (SystemExit, AssertionError, ValueError):
            refused.append(True)
        assert bool(said(tmp_path, words)) == refused[-1], words
    assert 30 < sum(refused) < 120


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("--model-name m --no_packing --depths 1 2 --warmup_share 0.1", ""),
        ("--model_name m --packing --schedule cosine", ""),
        ("--model_name m --warmup_shar=1 --pack_ing true", "has no flag --pack_ing"),
        ("--model_name m --packing maybe", "refuses 'maybe'"),
        ("--model_name m --schedule cos", "refuses 'cos'"),
        ("--model_name m --layers 1 x", "refuses 'x'"),
        ("--packing", "needs --model_name"),
        ("--model_name m --packing false --schedule cosine", "cosine needs packing"),
    ],
)
def test_dataclasses_give_the_flags_of_hf_argument_parser(tmp_path, words, says):
    write_tree(tmp_path, {"fit.py": HF % ""})
    assert_says(said(tmp_path, words), says)


def test_training_arguments_come_from_their_source_or_else_only_slips_are_reported(tmp_path):
    library = {
        "site/transformers/__init__.py": """
            if TYPE_CHECKING:
                from .training_args import TrainingArguments
        """,
        "site/transformers/training_args.py": """
            from dataclasses import dataclass
            @dataclass
            class TrainingArguments:
                pass
        """,
    }
    write_tree(tmp_path, {"fit.py": HF % "(transformers.TrainingArguments)", **library})
    words = "--model_name m --learning_rate 1 "
    assert said(tmp_path, words + "--of_a_later_release 1") == []
    assert_says(said(tmp_path, words + "--warmup_stesp 1"), "has no flag --warmup_stesp")
    assert_says(said(tmp_path, words, sources=(tmp_path / "site",)), "no flag --learning_rate")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("--steps 1 --optimizer.learning_rate 0.5 --optimizer.no-fused", ""),
        ("--steps 1 --optimizer.learning 0.5", "has no flag --optimizer.learning"),
        ("--steps 1 --limit None shape:optimizer --shape.learning-rate 1", ""),
        ("--steps 1.5", "refuses '1.5'"),
        ("--optimizer.fused", "needs --steps"),
        ("--steps 1 --optimizer.learning-rate 2", "the rate is too high"),
    ],
)
def test_dataclasses_give_the_flags_of_tyro(tmp_path, words, says):
    write_tree(tmp_path, {"fit.py": TYRO})
    assert_says(said(tmp_path, words), says)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("name=a optimizer=sgd optimizer.momentum=0.8 +data.seed=1", ""),
        ("name=a optimizer.momentum=0.8", "has no key optimizer.momentum"),
        ("name=a data.cache.size=1", "has no key data.cache.size"),
        ("name=a +data.cache.size=1", ""),
        ("name=a 'data.cache={size:1}' data.cache.size=2", ""),
        ("name=a optimizer=lion", "optimizer has no option 'lion'"),
        ("--config-name=gone", "there is no config 'gone'"),
        ("name=a data.shards=8", "more shards than files"),
        ("data.shards=1", "reads name, which is ???"),
        ('data.shards=1 "$@"', ""),
    ],
)
def test_hydra_composes_the_programs_own_config(tmp_path, words, says):
    write_tree(tmp_path, HYDRA)
    assert_says(said(tmp_path, words), says)


def test_a_hydra_config_holds_the_values_that_omegaconf_gives(tmp_path):
    start = textwrap.dedent(HYDRA["fit.py"]).partition("    print")[0]
    body = "    assert config.text == '5' and config.get('gone', 3) == 3 and config.one\n"
    body += "    config.one = 2\n    assert config.same == 2\nmain()"
    config = "one: 1\nsame: ${one}\ntext: '5'\ngone: 1"
    write_tree(tmp_path, {"fit.py": start + body, "conf/base.yaml": config})
    assert said(tmp_path, "one=1 ~gone") == []
    assert_says(said(tmp_path, "one=0 ~gone"), "refuses this")


@pytest.mark.parametrize("nargs", ["'*'", "argparse.REMAINDER"])
def test_a_list_of_further_words_is_empty_if_there_are_none(tmp_path, nargs):
    rest = f"parser.add_argument('opts', nargs={nargs})\nassert len(parser.parse_args().opts) < 2"
    write_tree(tmp_path, {"fit.py": textwrap.dedent(START) + rest})
    assert said(tmp_path, "--steps 2") == []
    assert_says(said(tmp_path, "a b"), "refuses this")


def test_each_flag_of_one_attribute_has_its_own_choices_and_sense(tmp_path):
    rest = """
        parser.add_argument("--size", choices=["small"])
        parser.add_argument("--width", dest="size", type=int)
        parser.add_argument("--no-amp", action=argparse.BooleanOptionalAction)
        assert not parser.parse_args().no_amp
    """
    write_tree(tmp_path, {"fit.py": textwrap.dedent(START) + textwrap.dedent(rest)})
    assert said(tmp_path, "--width 2 --no-amp") == []


def test_a_config_that_python_registers_is_no_missing_file(tmp_path):
    write_tree(tmp_path, HYDRA | {"schemas.py": "ConfigStore.instance().store('lion', {})"})
    assert said(tmp_path, "name=a optimizer=lion") == []


@pytest.mark.parametrize(
    "rest",
    [
        "elsewhere.add_options(parser); parser.parse_args()",
        "elsewhere.add_options(parser.add_argument_group('x')); parser.parse_args()",
        "parser.add_argument(elsewhere.FLAG); parser.parse_args()",
        "for name in elsewhere.NAMES: parser.add_argument('--' + name)\nparser.parse_args()",
        "if elsewhere.NEW: parser.add_argument('--other')\nparser.parse_args()",
        "if elsewhere.OLD: parser.parse_args()",
        "parser._actions.append(elsewhere.ACTION); parser.parse_args()",
        "sys.argv = elsewhere.expand(sys.argv); parser.parse_args()",
        "sys.argv = sys.argv[:3]; parser.parse_args()",
        "del sys.argv[3:]; parser.parse_args()",
        "parser.parse_args([])",
        "from sys import argv\ndel argv[3:]; parser.parse_args()",
        "added = parser.add_argument('--other', choices=['1']); "
        "added.choices = None; parser.parse_args()",
        "names = ['1']; parser.add_argument('--other', choices=names)\n"
        "names += '3'; parser.parse_args()",
        "import plugin, table\nparser.add_argument('--other', choices=table.NAMES)\n"
        "parser.parse_args()",
        "args, rest = parser.parse_known_args(); exec(rest[0]); assert args.steps == 1",
        "try: parser.parse_args()\nexcept SystemExit: pass",
        "args, rest = parser.parse_known_args(); elsewhere.start(rest)",
        "args, _ = parser.parse_known_args(); elsewhere.start(sys.argv)",
        "@elsewhere.wrap\ndef main(): parser.parse_args()\nmain()",
        "class Own(argparse.ArgumentParser):\n  def error(self, text): pass\nOwn().parse_args()",
    ],
)
def test_nothing_is_reported_that_rests_on_unread_code(tmp_path, rest):
    others = {"table.py": "NAMES = ['1']", "plugin.py": "import table\ntable.NAMES.append('3')"}
    write_tree(tmp_path, {"fit.py": textwrap.dedent(START) + rest, **others})
    assert said(tmp_path, "--steps 2 --other 3") == []


@pytest.mark.parametrize(
    ("rest", "words", "says"),
    [
        ("args, _ = parser.parse_known_args()", "--steps 2 --dyr", "warning: fit.py has no flag"),
        ("a, r = parser.parse_known_args()\nassert not r, r", "--dyr", "error: fit.py has no flag"),
        ("try: parser.parse_args()\nexcept Exception: pass", "--dyr", "has no flag --dyr"),
        ("if parser.parse_args().dry: sys.exit(0)", "--dry", ""),
        ("if parser.parse_args().dry: sys.exit(1)", "--dry", "refuses this"),
        ("parser.parse_args(); raise NotImplementedError", "--dry", ""),
        ("a = parser.parse_args(); elsewhere.fix(a); assert a.steps > 1", "--steps 1", ""),
        ("assert parser.parse_args().steps > 1", "--steps 1 $(cat more)", ""),
        ("assert parser.parse_args().steps > 1", "--steps $(cat n)", ""),
        ("parser.parse_args()", "--steps '<your steps>'", ""),
    ],
)
def test_what_a_program_does_with_its_flags(tmp_path, rest, words, says):
    write_tree(tmp_path, {"fit.py": textwrap.dedent(START) + rest})
    assert_says(said(tmp_path, words), says)


@pytest.mark.parametrize(
    "launch",
    [
        "deepspeed --num_gpus 2 --num_nodes=2 --no_local_rank fit.py",
        "deepspeed --include localhost:0,1,2,3 --no_local_rank --module fit",
        "accelerate launch --multi_gpu --num_processes 4 fit.py",
        "python -m accelerate.commands.launch --config_file four.yaml -m fit",
        "torchrun --nproc-per-node 4 $PWD/fit.py",
    ],
)
def test_launchers_give_the_number_of_ranks(tmp_path, launch):
    write_tree(tmp_path, {"fit.py": ARGPARSE, "four.yaml": "num_processes: 4"})
    assert diagnostics(tmp_path, f"{launch} --batch 8") == []
    [found] = diagnostics(tmp_path, f"{launch} --batch 6")
    assert found.rule == "source-assertion"


def test_a_submitted_launch_has_its_flags_checked_but_may_be_given_more(tmp_path):
    write_tree(tmp_path, {"fit.py": ARGPARSE})
    launcher = "python submit.py --queue a -- torchrun --nproc-per-node 4"
    assert_says(said(tmp_path, "--batch 8 --sed 1", launcher), "has no flag --sed")
    assert said(tmp_path, "--batch 6", launcher) == said(tmp_path, "--amp --seed 1", launcher) == []


def test_a_job_is_checked_whatever_its_framework(tmp_path, specgen):
    recipe = """
        spec: {model: m, gpus: 4, script: "torchrun --nproc-per-node 4 fit.py %s"}
        products: [{test_case: [a]}]
    """
    files = {"specgen.yaml": "{}", "fit.py": ARGPARSE}
    config = "FRAMEWORK: other\nMODEL_ARGS: {--batch: 8, --sed: 1}"
    write_tree(tmp_path, files | {"test_cases/m/a/model_config.yaml": config})
    for words, path in (("{model_args}", "model_config.yaml"), ("-b 8 --sed 1", "r.yaml")):
        write_tree(tmp_path, {"test_cases/recipes/r.yaml": recipe % words})
        found = specgen(tmp_path, "validate", "--format", "json").json["diagnostics"]
        [own] = [each for each in found if each["rule"] == "trainer-argument"]
        assert own["path"].endswith(path) and own["hint"] == "did you mean --seed?"


def test_an_unknown_path_is_one_word_also_behind_a_subcommand(tmp_path):
    write_tree(tmp_path, {"fit.py": ARGPARSE})
    assert said(tmp_path, "--batch 8 --tag $HOME/a fit --lr $(cat lr)") == []
    assert_says(said(tmp_path, "--batch 6 --tag $HOME/a fit --lr $(cat lr)"), "refuses this")


def test_a_remembered_verdict_ends_with_a_change_of_an_imported_file(tmp_path):
    options = "import argparse\ndef parse():\n    p = argparse.ArgumentParser()\n"
    options += "    p.add_argument('--%s')\n    return p.parse_args()"
    write_tree(tmp_path, {"fit.py": "from options import parse\nparse()"})
    for name, says in (("lr", ""), ("lr", ""), ("rate", "has no flag"), ("rate", "has no flag")):
        write_tree(tmp_path, {"options.py": options % name})
        assert_says(said(tmp_path, "--lr 1"), says)


def test_flags_like_megatrons_do_not_hide_a_programs_own_parser(tmp_path):
    flags = ("--num-layers", "--num-attention-heads", "--micro-batch-size")
    rest = f"for each in {flags}: parser.add_argument(each)\nparser.parse_args()"
    write_tree(tmp_path, {"fit.py": textwrap.dedent(START) + rest})
    words = " ".join(f"{each} 2" for each in flags)
    assert "error: fit.py has no flag --dyr" in said(tmp_path, words + " --dyr")


def test_a_program_that_is_not_at_hand_is_listed(tmp_path):
    [found] = findings(tmp_path, "torchrun --nproc-per-node 4 fit.py --batch 6")
    assert found.rule == "unknown-trainer"


@pytest.mark.parametrize(
    ("written", "words", "check", "refused"),
    [
        ("1.0", "clip=inf", "isinstance(config.clip, float)", False),
        ("1.0", "clip=high", "isinstance(config.clip, float)", True),
        (".inf", "seed=1", "isinstance(config.clip, float)", False),
        ("0x10", "seed=1", "config.clip == 16", False),
        ("'false'", "seed=1", "config.clip == 'false'", False),
        ("false", "seed=1", "config.clip == 'false'", True),
        ("'-1'", "seed=1", "config.clip == '-1'", False),
    ],
)
def test_a_value_has_the_type_that_hydra_gives_it(tmp_path, written, words, check, refused):
    trainer = f"""
        import hydra

        @hydra.main(config_path="conf", config_name="base", version_base=None)
        def main(config):
            assert {check}

        main()
    """
    write_tree(tmp_path, {"fit.py": trainer, "conf/base.yaml": f"clip: {written}\nseed: 0"})
    assert bool(said(tmp_path, words)) == refused
