"""Rendered scripts, run by real bash."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.suite.job_script import quote
from tests.support import program, unavailable, write_tree

HOSTILE = [
    "../../up",
    "/absolute",
    "$(touch pwned)",
    "`touch pwned`",
    'it\'s "quoted"',
    "two\ntouch pwned",
    "${{ secrets.X }}",
    "<b>&amp;",
    "\x1b[31m\x07",
    "-rf",
    "*",
    "é 模型",
    "Case",
    "case",
    "x" * 400,
    "~",
    "back\\slash\\",
]
ARGV = f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\n"


def suite(root, spec, *, cases=("one",), settings="", config=None, files=None):
    recipe = {"spec": {"model": "m", **spec}, "products": [{"test_case": list(cases)}]}
    tree = {"specgen.yaml": settings, "test_cases/recipes/r.yaml": json.dumps(recipe)}
    if config is not None:
        tree["test_cases/m/one/model_config.yaml"] = config
    return write_tree(root / "project", tree | (files or {}))


@pytest.fixture
def render(specgen):
    def call(root, *options):
        result = specgen(root, "render", "--out", "out", *options)
        assert result.status == 0, result.stderr
        return sorted((root / "out").iterdir())

    return call


def bash(script, root, *prefix, **env):
    """With `set -u` and next to no environment."""
    env = {"PATH": f"{root}/bin:{os.environ['PATH']}", "HOME": str(root), **env}
    command = [*prefix, "bash", "-u", str(script)]
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)


def shellcheck(*scripts):
    done = subprocess.run([program("shellcheck"), *scripts], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_each_start_gets_a_fresh_output_path_unless_one_is_given(render, tmp_path):
    root = suite(tmp_path, {"script": 'echo "{assets_dir}"'})
    [script] = render(root)
    assert os.access(script, os.X_OK)
    first, second = (bash(script, root).stdout.strip() for _ in range(2))
    assert first != second
    assert first.startswith(f"{root}/specgen-output/m.one.") and os.path.isdir(first)
    assert bash(script, root, OUTPUT_PATH="a b/c").stdout == f"{root}/a b/c\n"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("exit 7", 7),
        ("true; (exit 5)", 5),
        ("(exit 3)\necho finished", 3),
        ("(exit 3) | tee log", 3),
        ("set +e; false; true", 0),
        ("exec bash -c 'exit 9'", 9),
        ("# only a comment", 0),
        ("exit 4 \\", 4),
        ("cat <<END\ntext\nEND", 0),
        ("if then", 2),
    ],
)
def test_the_script_exits_with_the_status_of_its_body(render, tmp_path, body, status):
    root = suite(tmp_path, {"script": body})
    assert bash(render(root)[0], root).returncode == status


def test_switches_come_from_options_and_yield_to_the_environment(render, tmp_path):
    body = "echo $ENABLE_LIGHTWEIGHT_MODE $RECORD_CHECKPOINTS {n_repeat}"
    root = suite(tmp_path, {"script": body, "n_repeat": 5})
    assert bash(render(root)[0], root).stdout == "false false 1\n"
    [script] = render(root, "--lightweight", "--record-checkpoints", "--repeat", "3")
    assert bash(script, root).stdout == "true true 3\n"
    assert bash(script, root, RECORD_CHECKPOINTS="false").stdout == "true false 3\n"


def test_setup_runs_on_request_and_its_failure_stops_the_job(render, tmp_path):
    setup = 'echo setup; test -z "${{BREAK:-}}"; echo ready'
    root = suite(tmp_path, {"script": "echo body", "script_setup": setup})
    assert bash(render(root)[0], root).stdout == "body\n"
    [script] = render(root, "--with-setup")
    assert bash(script, root).stdout == "setup\nready\nbody\n"
    broken = bash(script, root, BREAK="1")
    assert (broken.returncode, broken.stdout) == (1, "setup\n")


def test_the_config_gives_variables_and_scripts_around_the_body(render, tmp_path):
    config = """
        ENV_VARS: {PLAIN: 1, ODD: "a 'b' $(touch pwned)", PLACE: "${OUTPUT_PATH}/x"}
        BEFORE_SCRIPT: echo before; test -z "${BREAK:-}"
        AFTER_SCRIPT: echo after
    """
    root = suite(tmp_path, {"script": "printenv PLAIN ODD PLACE; exit 3"}, config=config)
    [script] = render(root)
    done = bash(script, root, OUTPUT_PATH=str(root))
    assert done.stdout.splitlines() == ["before", "1", "a 'b' $(touch pwned)", f"{root}/x", "after"]
    assert done.returncode == 3
    broken = bash(script, root, BREAK="1")
    assert (broken.returncode, broken.stdout) == (1, "before\nafter\n")


def test_model_args_reach_the_program_as_written(render, tmp_path):
    config = """
        MODEL_ARGS:
          --bare: true
          --lr: 1e-2
          --pattern: ([0]*3+[1]*11)
          --layout: Et*3|(tt|)*29,m|L
          --data: ${DATA}/it's
          --cache: ${CACHE:-/tmp/c}
          --sizes: [1, 2]
    """
    root = suite(tmp_path, {"script": "argv {model_args}"}, config=config, files={"bin/argv": ARGV})
    (root / "bin/argv").chmod(0o755)
    [script] = render(root)
    assert json.loads(bash(script, root, DATA="my data").stdout) == [
        *("--bare", "--lr", "1e-2", "--pattern", "([0]*3+[1]*11)", "--layout", "Et*3|(tt|)*29,m|L"),
        *("--data", "my data/it's", "--cache", "/tmp/c", "--sizes", "1", "2"),
    ]
    shellcheck(script)


@pytest.mark.parametrize(
    ("size", "nodes", "ranks"),
    [({"nodes": 2, "gpus": 4}, "2", "4"), ({"gpus": 0, "ranks_per_node": 2}, "1", "2")],
)
def test_an_entrypoint_gets_a_torchrun_launch(render, tmp_path, size, nodes, ranks):
    spec = {"entrypoint": "my train.py", "args": {"--tp": "2", "--gone": None}, **size}
    config = "MODEL_ARGS: {--tp: 1, --gone: 1, --kept: true}"
    root = suite(tmp_path, spec, config=config, files={"bin/torchrun": ARGV})
    (root / "bin/torchrun").chmod(0o755)
    [script] = render(root)
    done = bash(script, root, NODE_RANK="1", MASTER_ADDR="first", MASTER_PORT="7")
    assert json.loads(done.stdout) == [
        *("--nnodes", nodes, "--nproc-per-node", ranks, "--node-rank", "1"),
        *("--master-addr", "first", "--master-port", "7", "my train.py", "--tp", "2", "--kept"),
    ]
    assert bash(script, root).returncode == 0
    shellcheck(script)


def test_hostile_names_get_files_of_their_own_inside_the_folder(render, tmp_path):
    root = suite(tmp_path, {"script": "echo ran"}, cases=[*HOSTILE, "case"])
    recipe = root / "test_cases/recipes/r.yaml"
    recipe.rename(recipe.with_name("a\ntouch pwned #.yaml"))
    before = set(tmp_path.rglob("*"))
    scripts = render(root)
    assert len({script.name.lower() for script in scripts}) == len(HOSTILE) + 1
    assert set(tmp_path.rglob("*")) - before == {root / "out", *scripts}
    assert {bash(script, root).stdout for script in scripts} == {"ran\n"}
    assert not list(tmp_path.rglob("pwned"))
    shellcheck(*scripts)


def test_hostile_values_stay_data(render, tmp_path):
    args = {f"--a{index}": value for index, value in enumerate(HOSTILE)}
    config = json.dumps({"MODEL_ARGS": args, "ENV_VARS": {"ALL": " ".join(HOSTILE)}})
    body = 'argv "$ALL" {model_args}'
    root = suite(tmp_path, {"script": body}, config=config, files={"bin/argv": ARGV})
    (root / "bin/argv").chmod(0o755)
    [script] = render(root)
    everything, *passed = json.loads(bash(script, root).stdout)
    assert (everything, passed[1::2]) == (" ".join(HOSTILE), HOSTILE)
    assert not list(tmp_path.rglob("pwned"))


@settings(max_examples=25)
@given(st.lists(st.text("a $`\\\"'~!*\n#{}();é", max_size=6), min_size=1, max_size=20))
def test_bash_reads_a_quoted_word_back(words):
    script = "printf '%s\\0' " + " ".join(map(quote, words))
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("spec", "config", "message"),
    [
        ({}, None, "neither a `script` nor an `entrypoint`"),
        ({"script": "echo \0"}, None, "NUL character"),
        ({"script": "true"}, "ENV_VARS: {'A; touch pwned': 1}", "is not a variable name"),
        ({"entrypoint": "train.py"}, None, "model_config.yaml does not exist"),
    ],
)
def test_a_job_that_cannot_be_rendered_is_named(specgen, tmp_path, spec, config, message):
    root = suite(tmp_path, spec, config=config)
    result = specgen(root, "render", "--out", "out")
    assert result.status == 2 and message in result.stderr and ".yaml:" in result.stderr
    assert not (root / "out").exists()


def test_check_names_each_kind_of_staleness_and_writes_nothing(specgen, render, tmp_path):
    root = suite(tmp_path, {"script": "true"}, cases="abcd")
    a, b, c, d = render(root)
    (root / "out/mine.sh").write_text("echo mine")
    assert specgen(root, "render", "--out", "out", "--check").status == 0
    a.unlink()
    b.write_text(b.read_text().replace("true", "false").rpartition("# specgen checksum")[0])
    c.chmod(0o644)
    result = specgen(root, "render", "--out", "out", "--check", "--test-case", "a,b,c")
    assert result.status == 1
    assert result.stdout.splitlines() == [
        "out/m.a.sh: missing",
        "out/m.b.sh: out of date",
        "out/m.c.sh: not executable",
        "out/m.d.sh: left over",
    ]
    assert not a.exists()
    assert d in render(root, "--test-case", "a,b,c")
    assert render(root, "--test-case", "a,b,c", "--prune")[:2] == [a, b]
    assert (d.exists(), (root / "out/mine.sh").exists()) == (False, True)
    assert specgen(root, "render", "--out", "out", "--check", "--test-case", "a,b,c").status == 0


def test_a_project_overrides_one_block_of_the_template(render, tmp_path):
    template = """
        {% extends "specgen/job.sh.j2" %}
        {% block setup %}
        echo {{ job.spec.site | quote }}
        {% endblock %}
    """
    spec, files = {"script": "exit 3", "site": "it's $HOME"}, {"mine/job.sh.j2": template}
    root = suite(tmp_path, spec, settings="templates: mine", files=files)
    done = bash(render(root)[0], root)
    assert (done.returncode, done.stdout) == (3, "it's $HOME\n")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("first\n{{ nothing }}", "mine/job.sh.j2:2:1"),
        ("first\n\n{% if %}", "mine/job.sh.j2:3:1"),
        ("{{ job.__class__.__mro__ }}", "unsafe"),
        ('{% extends "job.sh.j2" %}', "recursion"),
    ],
)
def test_a_faulty_template_is_an_error_at_its_line(specgen, tmp_path, template, message):
    files = {"mine/job.sh.j2": template}
    root = suite(tmp_path, {"script": "true"}, settings="templates: mine", files=files)
    result = specgen(root, "render", "--out", "out")
    assert result.status == 2 and message in result.stderr


def test_a_missing_templates_folder_is_an_error(specgen, tmp_path):
    root = suite(tmp_path, {"script": "true"}, settings="templates: mine")
    result = specgen(root, "render", "--out", "out")
    assert result.status == 2 and "specgen.yaml:1:12" in result.stderr


@pytest.fixture
def bare_root(tmp_path):
    """A root folder with the system's programs and no sign of a container, and how to enter it."""
    unshare = [program("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("needs the right to make a mount namespace")
    root = tmp_path / "project"
    mounts = []
    for name in ("usr", "bin", "lib", "lib64"):
        if os.path.islink(f"/{name}"):
            root.mkdir(exist_ok=True)
            (root / name).symlink_to(os.readlink(f"/{name}"))
        elif os.path.isdir(f"/{name}"):
            (root / name).mkdir(parents=True)
            mounts.append(f"mount --bind -o ro /{name} {name}")
    entering = " && ".join([*mounts, f'exec {program("chroot")} . "$@"'])
    return [*unshare, "bash", "-c", entering, "bash"]


def test_a_container_only_script_refuses_to_start_on_a_host(specgen, render, tmp_path, bare_root):
    root = suite(tmp_path, {"script": "echo ran"}, settings="container_only: true")
    assert "delete ~/.netrc" in specgen(root, "render", "--out", "out").stderr
    shellcheck(root / "out/m.one.sh")

    def start(**env):
        return bash("/out/m.one.sh", root, *bare_root, PATH="/usr/bin:/bin", **env)

    for env in ({}, {"SPECGEN_ALLOW_HOST": "0"}, {"APPTAINER_CONTAINER": "x.sif"}):
        refused = start(**env)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert "SPECGEN_ALLOW_HOST=1" in refused.stderr
    assert start(SPECGEN_ALLOW_HOST="1").stdout == "ran\n"
    (root / ".dockerenv").touch()
    assert start().stdout == "ran\n"
    (root / ".dockerenv").unlink()
    render(root, "--allow-host")
    assert start().stdout == "ran\n"


@pytest.mark.parametrize("target", ["bash", "slurm"])
def test_megatron_jobs_render_unconfigured_with_the_guard(specgen, snapshot, tmp_path, target):
    """These scripts are only read."""
    options = ["--scope", "mr", "--target", target, "--out", tmp_path / "out"]
    assert specgen(snapshot("main"), "render", *options).status == 0
    ids = specgen(snapshot("main"), "expand", "--scope", "mr", "--format", "ids").stdout.split()
    texts = {path.stem: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert sorted(texts) == sorted(ids)
    for text in texts.values():
        assert text.index("SPECGEN_ALLOW_HOST") < text.index("\n(\n")
        assert str(tmp_path) not in text
