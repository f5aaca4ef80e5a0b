"""Lines that fail to continue a command, and options that a script never reads."""

import pytest

from specgen.core.values import World
from tests.shell.helpers import MODEL_FLAGS, diagnostics, findings, rules, unchecked, verl
from tests.support import write_tree

GPT = f"torchrun --nproc_per_node 8 pretrain_gpt.py {MODEL_FLAGS} --bf16"
PP = "--pipeline-model-parallel-size"


def brief(value):
    return str(value).replace(GPT, "GPT")[:60]


@pytest.mark.parametrize(
    ("script", "line", "cause"),
    [
        (f"{GPT}\n  {PP} 2", 1, f"no backslash, so bash runs {PP} as a command"),
        (f"exec {GPT}\n  {PP} 2\n  --seed 1\n", 1, "no backslash"),
        (f"torchrun pretrain_gpt.py\n  {MODEL_FLAGS}", 1, "no backslash"),
        (f"torchrun --nnodes 1\n  --nproc_per_node 8 pretrain_gpt.py {MODEL_FLAGS}", 1, "no back"),
        (f'MORE=({PP} 2)\n{GPT}\n  "${{MORE[@]}}"', 2, f"runs {PP}"),
        (f'train() {{ {GPT} "$@"; }}\ntrain --seed 1\n  {PP} 2', 2, "no backslash"),
        (f'bash -c "{GPT}\n  {PP} 2"', 1, "no backslash"),
        (f"{GPT} \\\n  # --seed 2 \\\n  {PP} 2", 2, "a comment ends"),
        (f"{GPT} # fast \\\n  {PP} 2", 1, "a comment ends"),
        (f"{GPT} \\\n\n  {PP} 2", 2, "an empty line ends"),
        (f"{GPT} \\ \n  {PP} 2", 1, "a blank follows the backslash, so bash runs"),
        (f"{GPT} \\ # very fast\n  {PP} 2", 1, "a blank follows the backslash, so bash runs"),
        (f"{GPT} \\ \n", 1, "a blank follows the backslash, so the trainer gets the blank"),
        (f'A=(\n--seed 1 \\ \n{PP} 2)\n{GPT} "${{A[@]}}"', 2, "a blank follows"),
        (f'A="\n--seed 1 \\ \n{PP} 2"\n{GPT} $A', 2, "a blank follows"),
        (f"A='\n--seed 1 \\\n{PP} 2'\n{GPT} $A", 2, "the backslash is quoted"),
        (verl() + "  a.b.c=3", 2, "runs a.b.c as a command"),
        (verl() + "  model_engine=megatron \\\n  '+a.b=[1]'", 2, "runs +a.b as"),
        (verl().rstrip() + " \\ \n  a.b=1", 2, "a blank follows"),
    ],
    ids=brief,
)
def test_a_broken_line_is_one_finding(tmp_path, script, line, cause):
    (found,) = diagnostics(tmp_path, script)
    assert (found.rule, found.span.line) == ("broken-continuation", line)
    assert cause in found.message


@pytest.mark.parametrize(
    "script",
    [
        f"{GPT} \\\n  {PP} 2",
        f"{GPT} \\\n  `# --seed 2` \\\n  {PP} 2",
        f"{GPT}\n# {PP} 2",
        f"{GPT}\nexit\n{PP} 2",
        f"{GPT}\n${{AFTER:-}} --quiet\nNOTE='a --b' true\n\"$@\"",
        f"{GPT} <<EOF\n{PP} 2\nEOF",
        f"{GPT}\ncut -f 1 -d \\ \nrun.sh",
        f"A=(--seed 1\n{PP} 2)\n{GPT} ${{A[@]}}",
        f'C="--seed 1"\nprefix() {{ C="{GPT} $C"; }}\nprefix\n$C',
        f"case $1 in\n-a) echo a\n;;\n--b) echo b\nesac\n{GPT}",
        f"{GPT} --wandb-exp-name ' '",
    ],
    ids=brief,
)
def test_sound_lines(tmp_path, script):
    assert rules(tmp_path, script) == []


def test_a_broken_line_matters_only_beside_a_launch(tmp_path):
    assert findings(tmp_path, "ls\n  --all") is None
    assert rules(tmp_path, f"ls\n  --all\n{GPT}") == ["broken-continuation"]


def test_a_switch_with_a_value_gets_a_hint_that_fits_a_script(tmp_path):
    (found,) = diagnostics(tmp_path, f"{GPT} True")
    assert found.hint.startswith("a switch stands alone")


@pytest.mark.parametrize(
    ("script", "name", "reason"),
    [
        (f"{GPT} --seed ${{ETP:-1}}", "EPT", "never reads that value (did you mean ETP?)"),
        (f"SEED=1; {GPT} --seed $SEED", "SEED", "--env SEED has no effect"),
        (f"{GPT} --seed ${{SEED:-1}}", "SEED", None),
        (f"{GPT} --seed $((SEED + 1))", "SEED", None),
        (f"SEED+=0; {GPT} --seed $SEED", "SEED", None),
        (f"[[ -v SEED ]] && {GPT}", "SEED", None),
        ("bash job.sh", "SEED", None),
        (f"source missing.sh; {GPT}", "SEED", None),
        (GPT, "CUDA_DEVICE_MAX_CONNECTIONS", None),
    ],
    ids=brief,
)
def test_a_variable_that_is_never_read(tmp_path, script, name, reason):
    write_tree(tmp_path, {"job.sh": f"{GPT} --seed ${{SEED:-1}}"})
    found = unchecked(tmp_path, script, env={name: "2"}).get("unused-option")
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    ("script", "unused"),
    [
        (GPT, True),
        (f'f() {{ {GPT} "$@"; }}; f --seed 1', True),
        (f'{GPT} "$@"', False),
        (f"{GPT} --seed $2", False),
        (f"while getopts s: o; do :; done; {GPT}", False),
    ],
    ids=brief,
)
def test_arguments_that_are_never_read(tmp_path, script, unused):
    assert ("unused-option" in unchecked(tmp_path, script, arguments=("--seed", "2"))) == unused


def test_options_say_nothing_of_a_script_with_no_launch(tmp_path):
    assert findings(tmp_path, "ls", env={"A": "1"}, arguments=("b",)) is None


@pytest.mark.parametrize(
    ("script", "nodes", "unused"),
    [
        (GPT, World(16, "2 nodes x 8"), True),
        (GPT, None, False),
        (GPT.replace("8", "$(nproc)", 1), World(16, "2 nodes x 8"), False),
    ],
    ids=brief,
)
def test_nodes_that_the_script_overrules(tmp_path, script, nodes, unused):
    assert ("unused-option" in unchecked(tmp_path, script, world=nodes)) == unused


@pytest.mark.parametrize(
    ("script", "checked"),
    [
        (f"! {GPT} {PP} 3", False),
        ("! bash bad.sh || exit 1", False),
        ('refused() { ! "$@"; }; if refused bash bad.sh; then echo ok; fi', False),
        ("if ! bash bad.sh; then exit 1; fi", True),
        ("while ! bash bad.sh; do sleep 1; done", True),
        ("! grep -q x log; bash bad.sh", True),
        ("f() { ! return 1; }; f; bash bad.sh", True),
    ],
    ids=brief,
)
def test_a_launch_that_may_be_meant_to_fail_is_not_checked(tmp_path, script, checked):
    write_tree(tmp_path, {"bad.sh": f"{GPT} {PP} 3"})
    assert ("world-size" in rules(tmp_path, script)) == checked
    assert ("meant to fail" in unchecked(tmp_path, script).get("megatron-rules", "")) != checked
