import pytest

from specgen.suite.harness.megatron_lm.generation import LAUNCHER
from specgen.validate.rules.catalogue import all_rules
from tests.projects import CONFIG, FILES, GOLDEN, RECIPE, found, project

ROW, SCRIPT = "scope: [mr, nightly]", "torchrun pretrain_gpt.py"
BUILD = ("test_cases/recipes/_build.yaml", "type: build\nspec: {name: image-dev}")
SKIPPED = (CONFIG, "ENV_VARS:", "ENV_VARS:\n  SKIP_PYTEST: 1")
SWEEP = (RECIPE, ROW, ROW + "\n        lr: [1, 2]\n        args: {--lr: '{lr}'}")
OPEN = ("specgen.yaml", "")

CASES = "tests/functional_tests/test_cases/"
UP_RECIPE, UP_CONFIG = "tests/test_utils/recipes/gpt.yaml", f"{CASES}gpt/small/model_config.yaml"
UP_GOLDEN = f"{CASES}gpt/small/golden_values_dev_dgx_h100.json"
GITLAB_LAUNCHER = "tests/test_utils/python_scripts/launch_jet_workload.py"
NO_TEST_TYPE = (UP_CONFIG, "TEST_TYPE: regular\n", "")
CHECKOUT = {
    UP_RECIPE: FILES[RECIPE].replace(
        f"{SCRIPT} {{model_args}}",
        "bash driver.sh TRAINING_SCRIPT_PATH=pretrain_gpt.py"
        " TRAINING_PARAMS_PATH=./" + CASES + "{model}/{test_case}/model_config.yaml"
        " GOLDEN_VALUES_PATH=/opt/megatron-lm/" + CASES + "{model}/{test_case}/"
        "golden_values_{environment}_{platforms}.json",
    ),
    UP_CONFIG: FILES[CONFIG] + "  --tensorboard-dir: ${TENSORBOARD_PATH}\n",
    UP_GOLDEN: FILES[GOLDEN],
}


def row(*lines):
    return (RECIPE, ROW, "\n        ".join([ROW, *lines]))


def group(select):
    return ("specgen.yaml", f"groups: {{g: {{select: {{{select}}}}}}}")


def renamed(name):
    moved = [(path.replace("small", name), FILES[path]) for path in (CONFIG, GOLDEN)]
    return [(RECIPE, "small", name), (CONFIG, None), (GOLDEN, None), *moved]


# rule, severity, edits that cause it, and a near miss
EXAMPLES = [
    (
        "unreadable-file",
        "error",
        [(RECIPE, "model: gpt", "model: {a}_b")],
        [(RECIPE, "model: gpt", "model: 'gpt'")],
    ),
    ("over-limit", "error", [(RECIPE, SCRIPT, "{gpus:1001}")], [(RECIPE, SCRIPT, "{gpus:1000}")]),
    (
        "invalid-shape",
        "error",
        [(RECIPE, "gpus: 8", "gpus: eight")],
        [(RECIPE, "gpus: 8", "gpus: '8'")],
    ),
    ("invalid-shape", "error", [row("tag:")], [row("tag: a")]),
    (
        "invalid-shape",
        "error",
        [(CONFIG, "regular", "reguler")],
        [(CONFIG, "regular", "frozen-start")],
    ),
    (
        "unknown-key",
        "error",
        [row("platform: [dgx_h100]")],
        [row("platform: [x]"), (RECIPE, SCRIPT, "{platform}")],
    ),
    (
        "unknown-key",
        "error",
        [(RECIPE, "\nproducts:", "\nproduct:")],
        [(RECIPE, "\nproducts:", "\nx-a: 1\nproducts:")],
    ),
    (
        "unknown-key",
        "warning",
        [(CONFIG, "ENV_VARS:", "ENV_VARS:\n  N_REPEATS: 5")],
        [(CONFIG, "ENV_VARS:", "ENV_VARS:\n  N_REPEAT: 5")],
    ),
    (
        "unknown-key",
        "error",
        [("specgen.yaml", "rules: {world-sise: 'off'}")],
        [("specgen.yaml", "rules: {world-size: off}")],
    ),
    ("duplicate-key", "error", [row("scope: [mr]")], [row("tag: [a]")]),
    (
        "duplicate-key",
        "warning",
        [(CONFIG, "  --num-layers", "  --num-layers: 4\n  --num-layers")],
        [],
    ),
    (
        "unknown-placeholder",
        "error",
        [(RECIPE, SCRIPT, "{enviroment}")],
        [(RECIPE, SCRIPT, "{environment}")],
    ),
    (
        "undoubled-brace",
        "error",
        [(RECIPE, SCRIPT, "${HOME:-x}")],
        [(RECIPE, SCRIPT, "${{HOME:-x}}")],
    ),
    ("undoubled-brace", "error", [(RECIPE, SCRIPT, "f() }")], [(RECIPE, SCRIPT, "f() }}")]),
    ("undoubled-brace", "warning", [(RECIPE, SCRIPT, "${model}")], [(RECIPE, SCRIPT, "{model}")]),
    (
        "unknown-scope",
        "error",
        [(RECIPE, "nightly", "nigthly")],
        [(RECIPE, "nightly", "L2, mr-broken")],
    ),
    (
        "unknown-platform",
        "error",
        [row("platforms: [dgx_h100, dg  x_h100]")],
        [row("platforms: [dgx_h100]")],
    ),
    (
        "unknown-environment",
        "error",
        [(RECIPE, "[dev]", "[dev, dev lts]")],
        [(RECIPE, "[dev]", "[dev, lts]"), SKIPPED],
    ),
    ("unknown-cadence", "error", [row("cadence: [PR]")], [row("cadence: [pr]")]),
    (
        "missing-comma",
        "warning",
        [OPEN, (RECIPE, "mr, ", "mr ")],
        [OPEN, (RECIPE, "mr, nightly", "'mr nightly'")],
    ),
    ("duplicate-job", "error", [(RECIPE, "nightly", "nightly, L2")], [(RECIPE, "nightly", "L2")]),
    ("no-jobs", "error", [(RECIPE, ROW, ROW + "\n      - scope: []")], []),
    ("no-jobs", "error", [row("cadence: []")], [row("cadence: [pr]")]),
    ("no-jobs", "error", [group("model: gtp")], [group("model: gpt")]),
    ("no-jobs", "warning", [group("model: [gpt, gone]")], [group("model: ['g*']")]),
    (
        "unused-args",
        "warning",
        [SKIPPED, SWEEP, (RECIPE, "pretrain_gpt.py {model_args}", "own.py")],
        [SKIPPED, SWEEP, (RECIPE, "pretrain_gpt.py {model_args}", "own.py --lr {lr}")],
    ),
    (
        "stale-cover",
        "error",
        [(RECIPE, "spec:", "cover: pairs\nspec:"), row("seed: [1, 2]")],
        [(RECIPE, "spec:", "cover: pairs\nspec:"), row("seed: 1")],
    ),
    (
        "unused-exclude",
        "warning",
        [row("exclude: [{scope: weekly}]")],
        [row("exclude: [{scope: mr}]")],
    ),
    (
        "unknown-build",
        "error",
        [BUILD, row("build: image")],
        [BUILD, row("build: 'image-{environment}'")],
    ),
    ("missing-script", "warning", [(RECIPE, "script:", "notes:")], []),
    ("missing-config", "error", [(CONFIG, None)], []),
    ("missing-golden", "error", [(GOLDEN, None)], [(GOLDEN, None), SKIPPED]),
    ("missing-golden", "warning", [(GOLDEN, None), (RECIPE, "mr, nightly", "mr-broken")], []),
    ("shared-golden", "warning", [SWEEP], [SWEEP, SKIPPED]),
    (
        "missing-key",
        "error",
        [(CONFIG, "TEST_TYPE: regular\nMETRICS: [lm loss]", "TEST_TYPE: frozen-start\nMODE: rl")],
        [],
    ),
    (
        "orphan-test-case",
        "warning",
        [(CONFIG.replace("small", "old"), FILES[CONFIG])],
        [(CONFIG.replace("small", "old"), FILES[CONFIG].replace("regular", "release"))],
    ),
    (
        "orphan-golden",
        "warning",
        [(GOLDEN.replace("dgx_h100", "eos"), FILES[GOLDEN])],
        [
            (GOLDEN.replace("small", "old"), FILES[GOLDEN]),
            (CONFIG.replace("small", "old"), FILES[CONFIG].replace("regular", "release")),
        ],
    ),
    ("name-mismatch", "warning", renamed("tp4_pp2"), renamed("tp2tp4_pp2_etp2_step5")),
    ("name-mismatch", "warning", renamed("resume"), renamed("no_resume")),
    ("bad-golden", "error", [(GOLDEN, "10.0", '"nan"')], []),
    ("bad-golden", "error", [(CONFIG, "iters: 3", "iters: 2")], []),
    ("unchecked-metric", "error", [(CONFIG, "[lm loss]", "[lm loss, lm los]")], []),
    (
        "loose-tolerance",
        "warning",
        [("specgen.yaml", "metrics: {lm loss: {rtol: 5}}")],
        [("specgen.yaml", "metrics: {lm loss: {rtol: 500%}, kl: {rtol: 0.99}}")],
    ),
    (
        "loose-tolerance",
        "warning",
        [(CONFIG, "[lm loss]", "[lm loss]\nMETRIC_TOLERANCES: {lm loss: {rtol: 1}}")],
        [(CONFIG, "[lm loss]", "[lm loss]\nMETRIC_TOLERANCES: {lm loss: {rtol: 1%}}")],
    ),
]
IN_A_CHECKOUT = [
    (
        "gpus-mismatch",
        "warning",
        [(UP_RECIPE, "gpus: 8", "gpus: 1")],
        [
            (UP_RECIPE, "nodes: 2\n  gpus: 8", "nodes: 4\n  gpus: 4"),
            (UP_RECIPE, "bash", "GPUS_PER_NODE={gpus} bash"),
        ],
    ),
    (
        "dropped-test-case",
        "error",
        [
            (UP_RECIPE, "[small]", "[small, b]"),
            (UP_CONFIG.replace("small", "b"), CHECKOUT[UP_CONFIG]),
            (UP_GOLDEN.replace("small", "b"), FILES[GOLDEN]),
        ],
        [],
    ),
    ("dropped-test-case", "error", [(UP_RECIPE, "[dev]", "dev")], []),
    (
        "dropped-test-case",
        "error",
        [(UP_RECIPE, "[small]", "[small]\n    tag: [a]")],
        [(UP_RECIPE, "[small]", "[small]\n    cadence: [pr]")],
    ),
    (
        "dropped-test-case",
        "error",
        [(UP_RECIPE, None), (UP_RECIPE.replace("yaml", "yml"), CHECKOUT[UP_RECIPE])],
        [],
    ),
    (
        "missing-key",
        "error",
        [NO_TEST_TYPE, (GITLAB_LAUNCHER, 'kind = config["TEST_TYPE"]')],
        [NO_TEST_TYPE, (GITLAB_LAUNCHER, 'kind = config.get("TEST_TYPE")')],
    ),
    (
        "missing-variable",
        "error",
        [("driver.sh", 'MANDATORY_VARS=(\n  "TRAINING_SCRIPT_PATH"\n  "DATA_PATH"\n)')],
        [
            ("driver.sh", 'OWN=1\nMANDATORY_VARS=("TRAINING_SCRIPT_PATH" "OWN" "RUN_ID")'),
            (GITLAB_LAUNCHER, 'variables = {"RUN_ID": run}'),
        ],
    ),
    ("missing-variable", "error", [("driver.sh", ': "${RESULTS:?is required}"')], []),
    ("missing-key", "error", [(UP_CONFIG, "--tensorboard-dir", "--data-cache-path")], []),
    (
        "missing-golden",
        "error",
        [(UP_GOLDEN, None), (UP_RECIPE, "mr, nightly", "mr-github-slim")],
        [(UP_GOLDEN, None), (UP_RECIPE, "mr, nightly", "L0-smoke")],
    ),
]


@pytest.mark.parametrize(
    ("files", "rule", "severity", "wrong", "near_miss"),
    [
        pytest.param(files, *case, id=case[0])
        for files, cases in ((FILES, EXAMPLES), (CHECKOUT, IN_A_CHECKOUT))
        for case in cases
    ],
)
def test_a_mistake_is_one_finding_and_its_near_miss_none(
    specgen, tmp_path, files, rule, severity, wrong, near_miss
):
    result = specgen(project(tmp_path / "a", *wrong, files=files), "validate", "--format", "json")
    assert found(result) == [(severity, rule)]
    assert result.status == (severity == "error")
    passing = specgen(
        project(tmp_path / "b", *near_miss, files=files), "validate", "--format", "json"
    )
    assert found(passing) == []


def test_every_suite_rule_has_an_example_here():
    subjects = ("Files", "Recipes", "Test cases", "Golden values")
    rules = {id for id, rule in all_rules().items() if rule.subject in subjects}
    needs_git = {"missing-entry", "stale-golden"}  # See test_hook.py and diff/test_stale.py.
    assert rules - needs_git == {case[0] for case in EXAMPLES + IN_A_CHECKOUT}


@pytest.mark.parametrize("rule", all_rules())
def test_every_rule_explains_itself_with_an_example(specgen, tmp_path, rule):
    text = specgen(tmp_path, "explain", rule).stdout
    assert all_rules()[rule].summary in text
    assert "\n\n    " in text


def test_a_duplicate_key_shows_both_places(specgen, tmp_path):
    [finding] = specgen(project(tmp_path, row("scope: [mr]")), "validate", "--format", "json").json[
        "diagnostics"
    ]
    assert (finding["related"][0]["line"], finding["line"]) == (12, 13)


def test_a_defaulted_node_count_is_said_and_the_needed_one_named(specgen, tmp_path):
    edits = [
        (RECIPE, "  nodes: 2\n", ""),
        (CONFIG, "size: 2", "size: 8"),
        (CONFIG, "size: 4", "size: 1"),
    ]
    text = specgen(project(tmp_path, *edits), "validate").stdout
    assert "8 GPUs cannot hold the model grid TP 8 x PP 8 x CP 1 = 64" in text
    assert "1 node is the default" in text
    assert "8 nodes" in text


def test_variants_of_one_wrong_base_are_one_finding(specgen, tmp_path):
    edits = [
        (RECIPE, ROW, "scope: [mr]\n        nodes: [8]\n        precision: [bf16, fp8, mxfp8]"),
        (CONFIG, "pipeline-model-parallel-size: 2", "pipeline-model-parallel-size: 8"),
        (CONFIG, "size: 4", "size: 32\n  --expert-tensor-parallel-size: 1"),
        (CONFIG, "experts: 24", "experts: 64"),
    ]
    [finding] = specgen(project(tmp_path, *edits), "validate", "--format", "json").json[
        "diagnostics"
    ]
    assert finding["message"] == "64 GPUs cannot hold the expert grid ETP 1 x EP 32 x PP 8 = 256"
    assert [job.rpartition("-")[2] for job in finding["jobs"]] == ["bf16", "fp8", "mxfp8"]


def test_parked_jobs_can_be_listed(specgen, tmp_path):
    root = project(tmp_path, (RECIPE, "nightly", "mr-broken"))
    assert "mr-broken.dgx_h100 (disabled)" in specgen(root, "expand", "--scope", "*-broken").stdout


def test_the_first_drivers_split_words_and_resume_without_a_golden(specgen, tmp_path):
    edits = [
        (UP_RECIPE, "_{platforms}.json", ".json"),
        (
            UP_RECIPE,
            "    products:\n      - environment: [dev]\n        scope",
            "    environment: [dev]\n    scope",
        ),
        (UP_CONFIG, "regular", "ckpt-resume"),
        (
            UP_CONFIG,
            "MODEL_ARGS:",
            "MODEL_ARGS:\n  --save: a\n  --load: a\n  --save-interval: 1\n  --profile-ranks: 0 1",
        ),
        (UP_GOLDEN, None),
    ]
    assert (
        found(
            specgen(
                project(tmp_path / "old", *edits, files=CHECKOUT), "validate", "--format", "json"
            )
        )
        == []
    )
    result = specgen(
        project(tmp_path / "new", *edits[2:], files=CHECKOUT), "validate", "--format", "json"
    )
    assert found(result) == [("error", "bad-value"), ("error", "missing-golden")]


def checkout(specgen, tmp_path, *edits):
    root = project(tmp_path, *edits, files=CHECKOUT)
    return specgen(root, "validate", "--format", "json")


@pytest.mark.parametrize(
    "edit",
    [(ROW, "tag: [a]"), ("environment: [dev]", "tag: [a]"), ("mr, nightly", "mr, null")],
)
def test_a_job_that_upstream_cannot_select(specgen, tmp_path, edit):
    assert ("error", "dropped-test-case") in found(checkout(specgen, tmp_path, (UP_RECIPE, *edit)))


def test_misspelled_inner_products(specgen, tmp_path):
    result = checkout(specgen, tmp_path, (UP_RECIPE, "    products", "    product"))
    assert [(d["rule"], d["line"]) for d in result.json["diagnostics"]] == [("unknown-key", 10)]


@pytest.mark.parametrize("escape", ["", "\\", "\\\\"])
def test_a_layout_escaped_for_the_launchers_eval(specgen, tmp_path, escape):
    layout = f"  --pipeline-model-parallel-layout: Et*4{escape}|t*4L\n  --train-iters"
    assert found(checkout(specgen, tmp_path, (UP_CONFIG, "  --train-iters", layout))) == []


@pytest.mark.parametrize(("name", "errors"), [("big", 0), ("big_gb_200", 0), ("big_h100", 1)])
def test_only_its_name_tells_a_release_cases_hardware(specgen, tmp_path, name, errors):
    text = FILES[CONFIG].replace("regular", "release").replace("CONNECTIONS: 1", "CONNECTIONS: 8")
    result = checkout(specgen, tmp_path, (UP_CONFIG.replace("small", name), text))
    assert found(result) == [("error", "max-connections")] * errors
    assert ("max-connections" in [u["rule"] for u in result.json["unchecked"]]) == (name == "big")


def test_a_config_without_a_job_gets_the_launchers_defaults(specgen, tmp_path):
    text = FILES[CONFIG].replace("regular", "release").replace("CUDA_DEVICE_MAX_", "")
    launcher = (
        LAUNCHER,
        'export CUDA_DEVICE_MAX_CONNECTIONS="${CUDA_DEVICE_MAX_CONNECTIONS:-1}"\n',
    )
    config = (UP_CONFIG.replace("small", "big_h100"), text)
    assert found(checkout(specgen, tmp_path, config, launcher)) == []


@pytest.mark.parametrize(("read", "warned"), [("N_REPEATS", False), ("N_REPEAT", True)])
def test_a_variable_is_no_typo_if_the_checkouts_driver_reads_it(specgen, tmp_path, read, warned):
    driver = ("tests/functional_tests/shell_test_utils/run_ci_test.sh", f"yq .ENV_VARS.{read}\n")
    config = (UP_CONFIG, "ENV_VARS:", "ENV_VARS:\n  N_REPEATS: 5")
    result = checkout(specgen, tmp_path, config, driver)
    assert found(result) == [("warning", "unknown-key")] * warned


def test_a_checkout_from_before_todays_recipes_is_told_what_still_works(specgen, tmp_path):
    path = "tests/functional_tests/jet_recipes/gpt.yaml"
    script = f"bash driver.sh TRAINING_SCRIPT_PATH=pretrain_gpt.py TRAINING_PARAMS_PATH={UP_CONFIG}"
    recipe = f"spec: {{model: gpt, gpus: 3, script: {script}}}\n"
    recipe += "products: [{test_case: [small], scope: [mr]}]\n"
    root = project(tmp_path, files={path: recipe, UP_CONFIG: CHECKOUT[UP_CONFIG]})
    refused = specgen(root, "validate")
    assert refused.status == 2
    assert "`specgen validate FOLDER`" in refused.stderr
    for named in ("tests", path):
        result = specgen(root, "validate", named, "--format", "json")
        assert found(result) == [("error", "world-size"), ("error", "expert-world-size")]


def test_flat_recipes_need_no_environment(specgen, tmp_path):
    flat = (UP_RECIPE, "    products:\n      - environment: [dev]\n        scope", "    scope")
    golden = (UP_RECIPE, "_{environment}_{platforms}.json", "_dev_dgx_h100.json")
    assert found(checkout(specgen, tmp_path, flat, golden)) == []


@pytest.mark.parametrize(
    ("axis", "warned"),
    [("[1, 2 4]", True), ("[fp16 bf16]", True), ("['a b']", False), ("[-a 1]", False)],
)
def test_a_missing_comma_on_an_own_axis(specgen, tmp_path, axis, warned):
    result = specgen(project(tmp_path, row(f"own: {axis}")), "validate", "--format", "json")
    assert found(result) == [("warning", "missing-comma")] * warned


@pytest.mark.parametrize("paths", [[], [CONFIG], [RECIPE]])
def test_a_sweep_that_drops_everything(specgen, tmp_path, paths):
    sweep = row("tp: [2, 3]", "args: {--tensor-model-parallel-size: '{tp}'}", "drop_invalid: true")
    assert specgen(project(tmp_path, sweep), "validate", *paths).status == 0
    root = project(tmp_path, sweep, (CONFIG, "--num-layers: 8", "--num-layers: 7"))
    assert ("error", "no-jobs") in found(specgen(root, "validate", *paths, "--format", "json"))


def test_a_changed_build_recipe_is_checked_against_its_jobs(specgen, tmp_path):
    edits = [BUILD, (RECIPE, "model: gpt", "model: gpt\n  build: image-dev")]
    assert specgen(project(tmp_path, *edits), "validate", BUILD[0]).status == 0
    root = project(tmp_path, *edits, (BUILD[0], "image-dev", "image-new"))
    result = specgen(root, "validate", BUILD[0], "--format", "json")
    assert found(result) == [("error", "unknown-build")]


def test_a_launcher_that_quotes_bars_keeps_the_second_escape(specgen, tmp_path):
    layout = "  --pipeline-model-parallel-layout: Et*4\\\\|t*4L\n  --train-iters"
    launcher = (LAUNCHER, 'case $value in *"|"*) quote;; esac')
    result = checkout(specgen, tmp_path, (UP_CONFIG, "  --train-iters", layout), launcher)
    assert found(result) == [("error", "layout-syntax")]


def test_megatrons_benchmark_driver_passes_no_args_on(specgen, tmp_path):
    sweep = (UP_RECIPE, ROW, ROW + "\n        args: {--lr: 1}")
    settings = ("specgen.yaml", "rules: {dropped-test-case: 'off', missing-golden: 'off'}")
    benchmark = (UP_RECIPE, "TRAINING_PARAMS_PATH", "CONFIG_PATH")
    root = project(tmp_path, sweep, settings, benchmark, (UP_GOLDEN, None), files=CHECKOUT)
    assert found(specgen(root, "validate", "--format=json")) == [("error", "unused-args")]


@pytest.mark.parametrize(
    ("ranks", "errors"), [("1", ["world-size"]), ("4", []), ("{gpus}", []), ("$N", [])]
)
def test_a_script_that_states_its_ranks_is_checked_on_them(specgen, tmp_path, ranks, errors):
    script = "torchrun --nproc-per-node 1 prepare.py\n    "
    script += f"torchrun --nproc-per-node {ranks} \\\n    a.py"
    dense = (CONFIG, "--expert-model-parallel-size: 4", "--expert-model-parallel-size: 1")
    result = specgen(
        project(tmp_path, (RECIPE, SCRIPT, script), dense), "validate", "--format=json"
    )
    assert [rule for severity, rule in found(result) if severity == "error"] == errors
    assert (("warning", "gpus-mismatch") in found(result)) == ranks.isdigit()


def test_flags_in_a_megatron_lm_recipe_are_listed_as_unchecked(specgen, tmp_path):
    inline = (RECIPE, "{model_args}", "--tensor-model-parallel-size 3")
    harness = ("specgen.yaml", "driver: megatron-lm\n")
    root = project(tmp_path, inline, harness, (CONFIG, None), (GOLDEN, None))
    (unchecked,) = specgen(root, "validate", "--format=json").json["unchecked"]
    assert (unchecked["rule"], unchecked["path"]) == ("megatron-rules", RECIPE)


def test_a_plan_says_that_a_scope_is_unknown(specgen, tmp_path):
    assert "unknown scope" not in specgen(project(tmp_path), "plan", "--scope=nightly").stderr
    root = project(tmp_path, (RECIPE, ROW, "scope: [mrr, nightly]"))
    assert "unknown scope 'mrr'" in specgen(root, "plan", "--scope=nightly").stderr


def test_modules_run_together_are_named_as_such(specgen, tmp_path):
    flags = "--recompute-activations: true\n  --recompute-modules: core_attn mlp"
    root = project(tmp_path, (CONFIG, "--train-iters: 3", f"--train-iters: 3\n  {flags}"))
    assert "several are written [core_attn mlp]" in specgen(root, "validate").stdout
