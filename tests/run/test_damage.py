"""However a good run is damaged, it neither passes nor becomes a golden."""

import json
import random
import re
import shutil

import pytest

from tests.run.projects import golden, project

STEPS = 12
LOSSES = [round(9 - step / 7, 4) for step in range(1, STEPS + 1)]
FORMS = {
    "metrics.csv": ("step,lm loss,lr\n", "{},{},1\n"),
    "metrics.jsonl": ("", '{{"step": {}, "data": {{"lm loss": {}, "lr": 1}}}}\n'),
    "megatron.log": ("", f" iteration {{}}/ {STEPS} | lm loss: {{}} | lr: 1 |\n"),
    "verl.log": (f"Total training steps: {STEPS}\n", "step:{} - lm loss:{} - lr:1\n"),
    "slime.log": ("", "step {}: {{'rollout/lr': 1, 'lm loss': {}}}\n"),
}
CONFIG = f"""
    FRAMEWORK: other
    METRICS: [lm loss]
    ENV_VARS: {{NON_DETERMINSTIC_RESULTS: 1}}
    MODEL_ARGS: {{--max-steps: {STEPS}}}
"""
GOLDEN = "golden_values/m/a/default_default.json"
CRASH = 'Traceback (most recent call last):\n  File "train.py", line 3\nMemoryError\n'


def text_of(name, values):
    head, row = FORMS[name]
    return head + "".join(row.format(step, value) for step, value in enumerate(values, 1))


def cut(chance, file):
    """Anywhere up to the end of the last loss: what follows it is not judged."""
    text = file.read_text()
    file.write_text(text[: chance.randrange(text.rindex(str(LOSSES[-1])) + len(str(LOSSES[-1])))])


def put_nan(chance, file):
    nan = chance.choice(["null", "NaN"] if file.suffix == ".jsonl" else ["nan", "inf"])
    start = chance.randrange(STEPS)
    end = chance.choice([start + 1, STEPS])
    values = [nan if start <= index < end else loss for index, loss in enumerate(LOSSES)]
    file.write_text(text_of(file.name, values))


def drop_a_loss(chance, file):
    loss = re.escape(str(chance.choice(LOSSES)))
    field = rf"""(?<=,){loss}(?=,)|"lm loss": {loss}, |, 'lm loss': {loss}|lm loss: ?{loss} [-|] """
    file.write_text(re.sub(field, "", file.read_text()))


def second_attempt(chance, file):
    file.write_text(file.read_text() + text_of(file.name, LOSSES[: chance.randrange(1, STEPS)]))


def crash(chance, file):
    log = file if file.suffix == ".log" else file.parents[1] / "job.log"
    log.write_text(log.read_text() + CRASH + chance.choice(["", "finished\n"]))


def remove_a_file(chance, file):
    chance.choice([file, file.parents[1] / "status.json"]).unlink()


def fail_in_a_record(chance, file):
    record = chance.choice([file.parents[1] / "status.json", file.parents[2] / "run.json"])
    data = json.loads(record.read_text())
    data.get("jobs", [data])[0]["status"] = chance.choice(["failed", "timeout", "cancelled"])
    record.write_text(json.dumps(data))


OF_THE_FILE = (cut, put_nan, drop_a_loss, second_attempt)
OF_THE_FOLDER = (crash, remove_a_file, fail_in_a_record)


@pytest.mark.parametrize("name", FORMS)
def test_no_damaged_run_passes_or_becomes_a_golden(specgen, run, tmp_path, name, rounds=4):
    good = golden(*LOSSES)
    files = {"test_cases/m/a/model_config.yaml": CONFIG, GOLDEN: good, name: text_of(name, LOSSES)}
    root = project(tmp_path, {"a": f'cp {name} "$OUTPUT_PATH"'}, files=files)
    assert run(root).status == 0
    file = root / "copy/m.a/output" / name

    def verdicts(damage, chance):
        shutil.rmtree(root / "copy", ignore_errors=True)
        shutil.copytree(root / "out", root / "copy")
        (root / GOLDEN).write_text(good)
        damage(chance, file)
        update = ("golden", "update", "--results=copy", "--yes", "--accept-shift")
        passed = [specgen(root, "golden", "compare", "--results=copy").status == 0]
        if damage not in OF_THE_FOLDER:
            pair = (GOLDEN, file, "--approximate")
            passed.append(specgen(root, "golden", "compare", *pair).status == 0)
            passed.append(specgen(root, "golden", "extract", file, "--out", GOLDEN).status == 0)
        passed.append(specgen(root, *update).status == 0)
        (root / GOLDEN).unlink()
        return {*passed, specgen(root, *update).status == 0, (root / GOLDEN).exists()}

    assert verdicts(lambda chance, file: None, None) == {True}
    for damage in (*OF_THE_FILE, *OF_THE_FOLDER):
        for seed in range(rounds):
            chance = random.Random(f"{name} {damage.__name__} {seed}")
            assert verdicts(damage, chance) == {False}, (damage.__name__, seed, file.read_text())
