"""Launches checked against the Megatron source at hand."""

import shutil

import pytest

from specgen.project.project import open_project
from specgen.suite.harness.megatron_lm.generation import Generation
from specgen.suite.suite import Suite
from tests.frameworks.megatron.toy_megatron import ARGUMENTS, MODEL, NEW_CHECKS, SOURCE
from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, project
from tests.support import commit_all, git, write_tree

PAD = "--moe-pad-expert-input-to-capacity"
LAST_FLAG = "  --train-iters: 3\n"


def checkout(root, *edits):
    return project(root, *edits, files=FILES | SOURCE)


def flags(*lines):
    return CONFIG, LAST_FLAG, LAST_FLAG + "".join(f"  {line}\n" for line in lines)


def check(line):
    return ARGUMENTS, NEW_CHECKS, f"    {line}\n"


@pytest.fixture
def validate(specgen):
    return lambda root, *options: specgen(root, "validate", *options, "--format", "json").json


def rules(report):
    return [(each["rule"], each["severity"]) for each in report["diagnostics"]]


def test_a_valid_checkout_is_wholly_checked_and_the_summary_names_the_source(specgen, tmp_path):
    assert specgen(checkout(tmp_path), "validate").stdout == (
        "1 launch: 1 checked fully, 0 in part, 0 not at all\n"
        "0 errors, 0 warnings (3 files and 2 jobs; Megatron Core 0.19, "
        "megatron/core/package_info.py; source read from megatron/)\n"
    )


def test_a_refusal_points_at_the_config_and_at_the_assertion(validate, tmp_path):
    root = checkout(tmp_path, flags("--optimizer: ademamix", "--warm-steps: 5"))
    (found,) = validate(root)["diagnostics"]
    assert (found["rule"], found["path"], found["line"]) == ("source-assertion", CONFIG, 21)
    assert found["message"] == "Megatron refuses --warm-steps 5: 5 warm steps do not fit in 3"
    notes = [(each["message"], each["path"]) for each in found["related"]]
    assert notes == [
        ("--train-iters 3", CONFIG),
        ("--optimizer ademamix", CONFIG),
        ("Megatron stops here", ARGUMENTS),
    ]
    assert "warm steps" in SOURCE[ARGUMENTS].splitlines()[found["related"][-1]["line"] - 1]


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        ((CONFIG, "heads: 8", "heads: 1"), "heads-tp"),
        ((CONFIG, "batch-size: 32", "batch-size: 30"), "global-batch"),
        ((CONFIG, "  --sequence-parallel: true\n", ""), "moe-tp-needs-sp"),
        (flags("--backend: slow"), "bad-value"),
        (flags("--teacher: medium"), "bad-value"),
        (flags("--sequence-paralel: true"), "unknown-flag"),
    ],
)  # fmt: skip
def test_a_built_in_rule_that_explains_it_or_fails_later_is_the_one_error(
    validate, tmp_path, edit, rule
):
    assert rules(validate(checkout(tmp_path, edit))) == [(rule, "error")]


@pytest.mark.parametrize(
    "edit", [(CONFIG, "seq-length: 128", "seq-length: 256"), flags("--optimizer: ademamix")]
)
def test_what_this_source_accepts_is_no_error(validate, tmp_path, edit):
    root = checkout(tmp_path, edit)
    assert rules(validate(root)) == []
    without = validate(root, "--megatron-source", "none")
    assert (len(rules(without)), without["megatron_source"]) == (1, None)


def test_a_flag_made_from_a_signal_field_leaves_the_parser_whole(validate, tmp_path):
    field = """\
    import signal
    options = {"type": lambda name: signal.Signals[name], "choices": list(signal.Signals)}
    if not isinstance(signal.SIGTERM, type(dataclasses.MISSING)):
        options["default"] = signal.SIGTERM
    group.add_argument("--exit-signal", **options)
    return parser
"""
    edit = ARGUMENTS, "    return parser\n", field
    for line, expected in (
        ("--exit-signal: SIGUSR1", []),
        ("--exit-signal: USR1", [("bad-value", "error")]),
        ("--exit-sign: SIGUSR1", [("unknown-flag", "error")]),
    ):
        assert rules(validate(checkout(tmp_path, edit, flags(line)))) == expected


@pytest.mark.parametrize(("name", "errors"), [("MASTER_ADDR", 0), ("HOME", 0), ("OWN_SWITCH", 1)])
def test_variables_of_the_shell_and_torchrun_may_be_set(validate, tmp_path, name, errors):
    root = checkout(tmp_path, check(f"assert {name!r} in os.environ and os.environ[{name!r}]"))
    assert len(rules(validate(root))) == errors


def test_the_summary_counts_the_jobs_that_one_assertion_stops(specgen, tmp_path):
    second = "  - {test_case: other, environment: dev, scope: mr}\n"
    root = checkout(
        tmp_path,
        check("assert args.num_layers > 8"),
        (RECIPE, FILES[RECIPE] + second),
        (CONFIG.replace("small", "other"), FILES[CONFIG]),
    )
    line = SOURCE[ARGUMENTS].splitlines(keepends=True).index(NEW_CHECKS) + 1
    summary = f"the check at {ARGUMENTS}:{line} causes 2 errors, which stop 3 jobs"
    assert summary in specgen(root, "validate").stdout.splitlines()


def test_a_size_that_the_source_converts_itself_is_left_to_the_source(validate, tmp_path):
    own_type = ARGUMENTS, "name, type=int)", "name, type=lambda word: int(word))"
    assert rules(validate(checkout(tmp_path, own_type))) == []
    root = checkout(tmp_path, own_type, (CONFIG, "size: 32", "size: 30"))
    assert rules(validate(root)) == [("source-assertion", "error")]


def test_layouts_are_suggested_though_the_source_converts_a_size_itself(specgen, tmp_path):
    own_type = ARGUMENTS, 'size", type=int, default=1', 'size", type=lambda w: int(w), default=1'
    refusal = check("assert args.tensor_model_parallel_size != 4")

    def suggested(*edits):
        root = checkout(tmp_path, refusal, *edits)
        found = specgen(root, "layout", "small", "--suggest", "--format=json").json["suggestions"]
        return sorted([each[size] for size in ("tp", "pp", "ep", "dp")] for each in found)

    assert suggested(own_type) == suggested() != []
    root = checkout(tmp_path, own_type, (CONFIG, "  --num-experts: 24\n", ""))
    assert specgen(root, "layout", "small", "--suggest").status == 0


def test_a_built_in_rule_stands_where_the_source_is_undecided(validate, tmp_path):
    undecided = check("assert args.seq_length <= args.max_position_embeddings or te.is_new()")
    root = checkout(tmp_path, undecided, (CONFIG, "seq-length: 128", "seq-length: 256"))
    report = validate(root)
    assert rules(report) == [("seq-max-position", "error")]
    assert ARGUMENTS in report["unchecked"][0]["reason"]


def test_a_rule_that_is_off_does_not_come_back_as_an_assertion(validate, tmp_path):
    off = ("specgen.yaml", "cadences", 'rules: {global-batch: "off"}\ncadences')
    assert rules(validate(checkout(tmp_path, off, (CONFIG, "size: 32", "size: 30")))) == []


def test_the_entry_script_adds_flags_and_defaults(validate, tmp_path):
    edit = CONFIG, LAST_FLAG, "  --teacher: small\n  --optimizer: ademamix\n  --warm-steps: 12\n"
    (found,) = validate(checkout(tmp_path, edit))["diagnostics"]
    assert found["message"].endswith("12 warm steps do not fit in 10")


@pytest.mark.parametrize(
    "main", ["args = parse_args()\n    plugin.adjust(args)\n    validate_args(args)", "serve()"]
)
def test_an_entry_script_that_cannot_be_followed_gets_no_refusal(validate, tmp_path, main):
    script = f"from megatron.training.arguments import *\nif __name__ == '__main__':\n    {main}\n"
    root = checkout(
        tmp_path, check("assert False"), ("own.py", script), (RECIPE, "pretrain_gpt", "own")
    )
    report = validate(root)
    assert rules(report) == []
    assert any("cannot follow how own.py" in each["reason"] for each in report["unchecked"])


def test_repairs_and_suggestions_are_those_that_the_source_accepts(specgen, validate, tmp_path):
    edits = (
        (CONFIG, "heads: 8", "heads: 2"),
        (CONFIG, "tensor-model-parallel-size: 2", "tensor-model-parallel-size: 4"),
    )
    root = checkout(
        tmp_path, *edits, (CONFIG, "expert-model-parallel-size: 4", "expert-model-parallel-size: 1")
    )
    assert validate(root)["diagnostics"][0]["hint"] == "fits with TP 2"
    old, new = check("assert args.tensor_model_parallel_size != 2")[1:]
    (root / ARGUMENTS).write_text(SOURCE[ARGUMENTS].replace(old, new))
    assert validate(root)["diagnostics"][0]["hint"] == "fits with TP 1"
    layouts = specgen(root, "layout", CONFIG, "--suggest", "--format", "json").json["suggestions"]
    assert {each["tp"] for each in layouts} == {1}


@pytest.mark.parametrize("path", [ARGUMENTS, MODEL])
def test_source_that_cannot_be_parsed_is_not_checked_and_the_table_is_used(
    validate, tmp_path, path
):
    root = checkout(tmp_path, (path, "def (:\n"), (CONFIG, "seq-length: 128", "seq-length: 256"))
    report = validate(root)
    assert (rules(report), report["megatron_source"]) == ([("seq-max-position", "error")], None)
    assert f"cannot parse {path}:1" in report["unchecked"][0]["reason"]


@pytest.mark.parametrize(("comparer", "errors"), [('config["METRICS"]', 1), ("compare_all()", 0)])
def test_metrics_are_needed_only_if_the_checkouts_comparer_reads_them(
    validate, tmp_path, comparer, errors
):
    folder = "tests/functional_tests"
    config = "MODE: rl\nTEST_TYPE: frozen-start\nMODEL_ARGS: {}\n"
    files = {
        "megatron/core/package_info.py": "MAJOR = 0\nMINOR = 16\n",
        "tests/test_utils/recipes/none.yaml": "spec: {}\nproducts: []\n",
        f"{folder}/python_test_utils/test_grpo_training_loop.py": comparer,
        f"{folder}/test_cases/gpt/rl/model_config.yaml": config,
    }
    report = validate(write_tree(tmp_path, files), list(files)[-1])
    assert sum("needs `METRICS`" in each["message"] for each in report["diagnostics"]) == errors


def test_the_whole_file_of_the_arguments_must_parse(validate, tmp_path):
    unused = ARGUMENTS, "def parse_args", "def unused():\n    return $\n\n\ndef parse_args"
    assert "cannot parse" in validate(checkout(tmp_path, unused))["unchecked"][0]["reason"]


@pytest.mark.parametrize(
    "lines",
    [
        ["assert get_device_arch_version() > 9"],
        ["if get_device_arch_version() < 10:", "    assert args.seq_length > 128"],
        ["if get_device_arch_version() < 10:", "    args.seq_length = None", "args.seq_length > 1"],
        ["if get_device_arch_version() >= 10:", "    return", "assert args.seq_length > 128"],
        ["old = get_device_arch_version() < 10", "assert not old"],
        ["import torch", "assert torch.cuda.get_device_capability()[0] > 9"],
    ],
)
@pytest.mark.parametrize("platforms", ["dgx_h100, dgx_gb200", "dgx_gb200, dgx_h100"])
def test_the_jobs_of_one_config_are_each_judged_on_their_own_gpus(
    validate, tmp_path, lines, platforms
):
    axis = RECIPE, "[mr, nightly]", f"[mr]\n        platforms: [{platforms}]"
    root = checkout(tmp_path, axis, check("\n    ".join(lines)), (GOLDEN, None))
    (found,) = (
        each for each in validate(root)["diagnostics"] if each["rule"] == "source-assertion"
    )
    assert found["jobs"] == ["gpt.small.dev.mr.dgx_h100"]


@pytest.mark.parametrize(("value", "errors"), [(1, 0), (8, 1)])
def test_the_process_groups_see_the_environment(validate, tmp_path, value, errors):
    line = "    import os\n    assert os.getenv('LINKS') == '1'\n"
    groups = "megatron/training/initialize.py", "    assert pipe", line + "    assert pipe"
    report = validate(checkout(tmp_path, groups, (CONFIG, "VARS:\n", f"VARS:\n  LINKS: {value}\n")))
    assert rules(report).count(("source-assertion", "error")) == errors
    assert report["unchecked"] == []


def test_a_misspelled_argument_in_a_check_is_named(validate, tmp_path):
    report = validate(checkout(tmp_path, check("assert args.seq_lenght > 0")))
    assert f"set: seq_lenght at {ARGUMENTS}:" in report["unchecked"][0]["reason"]
    guarded = check("assert not hasattr(args, 'old') or args.old")
    assert validate(checkout(tmp_path, guarded))["unchecked"] == []


def test_an_unknown_flag_says_why_it_is_only_a_warning(validate, tmp_path):
    unread = ARGUMENTS, "    return parser", "    group.add_argument(plug_in())\n    return parser"
    (found,) = validate(checkout(tmp_path, unread, flags("--new: 1")))["diagnostics"]
    assert found["severity"] == "warning"
    assert found["message"].endswith("--new, as far as its parser could be read")


def test_a_script_is_checked_too_but_its_unknown_flag_is_a_warning(validate, tmp_path):
    script = (
        "torchrun --nproc-per-node 2 pretrain_gpt.py --num-layers 2 --hidden-size 8 --seq-length 8 "
        "--num-attention-heads 2 --max-position-embeddings 8 --micro-batch-size 1 "
        "--global-batch-size 2 --pipeline-model-parallel-size 2 --old-flag\n"
    )
    found = validate(checkout(tmp_path, ("run.sh", script)), "run.sh")
    assert sorted(rules(found)) == [("source-assertion", "error"), ("unknown-flag", "warning")]


def test_where_the_source_comes_from(specgen, validate, tmp_path):
    root = project(tmp_path / "own")
    assert validate(root)["megatron_source"] is None
    submodule = write_tree(root / "third_party/lm", SOURCE)
    write_tree(root, {".gitmodules": '[submodule "lm"]\n\tpath = third_party/lm\n'})
    assert validate(root)["megatron_source"] == str(submodule)
    assert validate(root, "--megatron", "0.15")["megatron_source"] is None
    elsewhere = write_tree(tmp_path / "elsewhere", SOURCE)
    assert validate(root, "--megatron-source", elsewhere)["megatron_source"] == str(elsewhere)
    for setting, read in (("../elsewhere", str(elsewhere)), ("false", None)):
        write_tree(root, {"specgen.yaml": f"{FILES['specgen.yaml']}megatron_source: {setting}\n"})
        assert validate(root)["megatron_source"] == read
    wrong = specgen(root, "validate", "--megatron-source", root)
    assert wrong.status == 2
    assert "holds no `megatron` package" in wrong.stderr


def test_a_recipes_jobs_do_not_depend_on_the_source(specgen, tmp_path):
    root = checkout(
        tmp_path, check("assert False"), (RECIPE, "[small]\n", "[small]\n    drop_invalid: true\n")
    )
    assert len(specgen(root, "expand", "--format", "json").json["jobs"]) == 2


def test_the_cache_only_saves_time(validate, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    root = checkout(tmp_path / "lm", check("assert args.seq_length != 128, 'reserved'"))
    first = validate(root)
    assert rules(first) == [("source-assertion", "error")]
    with monkeypatch.context() as patched:
        patched.delattr("specgen.frameworks.megatron.source.follow.SourceReader")
        assert validate(root) == first
    for path in cache.rglob("*.records"):
        path.write_bytes(path.read_bytes().replace(b"reserved", b"deserved")[:-9])
    assert validate(root) == first
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert validate(root) == first


def test_the_hook_checks_every_job_when_a_commit_edits_a_check(specgen, validate, tmp_path):
    root = checkout(tmp_path, ("megatron/unread.py", "A = 1\n"))
    commit_all(root)

    def staged(*edits):
        git(root, "reset", "-q", "--hard")
        for path, old, new in edits:
            (root / path).write_text((root / path).read_text().replace(old, new))
        git(root, "add", "-A")
        return validate(root, "--hook")

    for _ in ("with an empty cache", "and with a warm one"):
        (found,) = staged((MODEL, "if self.num", "if 1 or self.num"))["diagnostics"]
        assert (found["rule"], len(found["jobs"])) == ("source-assertion", 2)
        staged(("megatron/unread.py", "1", "2"))
        assert "jobs" not in specgen(root, "validate", "--hook").stdout
    choice = (ARGUMENTS, '"sgd"', '"sgd", "lion"'), flags("--optimizer: lion")
    assert rules(staged(*choice)) == [("stale-golden", "warning")]
    assert rules(staged(choice[1])) == [("bad-value", "error"), ("stale-golden", "warning")]


@pytest.mark.parametrize(
    ("release", "args", "found"),
    [
        ("0.20", "--optimizer ademamix --ademamix-alpha 8", []),
        ("0.20", "--optimizer ademamix", ["bad-value"]),
        ("0.20", "--num-experts 4 --moe-expert-capacity-factor 0 " + PAD, []),
        ("0.20", "--num-experts 4 --moe-grouped-gemm --transformer-impl local", []),
        ("0.20", "--num-experts 4 --moe-grouped-gemm", ["moe-bias"]),
        ("0.15", "--hybrid-override-pattern M-M", []),
    ],
)  # fmt: skip
def test_without_source_the_table_claims_only_what_is_sure(
    validate, tmp_path, release, args, found
):
    script = (
        "torchrun --nproc-per-node 2 pretrain_gpt.py --num-layers 2 --hidden-size 8 --seq-length 8 "
        f"--num-attention-heads 2 --max-position-embeddings 8 --micro-batch-size 1 --bf16 {args} "
        "--lr 0.1 --train-iters 9 --eval-interval 9 --tokenizer-type NullTokenizer --vocab-size 8 "
        "--no-bias-gelu-fusion\n"
    )
    report = validate(write_tree(tmp_path, {"run.sh": script}), "run.sh", "--megatron", release)
    assert [rule for rule, severity in rules(report) if severity == "error"] == found


def test_a_converter_that_cannot_be_stored_is_read_again_when_needed(validate, tmp_path):
    lower = ARGUMENTS, "Backend[name]", "Backend[name.lower()]"
    for word, found in (("fused", []), ("FLASH", []), ("slow", [("bad-value", "error")])):
        root = checkout(tmp_path, lower, flags(f"--backend: {word}"))
        assert rules(validate(root)) == found


@pytest.mark.parametrize(
    ("value", "words"), [(r"\"*E\"", ("*E",)), (r"\"a b\"", ("a", "b")), ("a b", ("a b",))]
)
def test_escaped_quotes_are_taken_off_as_the_launcher_does(tmp_path, value, words):
    root = project(tmp_path, flags(f"--pattern: {value}"))
    config = Suite(open_project(root)).read_config(CONFIG)
    assert Generation().arguments(config, "MODEL_ARGS")["--pattern"].words == words


@pytest.mark.parametrize("new", ["--sequence-length", "--tokens"])
def test_a_renamed_flag_is_one_finding_with_the_new_name(specgen, validate, tmp_path, new):
    names = ["small", *(f"copy{n}" for n in range(5))]
    copies = [(CONFIG.replace("small", name), FILES[CONFIG]) for name in names[1:]]
    added = f"    parser.add_argument('{new}', type=int, dest='seq_length')\n    return parser\n"
    source = SOURCE[ARGUMENTS].replace('"seq-length", ', "").replace("    return parser\n", added)
    field = "from dataclasses import dataclass\n@dataclass\nclass Data:\n    seq_length: int = 1\n"
    root = checkout(tmp_path, *copies, (ARGUMENTS, source), ("megatron/data_config.py", field))
    [found] = [each for each in validate(root)["diagnostics"] if each["rule"] != "orphan-test-case"]
    assert (found["rule"], found["severity"], found["path"]) == ("unknown-flag", "error", CONFIG)
    assert found["hint"].endswith(f"renamed it to {new}") and len(found["related"]) == 5
    assert "and in 2 more places" in specgen(root, "validate").stdout
