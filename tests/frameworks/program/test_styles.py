"""Ordinary ways to write a trainer get the verdict that Python gives."""

import subprocess
import sys

import pytest

from tests.frameworks.program.test_programs import assert_says, said
from tests.support import write_tree

START = "import argparse, os, sys\np = argparse.ArgumentParser()\n"
BATCH = "p.add_argument('--batch', type=int, default=3)\n"
EVEN = "\nassert p.parse_args().batch % 2 == 0"
GUARDED = f"try:\n    os.getpid()\n    {EVEN.strip()}\n"
GROUP = (
    "g = p.add_mutually_exclusive_group(required=True)\n"
    "g.add_argument('--steps', '-s', type=int)\ng.add_argument('--once', action='store_true')\n"
    "p.parse_args()"
)
LOWER = "p.add_argument('--opt', type=str.lower, choices=['sgd'])\np.parse_args()"
PRESET = (
    "class Preset(argparse.Action):\n"
    "    def __call__(self, parser, args, values, flag): args.batch = 4\n"
    f"p.add_argument('--preset', action=Preset)\n{BATCH}{EVEN}"
)
SUBCLASS = (
    "class P(argparse.ArgumentParser):\n"
    "    def parse_args(self, args=None, ns=None): return super().parse_args(args, ns)\n"
    f"p = P()\n{BATCH}{EVEN}"
)
OPTIONS = "def add(p): p.add_argument('--%s')\nSIZE = 2"
OTHERS = {
    "options.py": OPTIONS % "old",
    "v2/options.py": OPTIONS % "new",
    "new.py": OPTIONS % "new",
}
SIZE = "a = p.parse_args()\n%s\nassert options.SIZE == a.batch"


@pytest.mark.parametrize(
    ("code", "words", "says"),
    [
        ("p.set_defaults(batch=1)\np.add_argument('--batch', default=2)" + EVEN, "", ""),
        ("p.set_defaults(batch=1)\np.add_argument('--batch')" + EVEN, "", "refuses this"),
        (BATCH + "p.set_defaults(batch='3')\nassert p.parse_args().batch == 3", "", ""),
        (
            "p.add_argument('--n', type=int, nargs='?', const='5')\nassert p.parse_args().n == 5",
            "--n",
            "",
        ),
        (GROUP, "--steps 1 -s 2", ""),
        (GROUP, "--steps 1 --once", "refuses --once beside --steps"),
        (GROUP, "", "needs --steps or --once"),
        (LOWER, "--opt SGD", ""),
        (LOWER, "--opt lion", "refuses 'lion'"),
        (PRESET, "--preset big", ""),
        (PRESET, "--batch 1", "refuses this"),
        (BATCH + GUARDED + "finally: os.getpid()", "", "refuses this"),
        (BATCH + GUARDED + "finally: sys.exit()", "", ""),
        (BATCH + GUARDED + "except KeyboardInterrupt: pass", "", "refuses this"),
        (BATCH + GUARDED + "except Exception: pass", "", ""),
        (SUBCLASS, "--btch 2", "has no flag --btch"),
        (BATCH + "if p.parse_args().batch == 3: p.exit()" + EVEN, "", ""),
        (BATCH + "if p.parse_args().batch == 4: p.exit(2, 'not four')", "--batch 4", "not four"),
        (BATCH + "if p.parse_args().batch == 3: os._exit(0)" + EVEN, "", ""),
        (BATCH + "if p.parse_args().batch == 3: os.execvp('true', ['true'])" + EVEN, "", ""),
        ("from options import add\nadd(p)\nfrom new import add\np.parse_args()", "--old 1", ""),
        (BATCH + "SIZE = 1\nfrom new import SIZE\nassert p.parse_args().batch > SIZE > 1", "", ""),
        (BATCH + "SIZE = 1\nfrom new import *\nassert p.parse_args().batch > SIZE > 1", "", ""),
        ("sys.path.insert(0, 'v2')\nimport options\noptions.add(p)\np.parse_args()", "--new 1", ""),
        ("sys.path.insert(0, 'v2')\nimport new\nnew.add(p)\np.parse_args()", "--x", "has no flag"),
        (BATCH + "import options\n" + SIZE % "vars(options).update(SIZE=3)", "", ""),
        (BATCH + "import options\n" + SIZE % "options.__dict__['SIZE'] = 3", "", ""),
    ],
)
def test_a_program_is_refused_only_if_python_refuses_it(tmp_path, code, words, says):
    write_tree(tmp_path, {"fit.py": START + code, **OTHERS})
    command = [sys.executable, "-S", "fit.py", *words.split()]
    assert bool(subprocess.run(command, cwd=tmp_path, capture_output=True).returncode) == bool(says)
    assert_says(said(tmp_path, words), says)


def test_reading_an_argument_that_no_flag_sets_is_no_silent_pass(tmp_path, specgen):
    files = {"fit.py": START + BATCH + "print(p.parse_args().bach)", "run.sh": "torchrun fit.py"}
    result = specgen(write_tree(tmp_path, files), "validate", "run.sh", "--verbose")
    assert "reads the argument bach, which its parser does not have" in result.stdout


@pytest.mark.parametrize(
    ("launcher", "is_refused"),
    [
        ("python", False),
        ("RANK=-1 python", False),
        ("srun -n 4 python", False),
        ("accelerate launch --num_processes 1", False),
        ("RANK=0 python", True),
        ("srun torchrun", True),
        ("accelerate launch --num_processes 2", True),
        ("python -uO -m torch.distributed.run", False),
        ("PYTHONOPTIMIZE=1 torchrun", False),
    ],
)
def test_only_a_launcher_or_the_script_sets_the_rank(tmp_path, launcher, is_refused):
    code = START + BATCH + "if os.environ.get('RANK', '-1') != '-1': " + EVEN.strip()
    write_tree(tmp_path, {"fit.py": code})
    assert_says(said(tmp_path, "--batch 1", launcher), "refuses this" if is_refused else "")


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("p.parse_args()", "has no flag --local_rank"),
        ("p.add_argument('--local_rank', type=int)\np.parse_args()", ""),
        ("args, _ = p.parse_known_args()", ""),
        ("p.parse_args([each for each in sys.argv[1:] if 'local_rank' not in each])", ""),
    ],
)
def test_deepspeed_passes_the_rank_as_a_flag(tmp_path, code, says):
    write_tree(tmp_path, {"fit.py": START + BATCH + code})
    assert_says(said(tmp_path, "--batch 2", "deepspeed --num_gpus 2"), says)
