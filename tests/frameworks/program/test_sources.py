"""Where the source of a trainer is found, and what is read in that of verl and ms-swift."""

import pytest

from specgen.frameworks.framework import Caller, Context
from specgen.project.project import open_project
from tests.shell.helpers import ROLLOUT, diagnostics, rules, verl
from tests.support import write_tree

SITE = "lib/python3.12/site-packages"
TRAINER = "import argparse\nargparse.ArgumentParser().parse_args()"
HYDRA_MAIN = '@hydra.main(config_path="config", config_name="%s")\ndef main(config): ...'


def package(folder):
    return {f"{folder}/fitlib/__init__.py": "", f"{folder}/fitlib/train.py": TRAINER}


@pytest.mark.parametrize(
    ("folder", "files", "options"),
    [
        ("src", {}, []),
        ("third/fit", {".gitmodules": "[submodule]\n\tpath = third/fit"}, []),
        ("wheel", {}, ["--source", "wheel"]),
        ("wheel", {"specgen.yaml": "sources: [wheel]"}, []),
        (f".venv/{SITE}", {}, []),
        (f"active/{SITE}", {}, []),
    ],
)
def test_the_source_is_found_and_named(tmp_path, specgen, monkeypatch, folder, files, options):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "active"))
    write_tree(tmp_path, package(folder) | files | {"run.sh": "python -m fitlib.train --lr 1"})
    result = specgen(tmp_path, "validate", "run.sh", *options)
    assert result.status == 1 and f"source read from {folder}/fitlib/" in result.stdout


def test_an_environment_with_another_release_than_the_pin_is_not_read(tmp_path):
    write_tree(tmp_path, package(f".venv/{SITE}") | {f".venv/{SITE}/fitlib-2.0.dist-info/a": ""})
    for pin, found in (("2.0.0", ["trainer-argument"]), ("1.5", [])):
        write_tree(tmp_path, {"requirements.txt": f"fitlib=={pin}"})
        assert rules(tmp_path, "torchrun -m fitlib.train --lr 1") == found


def test_a_source_that_is_no_folder_stops_the_command(tmp_path, specgen):
    write_tree(tmp_path, {"run.sh": ""})
    result = specgen(tmp_path, "validate", "run.sh", "--source", "gone")
    assert result.status == 2 and "the source gone is not a folder" in result.stderr


def test_a_pin_of_an_older_verl_switches_off_the_rules_that_have_changed(tmp_path):
    script = verl("actor_rollout_ref.rollout.mode=sync")
    for pin, found in (("verl>=0.6", ["rollout-engine"]), ("verl[vllm]==0.6.1", [])):
        write_tree(tmp_path, {"requirements.txt": pin})
        assert rules(tmp_path, script) == found


def test_a_fork_of_verl_is_checked_against_its_own_config(tmp_path):
    config = """
        defaults: [rollout@actor_rollout_ref.rollout: small, _self_]
        trainer: {nnodes: 1, n_gpus_per_node: 4}
        actor_rollout_ref: {actor: {lr: 1}}
    """
    sizes = "{tensor_model_parallel_size: 1, data_parallel_size: %d}"
    files = {
        "verl_x/main.py": HYDRA_MAIN % "own",
        "verl_x/config/own.yaml": config,
        "verl_x/config/rollout/small.yaml": sizes % 1,
        "verl_x/config/rollout/wide.yaml": sizes % 2,
    }
    write_tree(tmp_path, files)
    launch = (
        f"python -m verl_x.main actor_rollout_ref.actor.lr=2 {ROLLOUT}tensor_model_parallel_size=4"
    )
    assert rules(tmp_path, launch) == []
    assert rules(tmp_path, f"{launch} rollout@{ROLLOUT[:-1]}=wide") == ["rollout-world-size"]
    assert rules(tmp_path, f"{launch} --config-name gone") == ["hydra-override"]


def test_a_supervised_run_of_verl_reaches_its_engine(tmp_path):
    files = {
        "verl/trainer/main_ppo.py": "",
        "verl/trainer/sft_trainer.py": HYDRA_MAIN % "sft_trainer_engine",
        "verl/trainer/config/sft_trainer_engine.yaml": "engine: {_target_: verl.own.Own, pad: 0}",
        "verl/own.py": "from dataclasses import dataclass\n@dataclass\nclass Own:\n    pad: int",
        "verl/workers/engine_workers.py": "",
        "verl/workers/engine/fsdp/transformer_impl.py": """
            class FSDPEngine:
                def __init__(self, engine_config, **others):
                    assert engine_config.pad < 2, "too much padding"
        """,
    }
    write_tree(tmp_path, files)
    launch = "torchrun --nproc-per-node 2 -m verl.trainer.sft_trainer engine."
    assert rules(tmp_path, launch + "pad=1") == []
    assert rules(tmp_path, launch + "pads=1") == ["hydra-override"]
    assert "too much padding" in diagnostics(tmp_path, launch + "pad=2")[0].message


@pytest.mark.parametrize("command", ["megatron", "swift"])
def test_ms_swift_gets_its_flags_from_its_source(tmp_path, command):
    task = """
        from dataclasses import dataclass
        from transformers import HfArgumentParser

        @dataclass
        class Arguments:
            lr: float = 0.1

        HfArgumentParser([Arguments]).parse_args_into_dataclasses(return_remaining_strings=True)
    """
    files = {"swift/cli/_megatron/sft.py": task, "swift/cli/sft.py": task}
    write_tree(tmp_path, files | {"sft.yaml": "ENV: {A: 1}\nlr: le-5"})
    assert rules(tmp_path, f"{command} sft --lr 1e-5") == []
    assert rules(tmp_path, f"{command} sft --rate 1e-5 --ignore_args_error true") == []
    assert rules(tmp_path, f"{command} sft --rate 1e-5") == ["trainer-argument"]
    [found] = diagnostics(tmp_path, f"{command} sft sft.yaml")
    assert str(found.span) == "sft.yaml:2:5"


def test_jobs_are_chosen_without_what_only_this_machine_has(tmp_path):
    write_tree(tmp_path, package(f".venv/{SITE}") | {"wheel/other/__init__.py": ""})
    context = Context(open_project(tmp_path), Caller(sources=(tmp_path / "wheel",)))
    for name in ("fitlib", "other"):
        assert context.source(name) and not context.portable().source(name)
