"""A small valid project, and edits of it."""

import shlex

from tests.support import write_tree

RECIPE = "test_cases/recipes/gpt.yaml"
CONFIG = "test_cases/gpt/small/model_config.yaml"
GOLDEN = "golden_values/gpt/small/dev_dgx_h100.json"
FILES = {
    "specgen.yaml": """\
scopes: {known: [mr, nightly], disabled: ["*-broken"], aliases: {L2: nightly}}
platforms: [dgx_h100, dgx_gb200]
environments: [dev, lts]
cadences: [pr, nightly, mergegroup]
""",
    RECIPE: """\
spec:
  model: gpt
  nodes: 2
  gpus: 8
  platforms: dgx_h100
  script: |
    torchrun pretrain_gpt.py {model_args}
products:
  - test_case: [small]
    products:
      - environment: [dev]
        scope: [mr, nightly]
""",
    CONFIG: """\
TEST_TYPE: regular
METRICS: [lm loss]
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
MODEL_ARGS:
  --tensor-model-parallel-size: 2
  --pipeline-model-parallel-size: 2
  --expert-model-parallel-size: 4
  --sequence-parallel: true
  --num-experts: 24
  --disable-bias-linear: true
  --num-layers: 8
  --hidden-size: 512
  --num-attention-heads: 8
  --seq-length: 128
  --max-position-embeddings: 128
  --micro-batch-size: 1
  --global-batch-size: 32
  --train-iters: 3
""",
    GOLDEN: """\
{"lm loss": {"start_step": 1, "end_step": 3, "step_interval": 1,
             "values": {"1": 10.5, "2": 10.25, "3": 10.0}}}
""",
}


def project(root, *edits, files=FILES):
    """Each edit is (path, old, new), (path, whole text), or (path, None) to leave it out."""
    files = dict(files)
    for path, *change in edits:
        if len(change) == 2:
            assert change[0] in files[path]
            files[path] = files[path].replace(*change)
        else:
            files[path] = change[0]
    return write_tree(root, {path: text for path, text in files.items() if text is not None})


def found(result):
    """The severity and rule of each finding of `validate --format json`."""
    return [(each["severity"], each["rule"]) for each in result.json["diagnostics"]]


def config_from_words(*lines):
    """A model config and `validate` options from words such as `GPUS=16 NAME=1 --flag 2`."""
    env, args, flag = {}, {}, None
    for word in (word for line in lines for word in [*shlex.split(line), None]):
        if word is None:
            flag = None
        elif word.startswith("without:"):
            del args[word.removeprefix("without:")]
        elif word.startswith("--"):
            flag = word
            args[flag] = []
        elif flag:
            args[flag].append(word)
        else:
            env.update([word.split("=", 1)])
    options = ["--megatron", env.pop("MEGATRON", "0.20"), "--gpus-per-node", env.pop("GPUS", "8")]
    text = "ENV_VARS:\n" + "".join(f"  {name}: '{value}'\n" for name, value in env.items())
    text += "MODEL_ARGS:\n"
    for flag, words in args.items():
        value = f"'[{' '.join(words)}]'" if len(words) > 1 else f"'{words[0]}'" if words else "true"
        text += f"  {flag}: {value}\n"
    return text, options
