"""Which commands and files are NeMo-RL's."""

from __future__ import annotations

import re
from collections.abc import Callable

from specgen.frameworks.devices import device_variables
from specgen.frameworks.framework import Context, Framework, Launch
from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command, Markers

_ENTRY = r"run_(?:vlm_|xtoken_off_policy_)?(?:grpo|sft|dpo|ppo|rm|distillation)\w*\.py"
_EXAMPLE = rf"examples/(?:nemo_gym/)?{_ENTRY}"
_SETTING = (
    r"\+*(?:policy\.(?:megatron_cfg\.|dtensor_cfg\.|generation\.|model_name=)"
    r"|cluster\.(?:num_nodes|gpus_per_node)=)"
)
_PARENT = re.compile(r"""(?m)^defaults:[\s\["'-]*[^\s#:]+\.ya?ml\b""")
_BACKEND = re.compile(r"(?m)^ +(?:megatron|dtensor)_cfg:")


def is_example(entry: str) -> bool:
    """Whether the entry is one of NeMo-RL's own, which hand all but --config to Hydra."""
    return bool(re.fullmatch(f"(?s)(?:.*/)?{_EXAMPLE}", entry))


def _claim(command: Command) -> Command | None:
    if not command.python or command.config:
        return None
    written = [chars(word) for word in command.line]
    options = {word.partition("=")[0] for word in written if word.startswith("--")}
    if is_example(command.entry):
        own = options <= {"--config"}
    else:
        entry = "--config" in options or re.fullmatch(f"(?s)(?:.*/)?{_ENTRY}", command.entry)
        own = bool(entry) and any(re.match(_SETTING, word) for word in written)
    if not own:
        return None
    folder = tuple(each for each in command.env if each[0] == "PWD")
    return command._replace(env=(*folder, *device_variables(command)))


def _is_recipe(text: str) -> bool:
    return bool(_PARENT.search(text) or ("\ncluster:" in "\n" + text and _BACKEND.search(text)))


def _load() -> Callable[[Command, Context], Launch]:
    from specgen.frameworks.nemo_rl.check import NemoLaunch

    return NemoLaunch


NEMO_RL = Framework("nemo-rl", _claim, _load, Markers(_EXAMPLE, _SETTING))
