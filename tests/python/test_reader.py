"""What the reader follows, what it leaves unknown, and that hostile source can do nothing."""

import pytest

from specgen.python.files import Files
from specgen.python.reader import Reader
from specgen.python.values import UNKNOWN, Object, Unknown
from tests.support import write_tree


@pytest.fixture
def follow(tmp_path):
    def call(body, others=None, *, top="", keep_going=False, **attrs):
        lines = "".join(f"    {line}\n" for line in body.splitlines())
        write_tree(
            tmp_path,
            {"pkg/checks.py": f"{top}\ndef check(args):\n{lines}".encode(), **(others or {})},
        )
        reader, args = Reader(Files(tmp_path)), Object(None, attrs)
        return reader.follow(
            lambda run: reader.call(run, "pkg.checks", "check", args), keep_going=keep_going
        )

    return call


def test_a_refusal_has_its_message_its_place_and_the_names_behind_it(follow):
    body = (
        "total = args.tp * args.pp\n"
        "if args.strict:\n"
        "    assert args.world % total == 0, f'{args.world} is not a multiple of {total}'"
    )
    (refusal,) = follow(body, tp=2, pp=3, world=8, strict=True, other=1).refusals
    assert refusal[:3] == ("pkg/checks.py", 5, "8 is not a multiple of 6")
    assert {"world", "tp", "pp"} <= set(refusal.read)
    assert "strict" in refusal.around
    assert "other" not in [*refusal.read, *refusal.around]


def test_further_refusals_are_found_on_request(follow):
    body = "assert args.a > 1\nif args.a < 5:\n    raise ValueError('small')\nreturn args.a < None"
    messages = [each.message for each in follow(body, a=0, keep_going=True).refusals]
    assert messages[:2] == ["assert args.a > 1", "small"]
    assert messages[2].startswith("TypeError")


def test_an_assertion_on_an_unknown_value_is_undecided(follow):
    outcome = follow(
        "assert args.a > 1\nif args.a:\n    assert args.b\nassert args.c", a=UNKNOWN, b=0, c=0
    )
    assert [each.line for each in outcome.undecided] == [3, 5]
    assert [each.line for each in outcome.refusals] == [6]


def test_a_base_that_is_not_read_may_change_the_values_of_a_class(follow):
    top = "import enum\nclass Mode(enum.Flag):\n    a = 1\n    b = 2"
    assert follow("assert Mode.a in Mode.a | Mode.b", top=top).refusals == []


def test_names_come_from_other_modules_of_the_package(follow):
    others = {
        "pkg/__init__.py": "from .sizes import *\n",
        "pkg/sizes.py": "import torch\nBASE = 2\nMOST = BASE * 4\nBASE = 100\n",
    }
    outcome = follow(
        "from pkg import MOST\nreturn MOST, sizes.BASE", others, top="from . import sizes"
    )
    assert outcome.value == (8, 100)


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("try:\n import te\n HAVE = True\nexcept ImportError:\n HAVE = False",
         "assert HAVE\nassert not HAVE"),
        ("NAMES = {}\ndef register(f):\n    NAMES[f.__name__] = f", "assert 'adam' in NAMES"),
        ("NAMES = ['sgd']\nNAMES.append('adam')", "assert 'adam' in NAMES"),
        ("READY = False\ndef start():\n    global READY\n    READY = True", "assert READY"),
        ("import plugin", "plugin.adjust(args)\nassert args.a == 2"),
        ("import plugin", "def fix():\n    args.a = 2\nplugin.run(fix)\nassert args.a == 2"),
        ("import plugin\n@plugin.patched\ndef refuse():\n    assert False", "refuse()"),
        ("import plugin", "with plugin.quiet():\n    assert False"),
        ("import torch", "assert torch.SOME == 1\nassert torch.SOME is None"),
        ("", "assert any(x > 0 for x in [1, None])"),
        ("def later():\n    assert False\n    yield", "later()"),
        ("", "assert args.set_by_other_code"),
    ],
)  # fmt: skip
def test_what_may_be_otherwise_at_run_time_refuses_nothing(follow, top, body):
    outcome = follow(body, top=top, a=1)
    assert (outcome.refusals, outcome.gave_up) == ([], "")


def test_a_sentence_that_starts_with_global_declares_nothing(follow):
    assert follow("return all([])", top='"""\n    global batch of all ranks\n"""').value is True


def test_one_run_leaves_nothing_behind_for_the_next(tmp_path):
    source = "SEEN = [0]\ndef check():\n n = len(SEEN)\n alias = SEEN\n alias += [1]\n return n\n"
    reader = Reader(Files(write_tree(tmp_path, {"checks.py": source})))
    for _ in range(2):
        assert reader.follow(lambda run: reader.call(run, "checks", "check")).value == 1


def test_nothing_is_executed(follow, tmp_path):
    mark = repr(str(tmp_path / "ran"))
    attempts = [
        f"open({mark}, 'w')",
        f"__import__('os').mkdir({mark})",
        f"os.mkdir({mark})",
        f"pathlib.Path({mark}).touch()",
        f"eval(\"open({mark}, 'w')\")",
        f"exec(\"open({mark}, 'w')\")",
        f"[c for c in ().__class__.__base__.__subclasses__()][0]({mark})",
        f"sorted([{mark}], key=os.mkdir)",
        f"getattr(len, '__self__').open({mark}, 'w')",
    ]
    top = "\n".join(["import os, pathlib", *attempts])
    outcome = follow("\n".join([*attempts, "return '{0.__class__}'.format(args)"]), top=top)
    assert type(outcome.value) is Unknown
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value",
    [
        "9 ** 9 ** 9", "1 << 10 ** 12", "'x' * 10 ** 12", "[0] * 10 ** 12", "list(range(10 ** 12))",
        "f'{1:999999999999}'", "'%999999999999d' % 1", "'{:{}}'.format(1, 10 ** 12)",
        "bytes(10 ** 12)", "'x'.ljust(10 ** 12)", "('x' * 9999).replace('x', 'y' * 9999)",
        "('x' * 9999).join('y' * 9999)", "re.match('(a+)+$', 'a' * 99 + 'b')",
        "re.match('a*a*a*a*a*a*b', 'a' * 999)", "eval('[0]*99999999999')", "round(1, -10 ** 9)",
        "check(args)",
    ],
)  # fmt: skip
def test_a_value_past_the_limits_is_unknown(follow, value):
    assert type(follow(f"return {value}", top="import re").value) is Unknown


@pytest.mark.parametrize(
    "body",
    [
        "while True:\n    pass",
        "x = [0]\nfor _ in range(99):\n    x = [x, x]\nreturn x == x[:]",
        "while True:\n    try:\n        check(args)\n    finally:\n        check(args)",
    ],
)
def test_endless_work_is_given_up(follow, monkeypatch, body):
    monkeypatch.setattr("specgen.core.limits.PYTHON_STEPS", 20_000)
    outcome = follow(body)
    assert (outcome.refusals, outcome.gave_up) == ([], "it takes more than 20,000 steps")


def test_source_that_cannot_be_parsed_is_named(follow):
    outcome = follow(
        "return size", {"pkg/new.py": "size = 1\ndef (:\n"}, top="from pkg.new import size"
    )
    assert outcome.gave_up.startswith("this Python cannot parse pkg/new.py:2")


@pytest.mark.parametrize(
    ("change", "value"), [("sizes['b'] = 2", (True, 2)), ("sizes.update(args.more)", None)]
)
def test_a_view_shows_what_is_added_to_its_dictionary_later(follow, change, value):
    body = f"sizes = {{'a': 1}}\nnames = sizes.keys()\n{change}\nassert 'b' in names\n"
    outcome = follow(body + "return 'b' in names, len(names)", more=UNKNOWN)
    assert not outcome.refusals
    assert outcome.value == (value or (UNKNOWN, UNKNOWN))


@pytest.mark.parametrize(
    "before",
    [
        'def text():\n    return """\nsize = 3\ndef size():\n    pass\n"""\n',
        "def text():\n    return '''\nsize = 3\n'''\n",
        '"""\ndef size():\n    pass\n"""\n',
        "def total():\n    return [\n1,\n2]\n",
        "def total():\n    return 1 + \\\nsize\n",
        "def total(\n    a,\n):  # A comment.\n    if a:\n        pass\n# More.\n\n    return a\n",
        "class Empty: pass\nif True:\n    pass\n",
        "def total():\n\tpass\n",
    ],
)
def test_a_name_is_found_after_any_kind_of_definition(follow, before):
    module = f"size = 1\n{before}size += 1\ndef get():\n    return size\n{before}"
    assert follow("return get()", {"pkg/new.py": module}, top="from pkg.new import get").value == 2


def test_a_function_that_cannot_be_parsed_matters_only_if_it_is_used(follow):
    files = {"pkg/new.py": "def good():\n    return 1\ndef bad():\n    return $\n"}
    assert follow("return good()", files, top="from pkg.new import good, bad").value == 1
    outcome = follow("return bad()", files, top="from pkg.new import good, bad")
    assert outcome.gave_up.startswith("this Python cannot parse pkg/new.py:4")


@pytest.mark.parametrize(
    "head",
    [
        "def get(self):",
        "def get(self):  # Says why:",
        "def get(self, a=1,  # Says why:\n            b=2):",
        "def get(\n        self,\n    ) -> dict[str, int]:",
        "def short(self): return 0\n    def get(self):",
        "def text(self):\n        return '''\n    def x():\n'''\n    def get(self):",
        "def sum(self):\n        return (1 +\n    2)\n    def get(self):",
    ],
)
def test_a_method_is_read_whole_however_it_is_written(follow, head):
    body = "        if self:\n            a = 1\n# A comment.\n\n        assert a == 2\n"
    module = f"class Sizes:\n    {head}\n{body}    last = 1\n"
    for _ in ("with an empty cache", "and with a warm one"):
        outcome = follow("Sizes().get()", {"pkg/new.py": module}, top="from pkg.new import Sizes")
        assert [each.line for each in outcome.refusals] == [module.count("\n") - 1]


def test_a_keyword_may_have_the_name_of_a_positional_only_parameter(follow):
    top = "def pair(a, /, **more):\n    return a, more"
    assert follow("return pair(1, a=2)", top=top).value == (1, {"a": 2})


def test_an_enum_keeps_its_members_whatever_is_done_to_their_table(follow):
    top = "import enum\nclass Mode(enum.Enum):\n    a = 1"
    body = "try:\n    Mode.__members__.clear()\nexcept AttributeError:\n    pass\nMode(1)"
    assert follow(body, top=top).refusals == []
