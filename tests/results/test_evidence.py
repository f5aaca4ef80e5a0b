"""A log or table passes only if it shows a whole run, and a whole run always does."""

import json

import pytest

from specgen.recipes.model_config import script_last_step
from tests.support import write_tree

TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 9\nValueError: boom\n'


def verl(steps, metric="actor/norm"):
    return "".join(f"(R pid=1) step:{step} - {metric}:0.5 - actor/lr:1\n" for step in steps)


def megatron(*fields):
    rows = enumerate(fields, 1)
    return "".join(f" iteration {i}/ {len(fields)} | grad norm: 1 | {each}\n" for i, each in rows)


def table(values, wrap=False):
    cells = ({"actor/norm": value, "actor/lr": 1} for value in values)
    rows = ({"step": i, **({"data": each} if wrap else each)} for i, each in enumerate(cells, 1))
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def check(specgen, tmp_path):
    def call(text, metric="actor/norm", name="run.log", **arguments):
        checks = [{"metric": metric, "take": "max", "below": 5}]
        config = {"METRICS": [], "METRIC_CHECKS": checks, "MODEL_ARGS": arguments}
        (tmp_path / name).write_text(text)
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        return specgen(tmp_path, "golden", "compare", name, "--config", "c.yaml")

    return call


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        (TRACEBACK, 1),
        (TRACEBACK + "wandb: syncing\n" * 50, 1),
        ("srun: error: node1: task 0: Killed\n", 1),
        ("Total training steps: 3\n", 1),
        ("step:0 - val/score:0.1\n", 1),
        ("(R pid=1) step:4 - actor/no", 1),
        (TRACEBACK + verl([4]), 0),
        (TRACEBACK + "Final validation metrics: {}\n", 0),
        ("Final validation metrics: {}\n" + TRACEBACK, 1),
        ("Final validation metrics: {}\n(Server pid=7) " + TRACEBACK, 0),
        ("Exception ignored in atexit callback: <f>\n" + TRACEBACK, 0),
    ],
)
def test_how_a_log_ends(check, ending, status):
    assert check(verl([1, 2, 3]) + ending).status == status


@pytest.mark.parametrize(
    "start",
    [
        "Total training steps: 4",
        "'total_epochs': 2\nSize of train dataloader: 2\nTotal training steps: 90",
        "'train_batch_size': 8\n'total_epochs': 2\ntrain dataset size: 17\nTotal training steps: 9",
        "Total training steps: 9,\nEpoch 1/2:   0%|     | 0/2 [00:00<?, ?it/s]",
        "Total training steps: 900\nTotal rollout steps: 64\ntotal_train_steps 4",
    ],
)
def test_each_trainer_of_verl_states_its_length(check, start):
    assert check(f"{start}\n{verl([1, 2, 3, 4])}").status == 0
    assert check(f"{start}\n{verl([1, 2, 3])}").status == 1


def test_a_run_may_end_with_its_epochs_before_its_length_flag(check):
    flag = {"trainer.total_training_steps": 90}
    epochs = "'total_epochs': 1\nSize of train dataloader: 2\nTotal training steps: 90\n"
    assert check(epochs + verl([1, 2]), **flag).status == 0
    assert check(verl([1, 2]), **flag).status == 1


@pytest.mark.parametrize(
    "flag", ["--max_steps", "--num-rollout", "grpo.max_num_steps", "train.train_iters", "--steps"]
)
def test_the_usual_length_flags(check, flag):
    assert [check(verl([1, 2, 3]), **{flag: n}).status for n in (3, 4)] == [0, 1]


@pytest.mark.parametrize(
    ("samples", "more", "status"),
    [(31, {}, 0), (32, {}, 1), (32, {"--exit-duration-in-mins": 5}, 0)],
)
def test_a_length_in_samples(check, samples, more, status):
    flags = {"--train-samples": samples, "--global-batch-size": 8, **more}
    assert check(verl([1, 2, 3]), **flags).status == status


@pytest.mark.parametrize(
    ("script", "length"),
    [
        ("python t.py --bf16 --max-steps 10 # --max-steps 5", 10),
        ("python -m t +trainer.total_training_steps=7", 7),
        ("python t.py --max-steps 5; python t.py --max-steps 10", None),
        ("python t.py --max-steps $N --warmup-steps 3", None),
    ],
)
def test_the_length_in_a_script(script, length):
    assert script_last_step(script) == length


@pytest.mark.parametrize("values", ["1-----", "---111", "1-1-1-", "111-11", "11111-"])
@pytest.mark.parametrize("wrap", [True, False])
def test_null_is_nan(check, values, wrap):
    text = table([1 if each == "1" else None for each in values], wrap)
    assert check(text, name="run.jsonl").status == 1


def test_null_between_evaluations_is_no_nan(check):
    assert check(table([None, None, 1, None, None, 1]), name="run.jsonl").status == 0


@pytest.mark.parametrize("logged", [[1], [3], [6], [1, 2], [5, 6], [4, 5, 6]])
def test_a_metric_that_starts_late_or_ends_early(check, logged):
    lines = (verl([s], "actor/norm" if s in logged else "actor/other") for s in range(1, 7))
    assert "incomplete" in check("".join(lines)).stdout


@pytest.mark.parametrize("logged", [[7], [5, 7], [0, 3, 6, 7]])
def test_a_validation_that_is_seldom_due_is_whole(check, logged):
    lines = (verl([s]) + f"step:{s} - val/score:1\n" * (s in logged) for s in range(8))
    assert check("".join(lines), "val/score").status == 0


def test_a_loss_that_megatron_leaves_out_is_nan(check):
    loss = "lm loss: 2 |"
    assert "nan at step 1" in check(megatron("", loss, loss), "lm loss").stdout
    assert "nan at step 3" in check(megatron(loss, loss, ""), "lm loss").stdout
    overflow = "number of skipped iterations: 1 |"
    assert "nan" not in check(megatron(overflow, loss, loss), "lm loss").stdout


def test_a_field_is_read_or_named(check):
    text = megatron(*["elapsed time per iteration (ms): 9000/1 | memory: 3GB |"] * 2)
    said = check(text, "iteration-time").stdout
    assert "is 9, and must be below 5" in said
    assert "not one number: `memory` (line 1)" in said


@pytest.mark.parametrize(
    ("present", "log", "status"),
    [
        (None, verl([1, 2, 3]) + TRACEBACK, 1),
        (None, "step:1 - actor/loss:1\nstep:2 - actor/loss:nan\n", 1),
        ("my notes", verl([1, 2, 3]), 2),
        ('{"actor/norm": {"values": {"1": 1, "4": 1}}}', verl([1, 2, 3]), 1),
    ],
)
def test_extract_keeps_what_is_there(specgen, tmp_path, present, log, status):
    write_tree(tmp_path, {"run.log": log, **({"g.json": present} if present else {})})
    assert specgen(tmp_path, "golden", "extract", "run.log", "--out=g.json").status == status
    out = tmp_path / "g.json"
    assert (out.read_text() if out.exists() else None) == present
