"""Devices come from, and are handed on in, the variable that the host uses."""

import pytest

from tests.run.projects import CONFIG, log, project

SHOW = "env | grep _VISIBLE_DEVICES= | grep -v NVIDIA | sed s/_VISIBLE_DEVICES// | sort | xargs"
NPU_SMI = """cat <<END
\tNPU ID    Chip ID    Chip Logic ID    Chip Name
\t4         0          0                Ascend 910B3
\t4         1          -                Mcu
\t5         0          1                Ascend 910B3
\t5         1          -                Mcu
END"""
ROCM_SMI = r"printf 'device,Device Name\ncard0,MI300X\ncard1,MI300X\n\n'"


def two_jobs(run, root):
    project(root, {name: {"script": SHOW, "gpus": 1} for name in "ab"})
    assert run(root).status == 0
    return sorted(log(root, name).splitlines()[0] for name in "ab")


@pytest.mark.parametrize(
    ("host", "given"),
    [
        ({"ASCEND_RT": "4,6"}, "ASCEND_RT={0} CUDA={0}"),
        ({"ASCEND_RT": "4,6", "CUDA": ""}, "ASCEND_RT={0} CUDA={0}"),
        ({"HIP": "4,6"}, "CUDA={0} HIP={0}"),
        ({"HIP": "4,6", "CUDA": "4,6"}, "CUDA={0} HIP={0}"),
        ({"ROCR": "4,6"}, "ROCR={0}"),
        # Slurm sets both, also on NVIDIA's GPUs. CUDA's ids count within ROCR's list.
        ({"ROCR": "0,1,2,3,4,5,6", "CUDA": "4,6"}, "CUDA={0} ROCR=0,1,2,3,4,5,6"),
        ({"ASCEND_RT": "", "CUDA": "4,6"}, "ASCEND_RT= CUDA={0}"),
    ],
)
def test_two_jobs_share_the_visible_devices(run, monkeypatch, tmp_path, host, given):
    for name, ids in host.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", ids)
    assert two_jobs(run, tmp_path) == [given.format(4), given.format(6)]


@pytest.mark.parametrize(
    ("program", "script", "given"),
    [("npu-smi", NPU_SMI, "ASCEND_RT={0} CUDA={0}"), ("rocm-smi", ROCM_SMI, "CUDA={0} HIP={0}")],
    ids=["npu", "rocm"],
)
def test_without_a_variable_the_vendor_is_asked(run, nvidia_smi, tmp_path, program, script, given):
    nvidia_smi(script, program)
    assert two_jobs(run, tmp_path) == [given.format(0), given.format(1)]


def test_a_config_does_not_take_other_devices(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "3")
    config = CONFIG + "ENV_VARS: {ASCEND_RT_VISIBLE_DEVICES: '0,1'}"
    files = {"test_cases/m/a/model_config.yaml": config}
    root = project(tmp_path, {"a": {"script": SHOW, "gpus": 1}}, files=files)
    run(root, "--lightweight")
    assert log(root, "a").startswith("ASCEND_RT=3 ")
