"""Faults of a launch script that bash itself shows: its encoding, its variables, its files."""

import subprocess

import pytest

from tests.shell.helpers import MODEL_FLAGS, diagnostics, rules, verl
from tests.support import commit_all, git, program, write_tree

LAUNCH = "export CUDA_DEVICE_MAX_CONNECTIONS=1\ntorchrun --nproc-per-node 8 pretrain_gpt.py \\\n"
LAUNCH += f"  {MODEL_FLAGS}\n"
RECIPE = "test_cases/recipes/r.yaml"


def found(specgen, root, *arguments):
    report = specgen(root, "validate", *arguments, "--format", "json").json
    return [(each["severity"], each["rule"]) for each in report["diagnostics"]]


@pytest.mark.parametrize(
    ("saved", "severity"),
    [
        (LAUNCH.replace("\n", "\r\n").encode(), "error"),
        (LAUNCH.replace("\\\n", "").replace("\n", "\r\n").encode(), "warning"),
        (LAUNCH.encode("utf-16"), "error"),
        (LAUNCH.encode("utf-8-sig"), "warning"),
        (b"# a comment\r\n" + LAUNCH.encode(), None),
    ],
)
def test_a_script_that_bash_misreads(specgen, tmp_path, saved, severity):
    write_tree(tmp_path, {"run.sh": saved})
    assert found(specgen, tmp_path, "run.sh") == (
        [(severity, "script-encoding")] if severity else []
    )
    stub = 'torchrun() { printf %s "${!#} $CUDA_DEVICE_MAX_CONNECTIONS"; }; . ./run.sh'
    done = subprocess.run([program("bash"), "-c", stub], cwd=tmp_path, capture_output=True)
    assert (done.stdout == b"5 1") == (severity is None)


def test_line_ends_that_git_takes_out_of_the_commit_are_a_warning(specgen, tmp_path):
    commit_all(write_tree(tmp_path, {"run.sh": LAUNCH.replace("\n", "\r\n").encode()}))
    git(tmp_path, "config", "core.autocrlf", "true")
    assert found(specgen, tmp_path, "run.sh") == [("warning", "script-encoding")]


@pytest.mark.parametrize(
    ("lines", "stops"),
    [
        ('set -eu\ncase "$CHIP" in a) ;; *) echo "bad CHIP=$CHIP" ;; esac', True),
        ("set -o nounset\nN=$((CHIP * 2))", True),
        ("set -u\nA=$CHIP\nCHIP=1", True),
        ("set -u\nA=${B:-$CHIP/x}", True),
        ("A=$CHIP", False),
        ("set -u\nset +u\nA=$CHIP", False),
        ("(set -u)\nA=$CHIP", False),
        ('set -u\nA=${CHIP:-}${CHIP+x}"${LIST[@]}"', False),
        ('set -u\nif [ -n "${CHIP:-}" ]; then A=$CHIP; fi', False),
        ("set -u\nB=1\nA=${B:-$CHIP}", False),
    ],
)
def test_an_unbound_variable_is_reported_where_bash_stops(tmp_path, lines, stops):
    done = subprocess.run([program("bash"), "-c", lines], env={}, capture_output=True)
    assert (b"CHIP: unbound" in done.stderr) == stops
    assert rules(tmp_path, f"{lines}\n{verl()}") == (["unbound-variable"] if stops else [])


@pytest.mark.parametrize(
    "lines",
    [
        "# Set CHIP to a or b.\nA=$CHIP",
        'usage() { echo "CHIP=a bash run.sh"; }\nA=$CHIP',
        "CHIP=$CHIP",
        "A=$SLURM_JOB_ID$HOME$PYTHONPATH$LD_LIBRARY_PATH",
        "source /site/settings.sh\nA=$CHIP",
        "if [ -f x ]; then CHIP=1; fi\nif [ -s x ]; then A=$CHIP; fi",
    ],
)
def test_a_variable_that_something_may_set_is_not_unbound(tmp_path, lines):
    assert rules(tmp_path, f"set -u\n{lines}\n{verl()}") == []


def test_a_caller_may_set_the_variable(tmp_path):
    script = f"set -u\nA=$MODEL_PATH\n{verl()}"
    assert rules(tmp_path, script) == ["unbound-variable"]
    assert rules(tmp_path, script, env={"MODEL_PATH": "m"}) == []
    commit_all(write_tree(tmp_path, {"ci.yml": "run: MODEL_PATH=m bash run.sh"}))
    assert rules(tmp_path, script) == []


@pytest.mark.parametrize(
    ("nodes", "severity", "named"),
    [
        ("${WORLD_SIZE:-1}", "warning", "--env WORLD_SIZE="),
        ("$((${SLURM_NNODES:-1} * 1))", "warning", "--env SLURM_NNODES="),
        ("1", "error", "--env TP="),
    ],
)
def test_an_error_says_which_fallback_it_rests_on(tmp_path, nodes, severity, named):
    script = LAUNCH.replace("torchrun", f"torchrun --nnodes {nodes}").rstrip()
    [each] = diagnostics(tmp_path, script + " --tensor-model-parallel-size ${TP:-16}")
    assert (each.rule, each.severity) == ("world-size", severity)
    assert named in each.related[-1].message


def test_an_error_that_holds_on_any_cluster_stays_one(tmp_path):
    script = LAUNCH.replace("torchrun", "torchrun --nnodes ${WORLD_SIZE:-1}").rstrip()
    [each] = diagnostics(tmp_path, script + " --micro-batch-size x")
    assert each.severity == "error"
    assert not any("fallback" in note.message for note in each.related)


@pytest.mark.parametrize("name", ["job.slurm", "job.sbatch"])
def test_a_preset_reads_slurm_scripts(specgen, tmp_path, name):
    commit_all(
        write_tree(tmp_path, {"specgen.yaml": "preset: verl", name: verl("trainer.nnodes=x")})
    )
    assert found(specgen, tmp_path) == [("error", "verl-value")]


def suite(root, start):
    recipe = f"spec:\n  model_config: null\n  {start}\nproducts: [{{test_case: a}}]"
    files = dict.fromkeys(("specgen.yaml", "train.py", "pkg/__init__.py", "pkg/train.py"), "")
    commit_all(write_tree(root, {**files, RECIPE: recipe, ".gitignore": "build/"}))
    return root


@pytest.mark.parametrize(
    ("start", "reported"),
    [
        ("entrypoint: trian.py", True),
        ("script: bash ci/nope.sh", True),
        ("entrypoint: -m pkg.trian", True),
        ("entrypoint: -m pkg.train", False),
        ("entrypoint: -m installed.train", False),
        ("entrypoint: /opt/train.py", False),
        ("entrypoint: ../beside/train.py", False),
        ("entrypoint: pretrain_gpt.py", False),
        ("script: python build/made.py", False),
        ("script: cp train.py copy.py && python copy.py", False),
        ("script: git clone $URL tool && bash tool/run.sh", False),
    ],
)
def test_the_file_that_a_job_starts(specgen, tmp_path, start, reported):
    expected = [("warning", "missing-entry")] if reported else []
    assert found(specgen, suite(tmp_path, start)) == expected


def test_a_module_is_rendered_as_two_words(specgen, tmp_path):
    assert (
        specgen(suite(tmp_path, "entrypoint: -m pkg.train"), "render", "--out", "out").status == 0
    )
    [script] = (tmp_path / "out").glob("*.sh")
    assert "    -m pkg.train" in script.read_text()


@pytest.mark.parametrize(
    ("line", "reported"),
    [
        ("python trian.py", True),
        ("bash ci/nope.sh", True),
        ("python train.py", False),
        ("python elsewhere.py", False),
        ("cd /opt && bash ci/nope.sh", False),
        ("[ -f ci/own.sh ] && bash ci/own.sh", False),
    ],
)
def test_the_file_that_a_launch_script_starts(tmp_path, line, reported):
    write_tree(tmp_path, {"train.py": "", "ci/test.sh": ""})
    assert rules(tmp_path, f"{line}\n{verl()}") == (["missing-entry"] if reported else [])


def test_a_script_of_a_project_in_a_subfolder_may_start_from_its_top(specgen, tmp_path):
    write_tree(tmp_path, {"ci/test.sh": "", "copy/ci/own.sh": "", "copy/setup.py": ""})
    for name, expected in ("own", []), ("gone", ["missing-entry"]):
        write_tree(tmp_path, {"copy/examples/run.sh": f"bash ci/{name}.sh\n{verl()}"})
        report = specgen(tmp_path, "validate", "copy/examples/run.sh", "--format", "json").json
        assert [each["rule"] for each in report["diagnostics"]] == expected


@pytest.mark.parametrize(
    ("items", "hint"),
    [
        ('"A": "1",\n"B": "$B"', None),
        ('"A": $A, "B": 1$B, $MORE', None),
        ('"A": "1"$MORE', None),
        ('"A": "$A"\n"B": "2"', "a comma may be missing before this"),
        ('"A": "1",\n', "remove the comma after the last item"),
        ("'A': '1'", "check the quotes"),
    ],
)
def test_the_json_that_ray_is_given(tmp_path, items, hint):
    text = '{"env_vars": {ITEMS}}'.replace("ITEMS", items).replace('"', '\\"')
    script = f'ENV="{text}"\nray job submit --runtime-env-json="$ENV" -- {verl()}'
    reported = [(each.rule, each.hint) for each in diagnostics(tmp_path, script)]
    assert reported == ([("ray-json", hint)] if hint else [])


def test_json_that_a_second_shell_reads_is_left_alone(tmp_path):
    submit = f"ray job submit --runtime-env-json \"'{{}}'\" -- {verl()}"
    assert rules(tmp_path, submit) == ["ray-json"]
    assert rules(tmp_path, f"ssh head {submit}") == []


@pytest.mark.parametrize(
    ("before", "argument", "meant"),
    [
        ("", "+tools=conf/old/tools.json", "conf/new/tools.json"),
        ("", "+tools=./conf/tools.json", "conf/new/tools.json"),
        ("", "+tools=conf/new/tools.json", None),
        ("", "+tools=new/tools.json", None),
        ("", "+tools=data/tools.json", None),
        ("", "+tools=conf/old/other.json", None),
        ("", "+dump_path=conf/old/tools.json", None),
        ("cp conf/new/tools.json conf/old\n", "+tools=conf/old/tools.json", None),
        ("", "+score=plugin.rewards.exact", "plugins.rewards.exact"),
        ("", "+score=plugins.reward.exact", "plugins.rewards.exact"),
        ("", "+score=plugins.rewards.exact", None),
        ("", "+score=plugin.rewards.of_another_package", None),
    ],
)
def test_an_argument_names_a_file_that_is_elsewhere(tmp_path, before, argument, meant):
    files = {"conf/new/tools.json": "{}", "plugins/rewards.py": "def exact(): ..."}
    commit_all(write_tree(tmp_path, files))
    reported = [(each.rule, each.hint) for each in diagnostics(tmp_path, before + verl(argument))]
    assert reported == ([("missing-file", f"did you mean {meant}?")] if meant else [])
