import os

import pytest


@pytest.fixture
def nvidia_smi(tmp_path_factory, monkeypatch):
    """Hides the machine's own GPUs. `nvidia_smi(script)` says what the program does."""
    program = tmp_path_factory.mktemp("bin") / "nvidia-smi"
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    install("exit 9")
    return install


@pytest.fixture
def run(specgen, nvidia_smi):
    """`specgen run --out out`, in this process."""
    return lambda root, *options: specgen(root, "run", "--out", "out", *options)
