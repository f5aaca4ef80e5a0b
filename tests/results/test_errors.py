import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.results.errors.cause import first_error, job_logs
from tests.support import shared, write_tree

STEP = " iteration        3/      10 | lm loss: 2.1E+00 |\n"
LOST = "RuntimeError: Connection closed by peer [10.0.0.1]:5336"
WATCHDOG = (
    "[rank2]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:616] [Rank 2] Watchdog caught collective "
    "operation timeout: WorkNCCL(SeqNum=8, OpType=ALLREDUCE) ran for 600020 milliseconds\n"
)
NOISE = "stopping a worker\n" * 5000


def traceback(error, prefix="", top="<module>"):
    lines = [
        "Traceback (most recent call last):",
        f'  File "/src/train.py", line 9, in {top}',
        "    step()",
        '  File "/venv/lib/python3.12/site-packages/torch/nn/module.py", line 70, in forward',
        "    return call()",
        *error.split("\n"),
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def summary(rank, code):
    failed = (
        f"E0101 10:00:01.0 7 api.py:1] failed (exitcode: {code}) local_rank: {rank % 8} (pid: 9)\n"
    )
    root = f"Root Cause (first observed failure):\n[0]:\n  rank      : {rank} (local_rank: 1)\n"
    name = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "
    return f"{failed}{traceback(name)}=====\n{root}  exitcode  : {code} (pid: 9)\n=====\n"


def cause_of(folder, text):
    (folder / "job.log").write_bytes(text.encode())
    return first_error([folder / "job.log"])


def ray(error):
    task = "ray.exceptions.RayTaskError(Error): \x1b[36mray::Worker.update()\x1b[39m (pid=7)"
    return traceback(f'{task}\n  File "/src/worker.py", line 4, in update\n    run()\n{error}')


HARMLESS = traceback("ModuleNotFoundError: No module named 'apex'")
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
LOGS = {
    "after a harmless one": (HARMLESS + traceback("KeyError: 'a'"), "crash", "KeyError: 'a'"),
    "before noise": (traceback("ValueError: bad") + NOISE, "crash", "ValueError: bad"),
    "before buffered steps": (traceback("ValueError: bad") + STEP * 9, "crash", "ValueError: bad"),
    "before a failed destructor": (
        traceback("ValueError: bad") + "Exception ignored in: <f>\n" + traceback("OSError: x"),
        "crash",
        "ValueError: bad",
    ),
    "after the other ranks' errors": (
        traceback(LOST, "[rank0]: ") + traceback("KeyError: 'a'", "[rank1]: ") + summary(0, 1),
        "crash",
        "KeyError: 'a'",
    ),
    "after a compiler's warning": (
        traceback("TypeError: x", "[rank0]:W0101 10:00:00.1 7 dynamo.py:1] ")
        + traceback("KeyError: 'a'", "[rank0]: "),
        "crash",
        "KeyError: 'a'",
    ),
    "with times and CRLF": (
        traceback("KeyError: 'a'", "2026-01-01T10:00:00.1234567Z ").replace("\n", "\r\n"),
        "crash",
        "KeyError: 'a'",
    ),
    "from a web page": (traceback("KeyError: 'a'").replace(" ", "\xa0"), "crash", "KeyError: 'a'"),
    "behind an unknown prefix": (
        traceback("pkg.Refused: no", "<12:00> "),
        "crash",
        "pkg.Refused: no",
    ),
    "hidden by its cleanup": (
        traceback("torch.OutOfMemoryError: CUDA out of memory") + CHAIN + traceback("KeyError: 1"),
        "out-of-memory",
        "torch.OutOfMemoryError: CUDA out of memory",
    ),
    "in a Ray task": (
        traceback("TimeoutError: slow", "(Reward pid=3) ", "score") + ray("ValueError: bad"),
        "crash",
        "ValueError: bad",
    ),
    "in an engine": (
        traceback("ValueError: bad", "(Core pid=3) ERROR 01-01 10:00:00 [core.py:7] ", "run")
        + ray("RuntimeError: Engine core initialization failed. See root cause above."),
        "crash",
        "ValueError: bad",
    ),
    "in NCCL's last line": (
        traceback(
            "torch.DistBackendError: NCCL error\nLast error:\nCuda failure 2 'out of memory'"
        ),
        "out-of-memory",
        "torch.DistBackendError: NCCL error Last error: Cuda failure 2 'out of memory'",
    ),
    "a hang": (HARMLESS + STEP + WATCHDOG + summary(2, -6), "timeout", "Watchdog caught"),
    "a kill": (traceback(LOST, "[rank0]: ") + summary(9, -9), "crash", "rank 9 died of SIGKILL"),
    "a silent exit": (traceback(LOST, "[rank0]: ") + summary(1, 3), "crash", "rank 1 exited with"),
    "a worker that Ray lost": (
        traceback("ray.exceptions.ActorDiedError: died\nThe actor is dead, perhaps out of memory"),
        "crash",
        "ray.exceptions.ActorDiedError",
    ),
    "a bad GPU": (
        "terminate called\n  what():  CUDA error: uncorrectable ECC error encountered\n",
        "infrastructure",
        "CUDA error: uncorrectable ECC",
    ),
    "a time limit": (
        STEP
        + "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00 DUE TO TIME LIMIT ***\n"
        + traceback("OSError: gone", "[rank0]: "),
        "timeout",
        "*** JOB 7",
    ),
    "a node's memory": (
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n" + summary(1, -9),
        "out-of-memory",
        "Detected 1 oom_kill event",
    ),
    "in a data loader": (
        traceback("KeyError: Caught KeyError in DataLoader worker process 0.", "[rank0]: ")
        + traceback("KeyError: 'a'", "[rank0]: ").replace("Traceback", "Original Traceback"),
        "crash",
        "KeyError: 'a'",
    ),
    "a download": (
        traceback("requests.exceptions.ConnectionError: Connection reset by peer"),
        "infrastructure",
        "requests.exceptions",
    ),
    "only the aftermath": (traceback(LOST), "crash", "another process may have died"),
    "a check in C++": ("[10:00 C 7 7] task.cc:9:  Check failed: ok\n", "crash", "Check failed: ok"),
    "a wrong flag": ("train.py: error: unrecognized arguments: --x\n", "crash", "train.py: error"),
    "a missing program": ("job.sh: line 3: uv: command not found\n", "crash", "job.sh: line 3: uv"),
}


@pytest.mark.parametrize(("log", "kind", "text"), LOGS.values(), ids=LOGS)
def test_the_first_real_error_is_found(tmp_path, log, kind, text):
    cause = cause_of(tmp_path, log)
    assert (cause.kind, cause.text[: len(text)]) == (kind, text)


@pytest.mark.parametrize(
    "log",
    ["", STEP, HARMLESS + STEP, traceback("OSError: x") + STEP * 400, "error: x\n" + NOISE],
    ids=range(5),
)
def test_an_error_that_the_job_survived_is_no_cause(tmp_path, log):
    assert cause_of(tmp_path, log) is None


def test_mixed_lines_keep_their_rank_and_place(tmp_path):
    ranks = (traceback(LOST, "[rank0]: "), traceback("KeyError: 'a'", "[rank1]: "))
    mixed = "".join(map("".join, zip(*(each.splitlines(True) for each in ranks), strict=True)))
    cause = cause_of(tmp_path, NOISE * 15 + mixed + NOISE * 15)
    assert str(cause) == "KeyError: 'a' (rank 1, /src/train.py:9)"
    assert cause.log.endswith(f"job.log:{5000 * 15 + 12}")


def test_a_silent_rank_of_the_last_attempt_is_named(tmp_path):
    logs = {
        "logs/1/a/attempt_0/0/stderr.log": traceback("KeyError: 'old'", "[rank0]: "),
        "logs/2/b/attempt_0/0/stderr.log": traceback("KeyError: 'old'", "[rank0]: "),
        "logs/2/b/attempt_1/0/stderr.log": HARMLESS + traceback(LOST, "[rank0]: "),
        "logs/2/b/attempt_1/1/stderr.log": "",
        "job.attempt-1.log": traceback("KeyError: 'old'", "[rank0]: "),
    }
    cause = first_error(job_logs(write_tree(tmp_path, logs)))
    assert cause.text == "rank 1 died without an error message"


def test_errors_that_differ_in_numbers_and_addresses_are_one_cause(tmp_path):
    def key(text):
        return cause_of(tmp_path, traceback(f"ValueError: {text}")).key

    assert key("3.5 GiB at 0x7f3a on 10.0.0.1:80") == key("512 MiB at 0x55 on 10.0.3.17:9")
    assert key("no `a`") != key("no `b`")


@pytest.mark.parametrize("logs", ["attempt_0", "."])
def test_real_torchrun_logs(logs):
    cause = first_error(job_logs(shared("crash-logs/key_a") / logs))
    assert str(cause) == "KeyError: 'expert_bias' (rank 3, /opt/trainer/trainer.py:14)"


@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_any_mix_of_lines_gives_one_short_line_or_nothing(tmp_path_factory, chance):
    lines = "".join(log[:3000] for log, _, _ in LOGS.values()).splitlines(True)
    text = "".join(line[chance.choice([0, 0, 3]) :] for line in chance.sample(lines, 60))
    cause = cause_of(tmp_path_factory.mktemp("mix"), text)
    assert cause is None or (0 < len(cause.text) < 400 and "\n" not in cause.text)
