import shutil

import pytest

from tests.plan.suites import (
    CONFIG,
    FILES,
    GPT_RECIPE,
    LARGE,
    MOE,
    MOE_RECIPE,
    ROUTED,
    SHAKY,
    SMALL,
    SMALL_CONFIG,
    edit,
    repository,
    sized,
)
from tests.support import commit_all, git, write_tree


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path)


@pytest.fixture
def diff(specgen, tmp_path):
    def call(*arguments, revision="HEAD"):
        result = specgen(tmp_path, "diff", revision, "--format", "json", *arguments)
        assert result.status == 0, result.stderr
        return result.json

    return call


def ids(found, key):
    return [job["id"] for job in found[key]]


def changes(found):
    return {job["id"]: [tuple(c.values()) for c in job["changes"]] for job in found["changed"]}


def test_layout_and_quotes_are_no_change(specgen, root):
    edit(root, SMALL_CONFIG, "--lr: 1e-3, --bf16: true", "--bf16: true, --lr: '1e-3'")
    recipe = (root / GPT_RECIPE).read_text().replace("\n", "\r\n")
    write_tree(root, {GPT_RECIPE: recipe.encode("utf-16")})
    assert specgen(root, "diff", "HEAD") == (0, "none of 4 jobs differs\n", "")


def test_added_removed_and_gpu_hours(root, diff):
    write_tree(root, {MOE_RECIPE: MOE.replace("routed", "a, b").replace("[mr]", "[L2]")})
    found = diff()
    assert ids(found, "added") == ids(found, "started") == ["moe.a.L2", "moe.b.L2"]
    assert ids(found, "removed") == ids(found, "stopped") == [ROUTED]
    assert found["gpu_hours"] == [
        {"scope": "mr", "old": 2, "new": 1, "change": -1},
        {"scope": "nightly", "old": 1, "new": 3, "change": 2},
    ]


def test_spec_script_and_config_changes(root, diff):
    edit(root, MOE_RECIPE, "900", "60")
    edit(root, GPT_RECIPE, "prepare", "warm up")
    config = CONFIG.replace("1e-3", "1e-4").replace("SEED", "__SEED").replace(", norm", "")
    write_tree(root, {SMALL_CONFIG: config})
    script = ("script", "script", ["prepare"], ["warm up"])
    assert changes(diff()) == {
        SMALL: [
            script,
            ("arguments", "--lr", "1e-3", "1e-4"),
            ("config", "ENV_VARS.SEED", "1", None),
            ("config", "ENV_VARS.__SEED", None, "1"),
            ("config", "METRICS", "norm", None),
        ],
        LARGE: [script],
        SHAKY: [script],
        ROUTED: [("spec", "time_limit", 900, 60)],
    }


def test_recipe_args_are_shown_as_arguments(root, diff):
    edit(root, GPT_RECIPE, "[mr]}", "[mr], args: {--bf16: 1}}")
    ((job, found),) = changes(diff()).items()
    assert job.startswith(SMALL)
    assert found == [("arguments", "--bf16", True, "1")]


def test_a_new_value_of_an_axis_is_a_change_unless_ambiguous(tmp_path, diff):
    commit_all(sized(tmp_path, {"one": {"gpus": [2]}, "two": {"gpus": [1, 2]}}))
    sized(tmp_path, {"one": {"gpus": [4]}, "two": {"gpus": [4, 8]}})
    found = diff()
    assert changes(found) == {"one.gpus-4": [("spec", "gpus", 2, 4)]}
    assert found["changed"][0]["old_id"] == "one.gpus-2"
    assert ids(found, "stopped") == ["two.gpus-1", "two.gpus-2"]


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        (GPT_RECIPE, "[mr]", "[mr-broken]", "moved to the disabled scope mr-broken"),
        (GPT_RECIPE, "[mr]", "[weekly]", "removed"),
        (GPT_RECIPE, "[mr]", "[mr], cadence: [nightly]", "no longer in the cadence pr, mergegroup"),
        ("specgen.yaml", '"*-broken"', '"*-broken", mr', "its scope is now disabled"),
    ],
)
def test_the_ways_to_stop_a_test(specgen, root, diff, path, old, new, reason):
    edit(root, path, old, new)
    assert diff("--model", "gpt", "--scope", "mr")["stopped"] == [{"id": SMALL, "reason": reason}]
    assert specgen(root, "diff", "HEAD").stdout.startswith("Stops running (")


def test_several_scopes_disabled_at_once(tmp_path, diff):
    scopes = {"disabled": ["*-broken"]}
    commit_all(sized(tmp_path, {"t": {"scope": ["mr", "mr-hub"]}}, scopes=scopes))
    sized(tmp_path, {"t": {"scope": ["mr-hub-broken", "mr-broken"]}}, scopes=scopes)
    assert {job["old_id"]: job["id"] for job in diff()["changed"]} == {
        "t.mr": "t.mr-broken",
        "t.mr-hub": "t.mr-hub-broken",
    }


def test_an_alias_stops_nothing_and_enabling_starts(root, diff):
    edit(root, GPT_RECIPE, "[nightly]", "[L2], cadence: [nightly]")
    edit(root, GPT_RECIPE, "[mr-broken]", "[mr]")
    found = diff()
    assert (found["stopped"], ids(found, "started")) == ([], ["gpt.shaky.mr"])


def test_the_work_tree_and_index_are_left_alone(root, diff):
    edit(root, MOE_RECIPE, "900", "60")
    git(root, "add", MOE_RECIPE)

    def state():
        files = (path for path in root.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    before = state()
    assert ids(diff(), "changed") == [ROUTED]
    assert state() == before


def test_merge_base_leaves_out_what_the_other_branch_did(root, diff):
    git(root, "branch", "work")
    edit(root, MOE_RECIPE, "[routed]", "[routed, later]")
    commit_all(root)
    git(root, "switch", "-q", "work")
    assert ids(diff(revision="main"), "removed") == ["moe.later.mr"]
    assert ids(diff("--merge-base", revision="main"), "removed") == []


def test_linked_configs_are_read_at_the_revision(root, diff):
    (root / SMALL_CONFIG).unlink()
    (root / SMALL_CONFIG).symlink_to("../large/model_config.yaml")
    commit_all(root)
    edit(root, SMALL_CONFIG, "1e-3", "1e-4")
    assert ids(diff(), "changed") == [SMALL, LARGE]


@pytest.mark.parametrize("edited", [True, False], ids=["git mv and an edit", "mv"])
def test_a_renamed_test_is_one_changed_job(specgen, root, diff, edited):
    folder = (root / SMALL_CONFIG).parent
    edit(root, GPT_RECIPE, "small", "tiny")
    if edited:
        edit(root, SMALL_CONFIG, "1e-3", "1e-4")
    folder.rename(folder.with_name("tiny"))
    if edited:
        git(root, "add", "-A")
    found = diff()
    [job] = found["changed"]
    assert (job["old_id"], job["id"]) == (SMALL, SMALL.replace("small", "tiny"))
    assert found["added"] == found["stopped"] == []
    text = specgen(root, "diff", "HEAD").stdout
    assert f"Renamed (1)\n  {job['id']}  was {SMALL}" in text
    assert ("--lr: 1e-3 -> 1e-4" in text) == edited


def test_a_copied_test_is_no_rename_while_the_old_config_stays(root, diff):
    folder = (root / SMALL_CONFIG).parent
    shutil.copytree(folder, folder.with_name("tiny"))
    edit(root, GPT_RECIPE, "small", "tiny")
    assert ids(diff(), "stopped") == [SMALL]


def test_a_revision_before_the_suite(tmp_path, diff):
    commit_all(tmp_path)
    write_tree(tmp_path, FILES)
    assert len(diff()["added"]) == 4


@pytest.mark.parametrize("path", [MOE_RECIPE, SMALL_CONFIG])
def test_what_was_unreadable_is_said(specgen, root, diff, path):
    commit_all(write_tree(root, {path: "spec: ["}))
    write_tree(root, FILES)
    found = diff()
    assert ([each["path"] for each in found["unchecked"]], found["added"]) == ([path], [])
    assert "1 file could not be compared" in specgen(root, "diff", "HEAD").stdout


def test_a_deleted_config_is_a_change(root, diff):
    (root / SMALL_CONFIG).unlink()
    missing = ("file", "model_config", SMALL_CONFIG, f"{SMALL_CONFIG} (missing)")
    assert changes(diff()) == {SMALL: [missing]}


def test_failures(specgen, root):
    assert specgen(root, "diff", "absent").status == 2
    assert specgen(root, "diff", "HEAD", "--scope", "absent").status == 1
    write_tree(root, {MOE_RECIPE: "spec: ["})
    assert specgen(root, "diff", "HEAD")[:2] == (2, "")
    shutil.rmtree(root / ".git")
    assert "not a git repository" in specgen(write_tree(root, FILES), "diff", "HEAD").stderr


def test_hostile_values_stay_inert(specgen, tmp_path, diff):
    nasty = "<img src=x>|\x1b[2J\n```\n@team"
    commit_all(sized(tmp_path, {"a": {"scope": nasty}, "b": {"n_repeat": 1, "tag": "t"}}))
    recipe = "spec: {script: '```'}\nproducts: [{test_case: b, tag: t}]"
    write_tree(tmp_path, {"test_cases/recipes/r.yaml": recipe})
    assert ids(diff(), "changed") == ["b.t"]
    assert "\x1b" not in specgen(tmp_path, "diff", "HEAD").stdout
    markdown = specgen(tmp_path, "diff", "HEAD", "--format", "markdown").stdout
    assert r"| &lt;img src=x&gt;\|\\x1b\[2J<br>\`\`\`<br>@&#8203;team | 0.50 | 0.00 |" in markdown
    assert [line for line in markdown.split("\n") if line.startswith("`")] == ["````diff", "````"]


def test_markdown_fits_a_comment_and_keeps_its_summary(specgen, tmp_path):
    commit_all(sized(tmp_path, {"x" * 100: {"n": list(range(1000))}}))
    sized(tmp_path, {"other": {}})
    markdown = specgen(tmp_path, "diff", "HEAD", "--format", "markdown").stdout
    assert markdown.startswith("**1,000 jobs stop running; 1 added, 1,000 removed")
    assert len(markdown) < 65_536
    assert "more items." in markdown and "### Starts running (1)" in markdown


def test_between_megatron_snapshots(specgen, snapshot, tmp_path, diff):
    def lay_out(name):
        shutil.rmtree(tmp_path / "tests", ignore_errors=True)
        ignore = shutil.ignore_patterns("*.json", "*.jsonl")
        shutil.copytree(snapshot(name) / "tests", tmp_path / "tests", ignore=ignore)
        return set(specgen(tmp_path, "expand", "--format", "ids").stdout.split())

    old = lay_out("seed")
    commit_all(tmp_path)
    new = lay_out("main")
    found = diff()
    moved = [job for job in found["changed"] if job["id"] != job["old_id"]]
    assert {*ids(found, "added"), *(job["id"] for job in moved)} == new - old
    assert {*ids(found, "removed"), *(job["old_id"] for job in moved)} == old - new
    commit_all(tmp_path)
    case = "gpt3_mcore_te_tp2_pp1_gdn"
    config = f"tests/functional_tests/test_cases/gpt/{case}/model_config.yaml"
    edit(tmp_path, config, "MODEL_ARGS:", "MODEL_ARGS:\n  --novel: 7")
    users = {job for job in new if f".{case}." in job}
    assert users
    assert changes(diff()) == {job: [("arguments", "--novel", None, "7")] for job in users}


def test_deleting_the_last_recipe_stops_every_job(diff, root):
    for recipe in GPT_RECIPE, MOE_RECIPE:
        (root / recipe).unlink()
    assert set(ids(diff(), "stopped")) == {SMALL, LARGE, ROUTED}
    commit_all(root)
    git(root, "checkout", "HEAD~1", "--", MOE_RECIPE)
    assert "no recipe" in diff()["unchecked"][0]["reason"]
