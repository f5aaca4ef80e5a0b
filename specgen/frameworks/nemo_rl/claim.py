"""Which commands and files are NeMo-RL's."""

from __future__ import annotations

import re

from specgen.frameworks.devices import device_variables
from specgen.shell.bash.words import chars
from specgen.shell.commands.command import Command, Markers

_ENTRY = r"run_(?:vlm_|xtoken_off_policy_)?(?:grpo|sft|dpo|ppo|rm|distillation)\w*\.py"
_EXAMPLE = rf"examples/(?:nemo_gym/)?{_ENTRY}"
_SETTING = (
    r"\+*(?:policy\.(?:megatron_cfg\.|dtensor_cfg\.|generation\.|model_name=)"
    r"|cluster\.(?:num_nodes|gpus_per_node)=)"
)
_SECTION = r"(?:policy|cluster|grpo|ppo|sft|dpo|rm|distillation|loss_fn|checkpointing):"
_ENGINE = r" +(?:megatron|dtensor|vllm)_cfg:"
_RECIPE_SIGNS = (
    (r"""defaults: *["']?[^\s#\[]+\.ya?ml\b""", _SECTION),
    # Hydra's configs have a list of defaults too.
    (r"""defaults:[\s\["'-]*[^\s#:]+\.ya?ml\b""", f"grpo:|sft:|dpo:|{_ENGINE}"),
    (r"""defaults:[\s\["'-]*[^\s#:]+\.ya?ml\b""", "policy:", "checkpointing:"),
    ("cluster:", "policy:", _ENGINE),
)
"""A recipe has a line that starts with each pattern of one row."""
_RECIPE = "|".join("".join(rf"(?=(?:.*\n)*?(?:{line}))" for line in row) for row in _RECIPE_SIGNS)


def is_example(entry: str) -> bool:
    """Whether the entry is one of NeMo-RL's own, which hand all but --config to Hydra."""
    return bool(re.fullmatch(f"(?s)(?:.*/)?{_EXAMPLE}", entry))


def claim(command: Command) -> Command | None:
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


MARKERS = Markers(_EXAMPLE, _SETTING, _RECIPE)
