"""The reader against Python itself, on generated functions."""

import itertools
import os
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from specgen.python.files import Files
from specgen.python.reader import Reader
from specgen.python.values import UNKNOWN, Object, Unknown
from tests.python.programs import FIELDS, PRELUDE, VALUES, Writer

COUNT = int(os.environ.get("SPECGEN_TEST_PROGRAMS", 120))
WITH_CLASSES = range(COUNT, COUNT * 4)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    root = tmp_path_factory.mktemp("programs")
    texts = [Writer(seed).function(f"f{seed}") for seed in range(COUNT)]
    texts += [Writer(seed).function_with_classes(f"f{seed}") for seed in WITH_CLASSES]
    (root / "checks.py").write_text(PRELUDE + "\n".join(texts))
    real = {"__name__": __name__}
    exec(compile(PRELUDE + "\n".join(texts), "checks.py", "exec"), real)
    return Reader(Files(root)), real, texts


def read(reader, seed, inputs):
    """The outcome, and the result with each lost container as unknown."""

    def start(run):
        result = reader.call(run, "checks", f"f{seed}", Object(None, dict(inputs)))
        if type(result) is not tuple:
            return result
        return tuple(UNKNOWN if id(each) in run.lost else each for each in result)

    outcome = reader.follow(start)
    assert not outcome.gave_up
    return outcome


def execute(real, seed, inputs):
    try:
        return True, real[f"f{seed}"](SimpleNamespace(**inputs))
    except Exception as error:
        return False, error


def agrees(read, real):
    if type(read) is Unknown:
        return read.truth in (None, bool(real))
    if type(read) is dict:
        known = {key: each for key, each in read.items() if type(each) is not Unknown}
        return set(real) <= set(read) and all(agrees(known[key], real[key]) for key in known)
    if type(read) in (list, tuple):
        return len(read) == len(real) and all(map(agrees, read, real))
    return type(read) is type(real) and read == real


def test_known_inputs_give_what_python_gives(programs):
    reader, real, texts = programs
    refused = missed = 0
    for seed, _ in itertools.product(range(COUNT), range(3)):
        choose = random.Random(f"{seed} {_}").choice
        inputs = {name: choose(VALUES) for name in FIELDS}
        passes, result = execute(real, seed, inputs)
        outcome = read(reader, seed, inputs)
        if passes:
            assert not outcome.refusals, (texts[seed], inputs)
            assert agrees(outcome.value, result), (texts[seed], inputs)
        else:
            refused += 1
            missed += not outcome.refusals
    assert refused > COUNT / 2
    assert missed <= refused * 0.02


def test_an_unknown_input_never_creates_a_refusal(programs):
    reader, real, texts = programs
    still_refused = 0
    for seed, _ in itertools.product(range(COUNT), range(3)):
        chance = random.Random(f"{seed} {_}")
        inputs = {name: chance.choice(VALUES) for name in FIELDS}
        hidden = chance.sample(FIELDS, chance.randint(1, 3))
        outcome = read(reader, seed, inputs | dict.fromkeys(hidden, UNKNOWN))
        still_refused += bool(outcome.refusals)
        for _ in range(12):
            actual = inputs | {name: chance.choice(VALUES) for name in hidden}
            passes, result = execute(real, seed, actual)
            if passes:
                assert not outcome.refusals, (texts[seed], actual, hidden)
                assert agrees(outcome.value, result), (texts[seed], actual, hidden)
    assert still_refused > COUNT / 10


def test_a_program_that_fails_is_never_accepted(programs):
    reader, real, texts = programs
    seen = Counter()
    for seed, hidden in itertools.product([*range(COUNT), *WITH_CLASSES], range(3)):
        chance = random.Random(f"{seed} {hidden}")
        inputs = {name: chance.choice(VALUES) for name in FIELDS}
        passes, result = execute(real, seed, inputs)
        unknown = dict.fromkeys(chance.sample(FIELDS, hidden), UNKNOWN)
        outcome = read(reader, seed, inputs | unknown)
        said = next((k for k in ("refusals", "undecided", "skipped") if getattr(outcome, k)), None)
        if passes:
            assert not outcome.refusals, (texts[seed], inputs, unknown)
            assert agrees(outcome.value, result), (texts[seed], inputs, unknown)
        elif isinstance(result, AssertionError | ValueError) or not (unknown or outcome.skipped):
            # Any operation on an unknown value may raise by accident, which is not listed.
            assert said, (texts[seed], inputs, unknown, result)
        seen[passes, said] += seed in WITH_CLASSES
    assert min(seen[False, each] for each in ("refusals", "undecided", "skipped")) > COUNT / 10
    assert seen[True, None] > COUNT
