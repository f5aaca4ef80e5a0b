"""specgen's composition of a config, against Hydra's own."""

import random

import pytest
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf

from specgen.core.diagnostics import Span
from specgen.frameworks.config.compose import compose
from specgen.frameworks.config.overrides import parse_command_line
from specgen.frameworks.framework import Context
from specgen.project.project import open_project
from specgen.shell.bash.words import known
from tests.support import write_tree

FILES = {
    "base.yaml": """
        defaults:
          - engine: dp
          - actor@roles.actor: ${engine}_actor
          - model: small
          - model@roles.critic.model: large
          - optional site: none_here
          - tuning: null
          - common
          - _self_
        steps: 1
        roles: {actor: {lr: 2}}
    """,
    "child.yaml": "defaults: [base, override engine: mega, _self_]\nmodel: {width: '???'}",
    "self_first.yaml": "defaults: [_self_, model: large]\nmodel: {width: 1, own: 1}",
    "common.yaml": "seed: 7\nsteps: 0",
    "engine/dp.yaml": "# @package _global_\nengine_name: dp",
    "engine/mega.yaml": "# The other one.\n\n# @package _global_\nengine_name: mega",
    "actor/actor.yaml": "defaults: [/optim@opt: adam]\nlr: 1\nclip: {low: 1}",
    "actor/dp_actor.yaml": "defaults: [actor, _self_]\nshards: 4",
    "actor/mega_actor.yaml": "defaults: [../optim@second: sgd, actor, _self_]\ntp: 2\nclip: null",
    "optim/adam.yaml": "beta: 9",
    "optim/sgd.yaml": "momentum: 8",
    "model/small.yaml": "defaults: [head: linear]\nwidth: 8",
    "model/large.yaml": "defaults: [small, _self_]\nwidth: 64\ndepth: 3",
    "model/head/linear.yaml": "bias: true",
    "model/head/deep.yaml": "# @package other.place\nlayers: 2",
    "site/lab.yaml": "nodes: 2",
    "tuning/fast.yaml": "# @package _global_\ndefaults: [override /model: large]\nsteps: 9",
}
CHOICES = [
    *("engine=mega", "engine=tpu", "model=large", "model/head=deep", "site=lab", "tuning=fast"),
    *("+optim=sgd", "optim=sgd", "+optim@extra=adam", "model@roles.critic.model=small", "~site"),
    *("optim@roles.actor.opt=sgd", "model/head@roles.critic.model.head=deep", "model=tiny"),
]


def flat(node, key=""):
    if not isinstance(node, dict):
        return {
            key: {None: "null", True: "true"}.get(node, node) if node != 1 else str(node).lower()
        }
    inner = (flat(each, f"{key}.{name}" if key else name) for name, each in node.items())
    return {k: str(v) for each in inner for k, v in each.items()} | ({key: "{}"} if key else {})


@pytest.mark.filterwarnings("ignore")
def test_a_config_is_composed_or_refused_as_by_hydra(tmp_path):
    write_tree(tmp_path / "conf", FILES)
    context, draw, verdicts = Context(open_project(tmp_path)), random.Random(1), []
    with initialize_config_dir(str(tmp_path / "conf"), version_base=None):
        for _ in range(24):
            name = draw.choice(["base", "base", "child", "self_first"])
            words = draw.sample(CHOICES, draw.randint(0, 2))
            line = parse_command_line([known(each, Span("run.sh")) for each in words], False)
            ours = compose(context, ["conf"], name, line.overrides, None, lambda: False)
            try:
                theirs = flat(OmegaConf.to_container(hydra_compose(name, words)))
            except HydraException:
                theirs = None
            texts = None if ours.errors else {key: each.text for key, each in ours.values.items()}
            assert texts == theirs, (name, words, ours.unread)
            verdicts.append(theirs is None)
    assert 2 < sum(verdicts) < 18


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("word", ["+model=large", "+model=small", "+tuning=fast", "+site=lab"])
def test_a_group_of_the_defaults_list_cannot_be_added(tmp_path, word):
    write_tree(tmp_path / "conf", FILES)
    folder = str(tmp_path / "conf")
    with initialize_config_dir(folder, version_base=None), pytest.raises(HydraException):
        hydra_compose("base", [word])
    line = parse_command_line([known(word, Span("run.sh"))], False)
    context = Context(open_project(tmp_path))
    [error] = compose(context, ["conf"], "base", line.overrides, None, lambda: False).errors
    assert error.hint == "remove the +"
