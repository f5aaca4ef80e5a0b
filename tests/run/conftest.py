import os

import pytest

from specgen.render.settings import DEVICE_VARIABLES


@pytest.fixture
def nvidia_smi(tmp_path_factory, monkeypatch):
    """Hides the machine's own GPUs. `nvidia_smi(script)` says what the program does."""
    folder = tmp_path_factory.mktemp("bin")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name in DEVICE_VARIABLES:
        monkeypatch.delenv(name, raising=False)

    def install(script, name="nvidia-smi"):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    for name in ("nvidia-smi", "npu-smi", "rocm-smi"):
        install("exit 9", name)
    return install


@pytest.fixture
def run(specgen, nvidia_smi):
    """`specgen run --out out`, in this process."""
    return lambda root, *options: specgen(root, "run", "--out", "out", *options)
