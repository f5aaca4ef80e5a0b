"""What a trainer's imports do as they load, and how much of a trainer is followed."""

import subprocess
import sys

import pytest

from specgen.core import limits
from tests.frameworks.program.test_programs import assert_says, said
from tests.support import write_tree

TRAINER = {
    "fit.py": """
        import argparse
        import zoo.build
        from tables import CHOICES, EXTRAS, MODELS

        parser = argparse.ArgumentParser()
        parser.add_argument("--model", choices=MODELS)
        parser.add_argument("--teacher", choices=CHOICES)
        parser.add_argument("--steps", type=int)
        for add in EXTRAS:
            add(parser)
        parser.parse_args()
    """,
    "tables.py": """
        from names import EXTRAS, MODELS
        CHOICES = sorted(MODELS)
    """,
    "names.py": """
        MODELS = {"gpt": 1}
        EXTRAS = [lambda parser: parser.add_argument("--seed")]
    """,
    "zoo/__init__.py": "",
    "zoo/build.py": "from . import layers",
    "zoo/layers.py": "from .extra import mamba",
    "zoo/extra/__init__.py": "",
    "zoo/extra/mamba.py": "",
}
DEEP, ADDS = "zoo/extra/mamba.py", "from names import MODELS\nMODELS['mamba'] = 2"
FLAG = "import names\nnames.EXTRAS.append(lambda parser: parser.add_argument('--state'))"
DECORATED = """
    from names import MODELS as TABLE

    def register(cls):
        TABLE[cls.__name__.lower()] = cls

    @register
    class Mamba: ...
"""
SCAN = """
    import importlib, pkgutil
    for each in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{each.name}")
"""
STRIPS = "import sys\ndef strip():\n    sys.argv.remove('--fast')\nstrip()"
HANDS = "import operator\nfrom names import MODELS\noperator.setitem(MODELS, 'mamba', 2)"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({DEEP: ADDS}, "--model mamba"),
        ({DEEP: ADDS}, "--teacher mamba"),
        ({DEEP: FLAG}, "--state 16"),
        ({DEEP: DECORATED}, "--model mamba"),
        ({DEEP: HANDS}, "--model mamba"),
        ({DEEP: STRIPS}, "--fast"),
        ({"zoo/__init__.py": ADDS}, "--model mamba"),
        ({"zoo/extra/__init__.py": SCAN, "zoo/extra/other.py": ADDS}, "--model mamba"),
    ],
)
def test_what_a_deep_import_adds_is_no_mistake(tmp_path, files, words):
    for tree, is_refused in ((TRAINER, True), (TRAINER | files, False)):
        write_tree(tmp_path, tree)
        command = [sys.executable, "-B", "fit.py", *words.split()]
        real = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        assert bool(real.returncode) == bool(said(tmp_path, words)) == is_refused


def test_other_mistakes_stand_beside_a_registry(tmp_path):
    write_tree(tmp_path, TRAINER | {DEEP: ADDS, "unused.py": FLAG})
    assert_says(said(tmp_path, "--model mamba --state 16"), "has no flag --state")
    assert_says(said(tmp_path, "--model mamba --steps 1.5"), "refuses '1.5'")


LOOP = """
    import argparse, data
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int)
    steps = parser.parse_args().steps
    if data.WARM:
        for batch in data.first():
            batch.backward()
    for _ in range(300):
        pass
    assert steps > 0, "no steps"
    for batch in data.load():
        batch.backward()
    for _ in range(300):
        pass
    assert steps > 1, "after the training"
"""


def test_a_trainer_is_followed_until_it_surely_trains(tmp_path):
    write_tree(tmp_path, {"fit.py": LOOP})
    assert_says(said(tmp_path, "--steps 0"), "no steps")
    assert said(tmp_path, "--steps 1") == []


def test_launches_past_the_limit_are_listed_and_not_remembered(tmp_path, specgen, monkeypatch):
    scripts = {f"{name}.sh": f"python fit.py --{name} 1" for name in ("one", "two")}
    write_tree(tmp_path, TRAINER | scripts)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "PYTHON_STEPS_OF_ALL_TRAINERS", 1)
        report = specgen(tmp_path, "validate", *scripts, "--format", "json").json
    assert [each["path"] for each in report["diagnostics"]] == ["one.sh"]
    left = {each["path"] for each in report["unchecked"] if "limit of steps" in each["reason"]}
    assert left == {"two.sh"}
    report = specgen(tmp_path, "validate", *scripts, "--format", "json").json
    assert [each["path"] for each in report["diagnostics"]] == ["one.sh", "two.sh"]
