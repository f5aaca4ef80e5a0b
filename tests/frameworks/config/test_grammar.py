"""specgen's reading of an override, against Hydra's own parser."""

import random

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from specgen.core.diagnostics import Span
from specgen.frameworks.config.grammar import value_fault
from specgen.frameworks.config.overrides import parse_command_line
from specgen.shell.bash.words import HOLE, known
from tests.shell.helpers import rules, verl

PIECES = [*"[]{},:='\" ()\\~#$/-.1aé", "${a.b}", "ab", "null", "1e-5", "'x y'", "{k:1}", "[1,2]"]
KEY_PIECES = [*"a1._-$@/ ", "ab", "0", "."]
PARSER = OverridesParser.create()


def hydra_takes(override):
    try:
        return not PARSER.parse_overrides([override])[0].is_sweep_override()
    except HydraException:
        return False


def specgen_takes(override):
    return not parse_command_line([known(override, Span("run.sh"))], remote=False).malformed


def texts(pieces, count, seed):
    draw = random.Random(seed)
    return {"".join(draw.choices(pieces, k=draw.randint(1, 6))) for _ in range(count)}


def test_values_get_the_verdict_of_hydra():
    values = sorted(value for value in texts(PIECES, 2_500, seed=1) if value == value.strip())
    taken = [value for value in values if hydra_takes("key=" + value)]
    assert len(taken) > 100
    assert [value for value in values if not value_fault(value)] == taken
    # Whatever an unknown rest turns out to be, a value that may be right is not refused.
    cut = (value[:end] + HOLE for value in taken for end in range(len(value)))
    assert [value for value in cut if value_fault(value)] == []


def test_keys_get_the_verdict_of_hydra():
    overrides = sorted("k" + key + "=1" for key in texts(KEY_PIECES, 500, seed=2))
    assert list(filter(specgen_takes, overrides)) == list(filter(hydra_takes, overrides))


@pytest.mark.parametrize(
    ("value", "says"),
    [
        ('{"enable_thinking":false}', "takes no quotes"),
        ("[console,]", "no comma at its end"),
        ("{a=1}", "{name:value,name:value}"),
        ("'a'b", "cannot follow"),
        ("it's", "must be closed"),
        ("[a,[b]", "brackets do not match"),
        ("a,b", "sweep"),
        (f'{{"a":{HOLE}}}', "takes no quotes"),
    ],
)
def test_the_fault_is_named(value, says):
    assert says in value_fault(value)


def test_a_second_shell_may_take_quotes_off(tmp_path):
    script = verl("\"+data.extra={'a':1}\"")
    assert rules(tmp_path, script) == ["hydra-override"]
    assert rules(tmp_path, "ray job submit -- " + script) == []
