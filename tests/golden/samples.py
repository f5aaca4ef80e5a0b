"""Small goldens, runs and projects for the tests of this folder."""

import json

from tests.support import write_tree

GOLDEN = "golden_values/gpt/a/dev_h100.json"
JOB = "gpt.a.dev.mr.h100"


def falling(steps=50, factor=1.0, start=1):
    return {step: round(factor * (11 - step / 10), 5) for step in range(start, steps + 1)}


def flat(value, steps=50):
    return dict.fromkeys(range(1, steps + 1), value)


def curves(series):
    """{metric: {step: value}} in Megatron-LM's golden shape."""
    return {
        name: {
            "start_step": min(values, default=1),
            "end_step": max(values, default=1),
            "step_interval": 1,
            "values": {str(step): value for step, value in values.items()},
        }
        for name, values in series.items()
    }


def loss(values):
    return curves({"lm loss": values})


def save(path, data, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, **options))
    return path


def config(metrics=("lm loss",), steps=50, **keys):
    arguments = {"--train-iters": steps} if steps else {}
    return json.dumps({"TEST_TYPE": "regular", "MODEL_ARGS": arguments, "METRICS": metrics, **keys})


def project(root, model_config=None, cases=("a",), platforms=("h100",), scopes=("mr",), **spec):
    row = {"environment": ["dev"], "scope": scopes, "platforms": platforms}
    recipe = {
        "spec": {"model": "gpt", "gpus": 0, "script": "true", **spec},
        "products": [{"test_case": cases, "products": [row]}],
    }
    files = {"specgen.yaml": "", "test_cases/recipes/gpt.yaml": json.dumps(recipe, indent=1)}
    for case in cases:
        files[f"test_cases/gpt/{case}/model_config.yaml"] = model_config or config()
    return write_tree(root, files)


def checkout(root, model_config=None, platforms=("dgx_h100",), models=("gpt",)):
    """A Megatron-LM checkout with the test case `my_Case`."""
    folder = "./tests/functional_tests/test_cases/{model}/{test_case}"
    script = (
        f"echo TRAINING_PARAMS_PATH={folder}/model_config.yaml "
        f"GOLDEN_VALUES_PATH={folder}/golden_values_{{environment}}_{{platforms}}.json"
    )
    row = {"environment": ["dev"], "scope": ["mr"], "platforms": platforms}
    for model in models:
        spec = {"name": "{test_case}_{environment}_{platforms}", "model": model, "script": script}
        recipe = {"spec": spec, "products": [{"test_case": ["my_Case"], "products": [row]}]}
        save(root / f"tests/test_utils/recipes/{model}.yaml", recipe)
        path = f"tests/functional_tests/test_cases/{model}/my_Case/model_config.yaml"
        write_tree(root, {path: model_config or config()})
    return root / "tests/functional_tests/test_cases/gpt/my_Case"


def leave(root, data, job=JOB, name="metrics.json", folder="results", **status):
    """Put a job's results, and perhaps its status, in a results folder."""
    save(root / folder / job / "output" / name, data)
    if status:
        save(root / folder / job / "status.json", {"version": 1, **status})
