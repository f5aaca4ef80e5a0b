"""Unknown values, branches, sourced files, limits and bad input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.core.diagnostics import SpecgenError
from specgen.frameworks.framework import Context
from specgen.project.project import open_project
from specgen.validate.scripts import check_script
from tests.shell.helpers import GRID, diagnostics, findings, rules, stub_calls, unchecked, verl
from tests.support import write_tree


def test_nothing_is_executed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "touch a; X=$(touch b)`touch c`; eval 'touch d'; echo x > e; cat <(touch f)\n"
    assert stub_calls(tmp_path, script + "stub $X") == {"": [["??"]]}
    assert [path.name for path in tmp_path.iterdir()] == ["run.sh"]


def test_an_unknown_value_stays_in_its_own_words(tmp_path):
    script = "D=$(date); N=$(nproc); stub log=$D/x $((N * 2)) $((3 * 2)) $HOME/y"
    assert stub_calls(tmp_path, script) == {"": [["log=?/x", "?", "6", "?/y"]]}


def test_a_probe_is_followed_each_way_by_name(tmp_path):
    script = (
        "DEVICE=${DEVICE:-$(python3 -c 'import torch_npu' 2>/dev/null && echo npu || echo gpu)}\n"
        "case $DEVICE in gpu) N=8 ;; npu) N=16 ;; *) exit 1 ;; esac; stub $N"
    )
    assert stub_calls(tmp_path, script) == {"DEVICE=npu": [["16"]], "DEVICE=gpu": [["8"]]}
    assert stub_calls(tmp_path, script, {"DEVICE": "gpu"}) == {"": [["8"]]}


def test_one_question_gets_one_answer(tmp_path):
    script = (
        'K=$(probe); [ "$K" = a ] && A=1 || A=2; case $K in a) B=1 ;; *) B=2 ;; esac; stub $A$B'
    )
    assert sorted(stub_calls(tmp_path, script).values()) == [[["11"]], [["22"]]]


def test_conditions_that_change_nothing_do_not_multiply(tmp_path):
    script = "".join(f"if [ ! -d d{n} ]; then mkdir d{n}; fi\n" for n in range(40)) + "stub x"
    assert list(stub_calls(tmp_path, script).values()) == [[["x"]]]


@pytest.mark.parametrize(
    "guard",
    [
        "if [ $# -lt 2 ]; then exit 1; fi; X=$1",
        'X=${X:-}; [ -n "$X" ] || exit 1',
        'X=""; while [[ $# -gt 0 ]]; do X=$2; shift 2; done; if [ -z "$X" ]; then exit 1; fi',
        'X=; while getopts x: o; do X=$OPTARG; done; [ -z "$X" ] && exit 1',
    ],
)
def test_what_a_script_insists_on_is_unknown(tmp_path, guard):
    assert list(stub_calls(tmp_path, f"{guard}\nstub $X ${{TP:-2}}").values()) == [[["?", "2"]]]


def test_a_search_that_could_take_forever_is_undecided(tmp_path):
    script = f"[[ {'a' * 40} =~ {'(a|a)' * 35}b ]] && stub yes || stub no"
    assert len(stub_calls(tmp_path, script)) > 1


def test_an_endless_loop_makes_its_variables_unknown(tmp_path):
    assert stub_calls(tmp_path, "n=0; while :; do n=$((n + 1)); done; stub $n") == {"": [["?"]]}


def test_a_finding_names_its_branch(tmp_path):
    script = "if nvidia-smi; then TP=2; else TP=3; fi\n"
    script += verl(f"model_engine=megatron {GRID}tensor_model_parallel_size=$TP")
    (found,) = diagnostics(tmp_path, script)
    assert found.message.endswith("(when not nvidia-smi)")
    assert (found.span.line, found.span.column) == (1, 35)


@pytest.mark.parametrize(
    "locate",
    [
        '"$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" &>/dev/null && pwd)"',
        '"$(dirname "$(readlink -f "$0")")"',
        '"${0%/*}"',
        "`pwd`",
        "$(git rev-parse --show-toplevel)",
        ".",
    ],
)
def test_a_value_from_a_sourced_file_is_reported_there(tmp_path, locate):
    write_tree(tmp_path, {"my sizes/é.sh": "# sizes\nGPUS=1\n"})
    script = f"source {locate}/'my sizes/é.sh'\n" + verl("trainer.n_gpus_per_node=$GPUS")
    (found,) = diagnostics(tmp_path, script)
    assert str(found.span) == "my sizes/é.sh:2:6"


def test_a_missing_sourced_file_may_override_any_default(tmp_path):
    launch = verl("trainer.n_gpus_per_node=${GPUS:-1}")
    assert diagnostics(tmp_path, "source site.sh\n" + launch) == []
    assert "site.sh" in unchecked(tmp_path, "source site.sh\n" + launch)["script-not-followed"]
    assert diagnostics(tmp_path, "source venv/bin/activate\n" + launch)


def test_an_early_exit_is_not_a_pass(tmp_path):
    script = "case ${SITE:-a} in a) ;; *) exit 2 ;; esac\n" + verl()
    assert "run.sh:1" in unchecked(tmp_path, script, env={"SITE": "b"})["script-not-followed"]


def test_a_launch_that_the_caller_must_ask_for_is_checked(tmp_path):
    launch = verl("trainer.n_gpus_per_node=1")
    assert diagnostics(tmp_path, f'case "$1" in train)\n{launch};; esac')
    assert "script-not-followed" in unchecked(tmp_path, f"if ((${{GO:-0}})); then\n{launch}fi")


def test_branches_past_the_limit_are_unchecked(tmp_path):
    script = "".join(f"probe{n} && V{n}=1\n" for n in range(7)) + verl()
    assert "first 64 branches" in unchecked(tmp_path, script)["script-not-followed"]


def test_launches_past_the_limit_are_unchecked(tmp_path):
    script = "for n in {1..65}; do " + verl("trainer.seed=$n") + "done"
    assert "first 64 launches" in unchecked(tmp_path, script)["script-not-followed"]


@pytest.mark.parametrize("script", ["", "echo hello", "if then (", "pkill python", "\0\1"])
def test_a_script_with_no_launch_is_silent(tmp_path, script):
    assert findings(tmp_path, "cd /root/x\n" + script) is None


def test_blanks_in_a_template_are_unknown(tmp_path):
    script = 'A=<path to data>/x\nB="<some dir>"\nstub $A $B --load <your checkpoint>'
    assert stub_calls(tmp_path, script) == {"": [["?", "?", "--load", "?"]]}


def test_a_syntax_error_has_its_place(tmp_path):
    with pytest.raises(SpecgenError, match=r"run\.sh:2:3: this double quote is never closed"):
        findings(tmp_path, '\\\nA="x\n' + verl())


@pytest.mark.parametrize(
    "script",
    [
        "A=x; for i in {1..99}; do A=$A$A; done",
        "A=(x); for i in {1..99}; do A+=(${A[@]}); done",
        "f() { f; f; }; f",
        "source ./run.sh",
        "x='eval $x'; eval $x",
        "echo " + "$(" * 500,
        "echo " + "${A:-" * 500,
        "f() " * 500,
        "f() { echo " + "${A:-" * 30 + "$(f)" + "}" * 30 + "; }; f",
        "python -m verl.trainer.main_ppo +k{1..1001}=1",
        "echo {1..999999999}",
        "echo " + "{a,b}" * 39,
        "A=1 " * 200_000,
    ],
    ids=lambda script: script[:20],
)
def test_limits(tmp_path, script):
    with pytest.raises(SpecgenError) as refusal:
        findings(tmp_path, script + "\n" + verl())
    assert (refusal.value.rule, refusal.value.span.path) == ("over-limit", "run.sh")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_as_the_clean_one(tmp_path, encoding):
    script = verl("trainer.n_gpus_per_node=1")
    clean = findings(tmp_path, script)
    (tmp_path / "run.sh").write_bytes(script.replace("\n", "\r\n").encode(encoding))
    first, *rest = check_script("run.sh", Context(open_project(tmp_path), release="0.18"))[1]
    assert (first.rule, rest) == ("script-encoding", clean)


TOKENS = st.sampled_from(
    [
        *" \n;&|()<>{}[]$\"'`\\#=*?!:-+/%,~@019aA\0\ufffc²",
        *("${A", "${A[", "${#", "${!", "${@:", "$((", "))", "$(", "[[ ", " ]]", "[ ", " =~ ", "<<"),
        *("if ", "; then ", "; fi", "case ", " in ", ";;", " esac", "for ", "; do ", "; done"),
        *("while ", "f() ", "A=", "A=(", "local ", "declare -A ", "read ", "eval ", "set ", "cd "),
        *(
            "shift ",
            "unset ",
            "printf ",
            "echo ",
            "source ",
            "bash -c ",
            "srun ",
            "sbatch ",
            "let ",
        ),
        *("torchrun ", "python ", "-m ", "--nnodes", "pretrain_gpt.py ", "#SBATCH -N", "IFS="),
        *("verl.trainer.main_ppo ", "trainer.nnodes=", "--config-name", "model_engine=", "9" * 30),
        *("xargs -I", "docker ", " -e ", "--export=", "--wrap", "ssh ", "find ", "\n--a", "\\ "),
    ]
)


@settings(max_examples=500)
@given(st.lists(TOKENS, max_size=25).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        found = findings(tmp_path_factory.getbasetemp(), verl() + text)
    except SpecgenError as refusal:
        assert refusal.span.path == "run.sh"
    else:
        assert found


def test_a_comment_in_a_legacy_encoding_is_no_fault(tmp_path, specgen):
    (tmp_path / "run.sh").write_bytes(("# café\n" + verl()).encode("latin-1"))
    assert specgen(tmp_path, "validate", "run.sh").status == 0


def test_a_template_that_is_not_yet_bash(tmp_path):
    script = "DATA=<path to data> (such as /data)\n" + verl()
    assert "blank to fill in" in unchecked(tmp_path, script)["script-not-followed"]


@pytest.mark.parametrize(
    "lines",
    [
        "set -eou pipefail",
        "for _ in $(seq 500); do\n  if probe; then break; fi\n  sleep 1\ndone",
        "\n".join(f"if probe {n}; then echo no; exit 1; fi" for n in range(80)),
    ],
    ids=["options", "polling", "guards"],
)
def test_common_lines_before_a_launch(tmp_path, lines):
    script = f"{lines}\n{verl('trainer.n_gpus_per_node=3 $@')}"
    assert "rollout-world-size" in rules(tmp_path, script)
    assert "hydra-override" not in rules(tmp_path, script)
    assert "script-not-followed" not in unchecked(tmp_path, script)
