"""Trainers' logs and JSON, in the shapes that their logging code writes, with made-up values."""

import json
import math
import subprocess
import sys
import tracemalloc

import pytest

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.results.readers import read_run
from specgen.results.readers.patterns import compile_pattern


@pytest.fixture
def read(tmp_path):
    def call(text, name="train.log", patterns=()):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_run(tmp_path / name, name, list(map(compile_pattern, patterns)))

    return call


def curves(run):
    return {metric: run.series(metric) for metric in run.metrics}


def megatron(steps, total=20, loss=2.5, prefix="", nans=0):
    line = "{} iteration {:8d}/{:8d} | lm loss: {:.6E} | number of nan iterations: {:3d} |\n"
    return "".join(line.format(prefix, step, total, loss, nans) for step in steps)


def verl(steps, more=""):
    return "".join(f"(TaskRunner pid=7) step:{step} - actor/loss:0.5{more}\n" for step in steps)


def swift(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "\x1b[2m\x1b[36m(TaskRunner pid=42, ip=10.0.0.1)\x1b[0m ",
        "2026-01-05T10:00:00.1234567Z ",
        "Training Progress:  50%|#####     | 1/2 [00:31<00:31, 31.2s/it]",
        "Epoch 1/2:   3%\r",
    ],
)
def test_verl_console(read, prefix):
    fields = "critic/lr(1e-4):0.1 - a/b:np.float64(-1e-05) - val-core/x/acc/mean@1:3 - ok:True"
    text = f"{prefix}step:0 - val/score:0.25\n{prefix}step:1 - {fields} - norm:np.float32(nan)\n"
    found = curves(read(text + "The answer's first step:2 - add: the apples\n"))
    assert math.isnan(found.pop("norm")[1])
    assert found == {
        "val/score": {0: 0.25},
        "critic/lr(1e-4)": {1: 0.1},
        "a/b": {1: -1e-05},
        "val-core/x/acc/mean@1": {1: 3},
    }


def test_slime_log(read):
    start = "\x1b[36m(MegatronTrainRayActor pid=9)\x1b[0m [2026-01-05 10:00:00] model.py:918 - "
    lines = [
        "rollout 0: {'rollout/raw_reward': 0.5, 'rollout/name': 'x'}",
        "step 0: {'train/loss': -1e-08, 'train/grad_norm': tensor(2.5, device='cuda:0')}",
        "step 1: {'train/loss': inf, 'train/step': 1}\x1b[32m [repeated 2x across cluster]",
        "critic-step 1: {'train/critic-loss': 3}",
        "perf 0: {'perf/step_time': np.float64(61.5)}",
        "eval 0: {'eval/aime': 0.75}",
        "no filter rollout log 0: {'rollout/raw_reward': 9}",
    ]
    assert curves(read("".join(f"{start}{line}\n" for line in lines))) == {
        "rollout/raw_reward": {0: 0.5},
        "train/loss": {0: -1e-08, 1: math.inf},
        "train/grad_norm": {0: 2.5},
        "train/critic-loss": {1: 3},
        "perf/step_time": {0: 61.5},
        "eval/aime": {0: 0.75},
    }


@pytest.mark.parametrize("step", ["global_step/max_steps", "iteration"])
@pytest.mark.parametrize("console", [False, True])
def test_swift_rows(read, step, console):
    rows = [
        {"loss": 2.5, step: "1/10", "elapsed_time": "3s", "memory(GiB)": 7},
        {"loss": "1.5", step: "5/10", "elapsed_time": "9s", "memory(GiB)": 8},
        {"eval_loss": 2.0, step: "5/10", "memory(GiB)": 8.5},
        {"loss": 0.5, step: "10/10", "memory(GiB)": 9},
        {"eval_loss": 1.0, step: "10/10", "memory(GiB)": 9.5},
    ]
    rows.append({"last_model_checkpoint": "x", "global_step": 10, "log_history": rows[:1]})
    text = "".join(f"Train: 10%|#  |\r{row}\n" for row in rows) if console else swift(*rows)
    run = read(text, "train.log" if console else "logging.jsonl")
    assert (run.notes, run.faults) == ((), ())
    assert curves(run) == {
        "loss": {1: 2.5, 5: 1.5, 10: 0.5},
        "memory(GiB)": {1: 7, 5: 8, 10: 9},
        "eval_loss": {5: 2.0, 10: 1.0},
    }


BRIDGE = {"0": {"lm loss": 11.5}, "10": {"lm loss": 9.5}, "2": {"lm loss": 10}, "alloc": 61}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"train/loss": {"10": 1, "9": 2.5}, "empty": {}}, {"train/loss": {9: 2.5, 10: 1}}),
        (BRIDGE, {"lm loss": {0: 11.5, 2: 10, 10: 9.5}, "alloc": {10: 61}}),
        ({"baseline": BRIDGE}, {"lm loss": {0: 11.5, 2: 10, 10: 9.5}, "alloc": {10: 61}}),
        ({"loss": {"values": {"1": 2.5}}, "iteration": "nightly"}, {"loss": {1: 2.5}}),
        ({"loss": 2.5, "iteration": "1/1"}, {"loss": {1: 2.5}}),
    ],
)
def test_json_by_metric_and_by_step(read, data, expected):
    found = curves(read(json.dumps(data, indent=2), "metrics.json"))
    assert found == expected and all(list(each) == sorted(each) for each in found.values())


def test_json_of_another_shape_is_refused(read):
    with pytest.raises(SpecgenError, match="`a` is not a number at step 1"):
        read('{"a": {"1": [2]}}', "a.json")
    with pytest.raises(SpecgenError, match="holds no curves"):
        read('{"model": {"layers": 2}}', "a.json")


TITAN = "step: 1  loss: 8.5  tps: 1,234.5\nnoise\n\x1b[31mstep: 10  loss: 7.5  tps: 2\n"


@pytest.mark.parametrize(
    ("text", "patterns", "expected"),
    [
        (TITAN, [r"step: (?<step>\d+) +loss: (?<loss>\S+)"], {"loss": {1: 8.5, 10: 7.5}}),
        (TITAN, [r"tps: (?<tps>\S+)", r"^step: (?<step>\d+)"], {"tps": {1: 1234.5, 10: 2}}),
        (TITAN, [r"loss: (?<loss>\S+)"], {"loss": {1: 8.5, 2: 7.5}}),
        (
            "a/b=9\nStep 3/9\n  a/b=1 c d=2\n",
            [r"Step (?<step>\d+)", r"(?<name>\w[\w/ ]*)=(?<value>\S+)"],
            {"a/b": {3: 1}, "c d": {3: 2}},
        ),
    ],
)
def test_regular_expressions(read, text, patterns, expected):
    assert curves(read(text, patterns=patterns)) == expected


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(?<loss>xyz)", "match a metric on no line"),
        (r"(?<step>xyz)|loss: (?<loss>\S+)", "match a step on no line"),
        (r"(?<loss>noise)", "train.log:2:1: the group `loss` matched 'noise'"),
        (r"loss: (?<step>\S+)", "the step '8.5' is not a whole number"),
    ],
)
def test_regular_expressions_that_do_not_fit(read, pattern, message):
    with pytest.raises(SpecgenError, match=message):
        read(TITAN, patterns=[pattern])


TEN, TWENTY = range(1, 11), range(1, 21)
TOTAL = "(TaskRunner pid=7) Total training steps: 20\n"
EPOCHS = "'total_epochs': 2,\nSize of train dataloader: 5, Size of val dataloader: 1\n"
SWIFT = [{"loss": 1, "iteration": f"{step}/22"} for step in (1, 5, 10, 15, 20)]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (megatron(TWENTY), None),
        (megatron(TEN), "stops at step 10, and its log says that it has 20"),
        (megatron(TEN) + "[exiting program at iteration 10] datetime: x\n", None),
        (megatron(TEN) + "[exiting program after 230.5 minutes] datetime: x\n", None),
        (megatron(TEN) + "[exiting program after receiving SIGTERM.]\n", "stops at step 10"),
        (megatron(TEN) + "[exiting program at iteration 10]\n" + megatron([11]), "at step 11"),
        (megatron([1, 10], 19), None),
        (megatron([1, 10], 20), "stops at step 10"),
        (megatron([1], 20) + "[after training is done] datetime: x\n", None),
        (
            megatron(TEN) + megatron(range(11, 21), nans=1),
            "nan iterations on 10 lines, from step 11",
        ),
        (megatron(TEN) + megatron([11], nans=1) + megatron(range(6, 21)), None),
        (megatron(TWENTY) + megatron(range(11, 21)), None),
        (megatron(TWENTY, prefix="[default0]:") + megatron(TWENTY, prefix="[default7]:"), None),
        (
            megatron(TWENTY, loss=9, prefix=" 0: ") + megatron(TWENTY, prefix="15: "),
            "at step 1, 0 prints the loss 9, and 15 prints 2.5",
        ),
        (TOTAL + verl(TWENTY), None),
        (TOTAL + verl(range(1, 20)), "stops at step 19, and its log says that it has 20"),
        (EPOCHS + TOTAL + verl(TEN), None),
        ("'val_only': True,\n" + TOTAL + verl([0]), None),
        (TOTAL + verl(TEN, " - train/num_gen_batches:2"), None),
        (verl([*TEN, 1, 2, 3]), "a restart stops at step 3; the steps up to 10 are from before"),
        (verl([*TEN, 1, 2, 3, *range(2, 11)]), None),
        ("step,loss\n1,2\n2,2\n3,2\n1,2\n", "a restart stops at step 1"),
        ("step,loss\n3,2\n2,2\n1,2\n", None),
        (swift(*SWIFT), None),
        (swift(*SWIFT[:4]), "stops at step 15"),
        (swift(*SWIFT[:4], {"last_model_checkpoint": None, "global_step": 15}), "stops at step 15"),
        (swift(*SWIFT[:4], {"train_runtime": 9, "iteration": "15/22"}), None),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_a_log_says_about_its_run(read, text, fault):
    run = read(text)
    found = run.fault(run.metrics[0])
    assert fault in found.reason if fault else found is None


def test_a_config_overrules_the_length_in_the_log(read):
    run = read(megatron(TEN))
    assert run.fault("lm loss", last_step=10) is None
    assert run.fault("lm loss", last_step=11).kind == "incomplete"


def test_ranks_without_labels_are_not_merged(read):
    line = "iteration {}/2 | elapsed time per iteration (ms): {} | lm loss: {} | loss scale: 1 |\n"
    run = read("".join(line.format(step, rank, rank) for step in (1, 2) for rank in (1, 2)))
    assert run.metrics == ("iteration-time", "loss-scale")
    assert "`lm loss` has several values for each step" in run.notes[0]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: bytes(100) + text.encode(),
        lambda text: b"\xfa\xfb" + text.encode(),
    ],
)
def test_logs_as_they_are_saved(read, saved):
    assert read(saved(megatron(TEN))).series("lm loss") == dict.fromkeys(TEN, 2.5)


RATE = " - lr:1.5e-05"
SWIFT_LINE = "{{'iteration': '{}/2', 'loss': 0.25}}\n"
LOSS = [r"step (?<step>\d) loss (?<loss>[0-9.]*[0-9])"]


@pytest.mark.parametrize(
    ("text", "patterns", "steps", "note"),
    [
        (verl([1, 2], RATE)[:-1], (), [1, 2], None),
        (verl([1, 2], RATE)[:-2], (), [1, 2], "line 2 has no line end"),
        (verl([1, 2], RATE)[:-5], (), [1, 2], "line 2 has no line end"),
        (verl([1, 2], RATE)[:-5] + "\0" * 9, (), [1, 2], "line 2 has no line end"),
        ("step 1 loss 2.5\nstep 2 loss 2srun: error: task 0: Killed\n", LOSS, [1, 2], "a crash"),
        (verl([1, 2], RATE)[:-8], (), [1], "line 2 is cut off"),
        (verl([1, 2], RATE)[: -len(RATE) - 3], (), [1], "line 2 is cut off"),
        (verl([1, 2]) + "exit code 0", (), [1, 2], None),
        (SWIFT_LINE.format(1) + SWIFT_LINE.format(2)[:-3], (), [1], "line 2 is cut off"),
        (SWIFT_LINE.format(1) + SWIFT_LINE.format(2)[:-1], (), [1, 2], None),
        ("step,loss\n1,0.25\n2,0.2", (), [1, 2], "line 3 has no line end"),
        ("step,loss\n1,10.25\n2,9.75", (), [1, 2], None),
        ("step,tokens\n1,1024\n2,204", (), [1, 2], "line 3 has no line end"),
        ("step,name,value\n1,a,0.25\n1,b,1\n2,a,0.2", (), [1, 2], "line 4 has no line end"),
        ("step,loss,host\n1,0.25,a\n2,0.25,a", (), [1, 2], None),
        ("step 1 loss 12.5\nstep 2 loss 12.", LOSS, [1, 2], "line 2 has no line end"),
        ("step 1 loss 12.5\nstep 2 loss 12.5 lr 1", LOSS, [1, 2], None),
    ],
)
def test_a_last_number_that_may_be_cut_off_is_a_fault(read, text, patterns, steps, note):
    run = read(text, patterns=patterns)
    assert list(run.series(run.metrics[0])) == steps
    assert note in run.faults[-1].reason if note else not run.faults


@pytest.mark.parametrize("limit", [2**22, 1000])
def test_a_very_long_line_of_slime_is_read_or_called_cut_off(read, monkeypatch, limit):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", limit)
    wide = {f"train/layer_{number}": 0.5 for number in range(12000)} | {"train/loss": 3.0}
    run = read(f"step 0: {wide}\nstep 1: {{'train/loss': 2.0}}\n")
    if limit > len(str(wide)):
        assert (run.series("train/loss"), run.faults) == ({0: 3, 1: 2}, ())
    else:
        assert "line 1 is cut off" in run.fault("train/loss").reason


def test_a_very_long_answer_in_a_log_of_slime_is_no_fault(read, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 1000)
    answer = "Finish rollout: ['" + "so x: {'a': 1} " * 20000 + "']"
    run = read(f"step 0: {{'train/loss': 3.0}}\n{answer}\nstep 1: {{'train/loss': 2.0}}\n")
    assert (curves(run), run.faults) == ({"train/loss": {0: 3, 1: 2}}, ())


def test_a_log_from_a_pipe():
    command = [sys.executable, "-m", "specgen", "golden", "extract", "/dev/stdin"]
    done = subprocess.run(command, input=verl([1]), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["actor/loss"]["values"] == {"1": 0.5}


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.log", "", "iteration {}/9 | lm loss: 2 | note: {} |\n"),
        ("a.csv", "step,lm loss,note\n", "{},2,{}\n"),
        ("a.jsonl", "", '{{"step": {}, "lm loss": 2, "note": "{}"}}\n'),
    ],
)
def test_a_file_is_never_held_whole(tmp_path, name, header, line):
    """One emoji makes Python store a whole text with four bytes a character."""
    lines = (line.format(step, "x" * 9999 + "\U0001f680") for step in range(1000))
    (tmp_path / name).write_text(header + "".join(lines))
    tracemalloc.start()
    try:
        assert len(read_run(tmp_path / name, name).series("lm loss")) == 1000
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / name).stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["RUN_METRICS", "RUN_VALUES", "CURVE_VALUES"])
def test_limits_on_values(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(SpecgenError, match="more than the limit of 2 "):
        read("step,a,b,c\n1,1,1,1\n2,1,1,1\n3,1,1,1\n", "a.csv")


def printed(losses, start=1, total=4):
    return "".join(megatron([step], total, loss) for step, loss in enumerate(losses, start))


@pytest.mark.parametrize(
    ("log", "resumed", "strict", "megatron_policy"),
    [
        (printed([9, 8, 7, 6]), None, None, None),
        (printed([9, 8.5, 7, 6]), None, None, None),
        (printed([9, 8.4, 7, 6]), None, "shift", "shift"),
        (printed([9, 8, 7.5, 6]), None, "shift", "shift"),
        (printed([9, 8, 7, 6], total=8), None, "incomplete", None),
        (printed([9, 8, 7, 6]) + printed([9]), None, "incomplete", None),
        (printed([9, 8, 7, 6]) + megatron([5], 5, nans=1), None, "nan", None),
        (printed([9, 8.5, 7, 6]), printed([7, 6.5], start=3), None, None),
        (printed([9, 8.5, 7, 6]), printed([7, 6], start=3, total=8), "incomplete", None),
    ],
    ids=range(9),
)
def test_verdicts_on_megatron_logs(specgen, tmp_path, log, resumed, strict, megatron_policy):
    golden = {"lm loss": {"values": {"1": 9, "2": 8, "3": 7, "4": 6}}}
    files = {"g.json": json.dumps(golden), "a.log": log, "b.log": resumed or ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = ["golden", "compare", "g.json", "a.log", "--format=json"]
    command += ["--resumed=b.log"] if resumed else []
    for policy, kind in (("strict", strict), ("megatron", megatron_policy)):
        metrics = specgen(tmp_path, *command, "--policy", policy).json["metrics"]
        assert bool(metrics[-1]["kind"]) == bool(kind)
        assert kind == "shift" or metrics[-1]["kind"] == kind
