import os
import pty
import subprocess

import click
import pytest

import specgen as package
from specgen.cli.main import cli
from tests.projects import CONFIG, project
from tests.support import COMMAND, REPOSITORY, spawn, write_tree


def commands(command=cli, words=()):
    yield words
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), (*words, name))


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_each_help_has_an_example(specgen, tmp_path, words):
    result = specgen(tmp_path, *words, "--help")
    assert result.status == 0
    assert " ".join(["specgen", *words]) in result.stdout.partition("Example")[2]


def test_the_python_api_and_the_version(tmp_path):
    assert package.__all__ == ["SpecgenError", "__version__", "check", "list_jobs"]
    assert spawn(tmp_path, "--version").stdout == f"specgen {package.__version__}\n"


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        ("val", "validate"),
        ("expand --sco", "--scope"),
        ("explain world-", "world-size"),
        ("golden up", "update"),
    ],
)
def test_shell_completion(tmp_path, words, offer):
    env = {
        **os.environ,
        "_SPECGEN_COMPLETE": "bash_complete",
        "COMP_WORDS": f"specgen {words}",
        "COMP_CWORD": str(len(words.split())),
    }
    assert f"plain,{offer}\n" in spawn(tmp_path, env=env).stdout


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_only_on_a_terminal_that_wants_it(tmp_path, no_color):
    screen, terminal = pty.openpty()
    env = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run(
        [*COMMAND, "expand"], cwd=project(tmp_path), stdout=terminal, env=env, check=True
    )
    assert (b"\x1b[" in os.read(screen, 4096)) != bool(no_color)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("words", [["expand"], ["explain"], ["--help"]])
def test_a_closed_pipe_and_a_full_disk(tmp_path, words):
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(
        [*COMMAND, *words], cwd=project(tmp_path), stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (141, b"")
    with open("/dev/full", "w") as disk:
        full = subprocess.run([*COMMAND, *words], cwd=tmp_path, stdout=disk, stderr=subprocess.PIPE)
    assert (full.returncode, full.stderr) == (2, b"error: No space left on device\n")


@pytest.mark.parametrize("words", [["render", "--out"], ["run", "--out"], ["init"]])
def test_a_folder_that_cannot_be_written(specgen, words):
    result = specgen(REPOSITORY, *words, "/proc/self/out")  # Not even root can write there.
    assert result.status == 2
    assert "/proc/" in result.stderr.splitlines()[-1]


def test_a_bug_exits_3_without_a_traceback(specgen, tmp_path, monkeypatch):
    monkeypatch.delenv("SPECGEN_DEBUG")
    monkeypatch.setattr("specgen.cli.expand.open_suite", None)
    result = specgen(tmp_path, "expand")
    assert (result.status, result.stderr.startswith("internal error: TypeError")) == (3, True)


def test_running_out_of_memory_is_no_bug(specgen, tmp_path, monkeypatch):
    monkeypatch.setattr("specgen.cli.expand.open_suite", lambda *_: bytes(2**62))
    result = specgen(tmp_path, "expand")
    assert (result.status, "not enough memory" in result.stderr) == (2, True)


def test_init_writes_a_working_suite_and_overwrites_nothing(specgen, tmp_path):
    assert specgen(tmp_path, "expand").status == 2
    assert specgen(tmp_path, "init").status == 0
    for words in (
        "expand --scope mr",
        "validate --strict",
        "render --out scripts",
        "run --model smoke --out results",
    ):
        assert specgen(tmp_path, *words.split()).status == 0
    (tmp_path / "specgen.yaml").write_text("# mine\n")
    assert specgen(tmp_path, "init").status == 2
    assert (tmp_path / "specgen.yaml").read_text() == "# mine\n"


def test_init_in_a_checkout_keeps_its_preset(specgen, tmp_path):
    write_tree(
        tmp_path, {"tests/test_utils/recipes/a.yaml": "spec: {}\nproducts: [{scope: [nightly]}]"}
    )
    assert specgen(tmp_path, "init").stdout == "specgen.yaml\n"
    assert specgen(tmp_path, "expand", "--scope", "L2").status == 0


def test_a_misspelled_setting_stops_every_command(specgen, tmp_path):
    result = specgen(project(tmp_path, ("specgen.yaml", "platform: [a]")), "validate", CONFIG)
    assert result.status == 2
    assert "specgen.yaml:1:1: error[unknown-key]" in result.stderr
    assert "did you mean 'platforms'?" in result.stderr


def test_the_example_suite_is_clean(specgen):
    assert specgen(REPOSITORY, "validate", "--strict").status == 0


def test_the_help_groups_the_commands_and_cuts_no_line(specgen, tmp_path):
    daily = specgen(tmp_path, "--help").stdout.partition("Every day:\n")[2]
    assert daily.split()[0] == "expand" and "Write tests:" in daily
    assert (
        "..." not in daily + specgen(tmp_path, "golden", "--help").stdout.partition("Commands")[2]
    )
