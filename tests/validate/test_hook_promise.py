"""If a commit makes the whole `validate` report a new error, the hook reports it.

Random commits are made to a generated suite. The only exception is the golden of an added job.
"""

import os
import random
import shutil

import pytest

from tests.projects import CONFIG, FILES, GOLDEN
from tests.support import commit_all, git, write_tree

CASES = "abcd"
RECIPES = [f"test_cases/recipes/{name}.yaml" for name in ("one", "two", "three")]
FLAGS = (
    "--num-layers 8 --hidden-size 512 --num-attention-heads 8 --seq-length 8 --micro-batch-size 1"
)
LAUNCH = (
    "source ../common/sizes.sh\n"
    f"torchrun --nproc_per_node 4 train.py {FLAGS} --max-position-embeddings 8"
    " --pipeline-model-parallel-size $PP\n"
)
STARTS = [
    "entrypoint: pretrain_gpt.py",
    "entrypoint: ../src/pretrain_vlm.py",
    "script: 'bash launch.sh', model_config: null",
]


def config_path(case):
    return CONFIG.replace("small", case)


def golden_path(case):
    return GOLDEN.replace("small", case)


def recipe(chance):
    rows = [
        f"  - {{test_case: {case}, scope: {chance.choice(['mr', 'mr', 'nightly', 'mr-broken'])}}}\n"
        for case in chance.sample(CASES, 2)
    ]
    spec = f"model: gpt, environment: dev, platforms: dgx_h100, nodes: {chance.choice([1, 2, 2])}"
    spec += chance.choice(["", ", build: image", ", drop_invalid: true"])
    text = f"spec: {{{spec}, gpus: 8, {chance.choice(STARTS)}}}\nproducts:\n{''.join(rows)}"
    return chance.choice([text] * 9 + ["spec: ["])


def config(chance):
    harmless = [("", ""), ("size: 4", "size: 2"), ("regular", "release")]
    others = [
        ("iters: 3", "iters: 2"),
        ("heads: 8", "heads: 7"),
        ("  CUDA", "  SKIP_PYTEST: 1\n  CUDA"),
    ]
    old, new = chance.choice([("", ""), *harmless, *others])
    return FILES[CONFIG].replace(old, new)


def settings(chance):
    rules = chance.choice(["", "", "orphan-golden: error", "orphan-test-case: error"])
    group = chance.choice(CASES)
    return (
        f"scopes: {{disabled: ['*-broken']}}\nscripts: [examples/*.sh]\nrules: {{{rules}}}\n"
        f"groups: {{g: {{select: {{test_case: {group}}}}}}}\n"
    )


def one_of(*texts):
    return lambda chance: chance.choice(texts)


MAKERS = {
    "specgen.yaml": settings,
    **dict.fromkeys(RECIPES, recipe),
    **{config_path(case): config for case in CASES},
    **{golden_path(case): one_of(*[FILES[GOLDEN]] * 3, "{") for case in CASES},
    "test_cases/recipes/_build.yaml": one_of("spec: {name: image}", "spec: {name: other}"),
    "pretrain_gpt.py": one_of("", "pass"),
    "../src/pretrain_vlm.py": one_of("", "pass"),
    "launch.sh": one_of(LAUNCH, LAUNCH.replace("node 4", "node 3")),
    "examples/run.sh": one_of(LAUNCH, LAUNCH.replace("node 4", "node 2")),
    "../common/sizes.sh": one_of("PP=1", "PP=2", "PP=4", "PP=3"),
    "requirements-ci.txt": one_of("megatron-core==0.9.0", "megatron-core==0.19.0"),
}


def change_a_file(root, chance, specgen):
    name = chance.choice([*MAKERS, *RECIPES, "specgen-baseline.json"])
    path, action = root / name, chance.choice(["write"] * 4 + ["delete", "link", "move"])
    alike = [other for other in MAKERS if other != name and MAKERS[other] is MAKERS.get(name)]
    if name not in MAKERS and action == "write":
        specgen(root, "validate", "--update-baseline")
    elif name == "specgen.yaml" or action == "write":
        path.unlink(missing_ok=True)
        write_tree(root, {name: MAKERS[name](chance)})
    elif action == "move" and alike and path.is_file() and not path.is_symlink():
        shutil.move(path, root / chance.choice(alike))
    else:
        path.unlink(missing_ok=True)
        if action == "link" and alike:
            path.symlink_to(os.path.relpath(root / chance.choice(alike), path.parent))


def mistakes(result, severity, folder=""):
    """Each with one enabled job. Lines move and messages merge, so neither is part of it."""
    return {
        (each["rule"], os.path.normpath(os.path.join(folder, each["path"])), job)
        for each in result.json["diagnostics"]
        if each["severity"] == severity
        for job in each["jobs"] or [None]
        if "-broken" not in (job or "")
    }


def job_ids(specgen, root):
    """Only what is sure: the jobs of a suite with a broken recipe cannot be listed."""
    result = specgen(root, "expand", "--format", "ids")
    return set(result.stdout.split()) if result.status == 0 else set()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPECGEN_HOOK_SEEDS", "3"))))
def test_the_hook_reports_every_new_error(specgen, tmp_path, seed):
    chance, root = random.Random(seed), tmp_path / "ci"
    write_tree(root, {name: make(chance) for name, make in MAKERS.items()})
    commit_all(tmp_path)
    before, new_errors = specgen(root, "validate", "--format", "json"), 0
    for step in range(14):
        old_jobs = job_ids(specgen, root)
        for _ in range(chance.choice([1, 1, 2, 3])):
            change_a_file(root, chance, specgen)
        git(tmp_path, "add", "-A")
        edited = git(tmp_path, "diff", "--cached", "--name-only", "--diff-filter=AM").split()
        named = [p for p in edited if p.endswith((".yaml", ".json")) and not os.path.islink(p)]
        hook = specgen(tmp_path, "validate", "--hook", *named, "--format", "json")
        after = specgen(root, "validate", "--format", "json")
        story = (step, git(tmp_path, "status", "--short"), hook.stdout, hook.stderr)
        if after.status == 2:
            assert hook.status == 2 or before.status == 2, story
        elif before.status != 2:
            assert hook.status != 2, story
            errors = mistakes(after, "error", "ci")
            new = errors - mistakes(before, "error", "ci")
            waived = {
                each for each in new if each[0] == "missing-golden" and each[2] not in old_jobs
            }
            assert new - waived <= mistakes(hook, "error"), story
            assert waived <= mistakes(hook, "error") | mistakes(hook, "warning"), story
            assert mistakes(hook, "error") <= errors, story
            new_errors += len(new)
        before = after
        commit_all(tmp_path)
    assert new_errors, "these commits test nothing"
