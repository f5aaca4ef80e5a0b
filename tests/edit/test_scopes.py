import random

import pytest

from tests.support import write_tree

RECIPE = "test_cases/recipes/r.yaml"
SETTINGS = 'scopes: {known: [mr, mr-slim, nightly], disabled: ["*-broken", "*-disabled", flaky]}\n'
HEAD = "spec: {model: m, script: 'true'}\nproducts:\n"


def suite(root, rows, head=HEAD):
    text = rows if isinstance(rows, bytes) else (head + rows).encode()
    return write_tree(root, {"specgen.yaml": SETTINGS, RECIPE: text})


def jobs(specgen, root):
    found = specgen(root, "expand", "--scope", "*,*-broken", "--format", "ids")
    return sorted(found.stdout.split())


def test_the_scope_changes_in_place_and_the_reason_stands_above_the_row(specgen, tmp_path):
    rows = "  # Mine.\n  - test_case: [a]\n    scope: ['mr', nightly]  # two\n"
    root = suite(tmp_path, rows)
    result = specgen(root, "disable", "--scope", "mr", "--reason", "it hangs\nproducts: []")
    assert (result.status, result.stdout) == (0, "m.a.mr-broken\n")
    assert (root / RECIPE).read_text() == HEAD + (
        "  # Mine.\n  # Disabled in mr: it hangs products: []\n"
        "  - test_case: [a]\n    scope: ['mr-broken', nightly]  # two\n"
    )


def test_enabling_one_scope_keeps_the_reason_for_the_other(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: [a], scope: [mr, nightly]}\n")
    specgen(root, "disable", "--test-case", "a", "--reason", "slow")
    assert specgen(root, "enable", "--scope", "mr-broken").stdout == "m.a.mr\n"
    assert (root / RECIPE).read_text() == HEAD + (
        "  # Disabled in nightly: slow\n  - {test_case: [a], scope: [mr, nightly-broken]}\n"
    )


def test_enable_finds_the_known_scope_in_a_longer_form(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: [a], scope: [mr-slim-temp-disabled]}\n")
    assert specgen(root, "enable", "--job", "m.a.mr-slim").stdout == "m.a.mr-slim\n"


def test_a_dry_run_prints_a_diff_and_writes_nothing(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: [a], scope: mr}\n")
    before = (root / RECIPE).read_bytes()
    result = specgen(root, "disable", "--test-case", "a", "--reason", "x", "--dry-run")
    assert "+  - {test_case: [a], scope: mr-broken}" in result.stdout.splitlines()
    assert (root / RECIPE).read_bytes() == before


@pytest.mark.parametrize(
    ("rows", "command", "message"),
    [
        ("- {test_case: [a], scope: &s [mr]}\n- {test_case: [b], scope: *s}", "disable", "anchor"),
        ("- {test_case: [b], scope: &s [mr]}\n- {test_case: [a], scope: *s}", "disable", "anchor"),
        ("- {test_case: [a]}", "disable", "has no scope"),
        (
            "- {test_case: a, n: [1, 2], exclude: [{scope: mr, n: 1}], products: [{scope: mr}]}",
            "disable",
            "would also change",
        ),
        ("- {test_case: [a], scope: [flaky]}", "enable", "does not say which scope"),
        ("- {test_case: [a], scope: [mr, mr-broken]}", "enable", "there twice"),
        ("- {test_case: [a], scope: [mr]}\r\n", "disable", "mixes line ends"),
    ],
)
def test_an_unsafe_edit_is_refused(specgen, tmp_path, rows, command, message):
    root = suite(tmp_path, rows)
    before = (root / RECIPE).read_bytes()
    reason = ["--reason", "x"] if command == "disable" else []
    result = specgen(root, command, "--test-case", "a", *reason)
    assert (result.status, (root / RECIPE).read_bytes()) == (2, before)
    assert message in result.stderr


def test_a_job_that_was_there_twice_is_restored_and_a_new_repeat_has_a_place(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: [a], scope: [mr]}\n" * 2)
    before = (root / RECIPE).read_text()
    assert specgen(root, "disable", "--test-case", "a", "--reason", "x").status == 0
    assert specgen(root, "enable", "--test-case", "a").status == 0
    assert (root / RECIPE).read_text() == before
    (root / RECIPE).write_text(before + "  - {test_case: [a], scope: [mr-broken]}\n")
    line = before.count("\n") + 1
    assert f"{RECIPE}:{line}:30" in specgen(root, "enable", "--test-case", "a").stderr


def test_nothing_to_do_is_no_success(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: [a], scope: [mr]}\n")
    assert specgen(root, "disable", "--reason", "x").status == 2
    assert specgen(root, "disable", "--test-case", "b", "--reason", "x").status == 1
    assert specgen(root, "enable", "--test-case", "a").status == 1


def written(axes, indent, rng):
    """One entry, in one of the ways in which people write it."""
    if rng.random() < 0.3 and "products" not in axes:
        pairs = ", ".join(f"{key}: [{', '.join(values)}]" for key, values in axes.items())
        return f"{indent}- {{{pairs}}}{rng.choice(['', '  # a row'])}\n"
    text = ""
    for key, values in axes.items():
        text += f"{indent}{'  ' if text else '- '}{key}:"
        if key == "products":
            text += "\n" + "".join(written(row, f"{indent}    ", rng) for row in values)
        elif rng.random() < 0.3:
            for value in values:
                text += rng.choice(["", f"\n{indent}    # é, a note"]) + f"\n{indent}    - {value}"
            text += "\n"
        else:
            text += f" [{', '.join(values)}]{rng.choice(['', ' # why'])}\n"
    return rng.choice(["", "\n", f"{indent}# An entry.\n"]) + text


def generated(rng):
    def some(*values):
        return rng.sample(values, rng.randint(1, len(values)))

    text = "spec:\n  model: m\n  scope: mr\n  script: |\n    true\nproducts:\n"
    for number in range(rng.randint(1, 2)):
        entry = {"test_case": some(f"a{number}", f"b{number}")}
        rows = [{"environment": [each], "n": some("1", "2", "3")} for each in some("dev", "lts")]
        for holder in rng.choice([[entry], rows, []]):
            holder["scope"] = some("mr", "nightly")
        entry |= {"products": rows} if rng.random() < 0.6 else rows[0]
        text += written(entry, "  ", rng)
    text = text.replace("\n", rng.choice(["\n", "\r\n"]))
    return rng.choice([text, text.rstrip()]).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


@pytest.mark.parametrize("seed", range(60))
def test_disable_changes_just_the_meant_jobs_and_enable_restores_the_bytes(specgen, tmp_path, seed):
    rng = random.Random(seed)
    original = generated(rng)
    root = suite(tmp_path, original)
    before = jobs(specgen, root)
    meant = rng.sample(before, rng.randint(1, min(4, len(before))))
    assert specgen(root, "disable", "--job", ",".join(meant), "--reason", "flaky").status == 0
    broken = [
        each.replace(".mr.", ".mr-broken.").replace("nightly", "nightly-broken") for each in meant
    ]
    assert jobs(specgen, root) == sorted({*before, *broken} - {*meant})
    for job in meant:
        assert specgen(root, "enable", "--job", job).status == 0
    assert (root / RECIPE).read_bytes() == original


@pytest.mark.parametrize(
    ("rows", "selection"),
    [
        (
            "  - {test_case: [a, b], scope: [mr], exclude: [{test_case: b, scope: mr}]}\n",
            "--scope=mr",
        ),
        ("  # One\u2028  # two\n  - {test_case: [a, b], scope: [mr]}\n", "--test-case=a"),
        (
            "  - {test_case: a, scope: mr, cadence: pr}\n"
            "  - {test_case: a, scope: mr, cadence: nightly}\n",
            "--cadence=nightly",
        ),
        ("  - {test_case: [a/b], scope: [mr]}\n", "--job"),
    ],
    ids=["exclude", "line separator", "two cadences", "id with a checksum"],
)
def test_one_job_of_an_odd_row_is_disabled_and_enabled(specgen, tmp_path, rows, selection):
    root = suite(tmp_path, rows)
    words = [selection, *jobs(specgen, root)] if selection == "--job" else [selection]
    assert len(specgen(root, "disable", *words, "--reason", "slow").stdout.split()) == 1
    assert specgen(root, "enable", *words).status == 0
    assert (root / RECIPE).read_text() == HEAD + rows


def test_enable_selects_by_the_cadence_that_a_job_gets_back(specgen, tmp_path):
    root = suite(tmp_path, "  - {test_case: a, scope: [mr-broken, nightly-broken]}\n")
    assert specgen(root, "enable", "--cadence", "pr").stdout == "m.a.mr\n"


def test_a_unit_test_that_github_starts_in_any_scope_is_not_disabled(specgen, tmp_path):
    recipe = "tests/test_utils/recipes/unit-tests.yaml"
    rows = "  - {test_case: [a], products: [{scope: [unit-tests], environment: [dev, lts]}]}\n"
    step = f"run: cat {recipe} | yq '[.products[].test_case[]]'\n"
    root = write_tree(tmp_path, {recipe: HEAD + rows, ".github/workflows/cicd-main.yml": step})
    refused = specgen(root, "disable", "--test-case", "a", "--reason", "flaky")
    assert refused.status == 2 and "whatever its scope" in refused.stderr
    assert (root / recipe).read_text() == HEAD + rows
    assert specgen(root, "disable", "--environment", "lts", "--reason", "flaky").status == 0
