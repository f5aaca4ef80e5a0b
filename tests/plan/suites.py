"""Small suites for the tests of `plan`, `ci` and `diff`."""

import json
import os
import subprocess

import yaml

from tests.support import commit_all, write_tree

SETTINGS = """
    scopes: {disabled: ["*-broken"], aliases: {L2: nightly}}
    groups:
      dense: {select: {model: gpt}, paths: ["src/dense/**"]}
      sparse: {select: {model: moe}, paths: ["src/moe/**", "!src/moe/notes.txt"]}
    labels:
      everything: [dense, sparse]
    ignore_paths: ["docs/**", "*.md"]
    runners: {two: 2, eight: 8}
"""
GPT = """
    spec:
      model: gpt
      gpus: 2
      time_limit: 1800
      script: |
        prepare
        train {test_case} {model_args}
    products:
      - {test_case: [small], scope: [mr]}
      - {test_case: [large], scope: [nightly]}
      - {test_case: [shaky], scope: [mr-broken]}
"""
MOE = """
    spec: {model: moe, gpus: 4, time_limit: 900, script: "train {test_case}"}
    products:
      - {test_case: [routed], scope: [mr]}
"""
CONFIG = "ENV_VARS: {SEED: 1}\nMODEL_ARGS: {--lr: 1e-3, --bf16: true}\nMETRICS: [loss, norm]\n"

GPT_RECIPE, MOE_RECIPE = "test_cases/recipes/gpt.yaml", "test_cases/recipes/moe.yaml"
SMALL_CONFIG = "test_cases/gpt/small/model_config.yaml"
SMALL_GOLDEN = "golden_values/gpt/small/default_default.json"
SMALL, LARGE, ROUTED = "gpt.small.mr", "gpt.large.nightly", "moe.routed.mr"
SHAKY = "gpt.shaky.mr-broken"
ENABLED = {SMALL, LARGE, ROUTED}

FILES = {
    "specgen.yaml": SETTINGS,
    GPT_RECIPE: GPT,
    MOE_RECIPE: MOE,
    **{f"test_cases/gpt/{case}/model_config.yaml": CONFIG for case in ("small", "large", "shaky")},
    SMALL_GOLDEN: "{}",
    "src/dense/layer.py": "dense = 1\n",
    "src/moe/router.py": "router = 1\n",
}


def repository(root):
    commit_all(write_tree(root, FILES))
    return root


def edit(root, path, old, new):
    text = (root / path).read_text()
    assert old in text
    (root / path).write_text(text.replace(old, new))


def sized(root, rows, **settings):
    """A suite of one job for each {test case: spec values}."""
    products = [{"test_case": [name], **values} for name, values in rows.items()]
    recipe = {"spec": {"script": "true"}, "products": products}
    files = {"specgen.yaml": yaml.dump(settings), "test_cases/recipes/r.yaml": json.dumps(recipe)}
    return write_tree(root, files)


def plan(specgen, root, *arguments, status=0):
    result = specgen(root, "plan", "--format", "json", *arguments)
    assert result.status == status, result.stderr
    return result.json


def picked(specgen, root, *arguments):
    """Job id to reason."""
    return {job["id"]: job["reason"] for job in plan(specgen, root, *arguments)["jobs"]}


def emit(specgen, root, *arguments):
    result = specgen(root, "ci", *arguments)
    assert result.status == 0, result.stderr
    return result.stdout


def outputs(text):
    return {
        key: json.loads(value) for key, value in (line.split("=", 1) for line in text.splitlines())
    }


def matrix(specgen, root, *arguments):
    return outputs(emit(specgen, root, "github", "--matrix", *arguments))["matrix"]["include"]


def run_step(step, root, **variables):
    """As GitHub runs a step with `shell: bash`, given the values of its expressions."""
    assert "${{" not in step["run"]
    assert set(step.get("env", ())) <= set(variables)
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(
        command, cwd=root, env=os.environ | variables, capture_output=True, text=True
    )
