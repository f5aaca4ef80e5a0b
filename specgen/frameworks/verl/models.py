"""The shapes of the models that a verl launch names."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.frameworks.config.config import Config
from specgen.frameworks.hf_config import Models
from specgen.frameworks.model_shape import Shape
from specgen.frameworks.verl.defaults import MODEL
from specgen.shell.bash.words import Text, after, chars
from specgen.shell.commands.command import Command


class RoleModels:
    def __init__(
        self, models: Models, config: Config, command: Command, words: Sequence[Text]
    ) -> None:
        self._models, self._config, self._command, self._words = models, config, command, words
        self._shapes: dict[str, Shape] = {}

    def shape(self, path_key: str) -> Shape:
        """Return the model at `path_key`, under its `override_config`."""
        if path_key not in self._shapes:
            prefix = path_key.removesuffix("path") + "override_config."
            sizes = self._config.model_sizes(prefix, self._command.span)
            self._shapes[path_key] = self._find(path_key).overridden(sizes)
        return self._shapes[path_key]

    def _find(self, key: str) -> Shape:
        config = self._config
        if key == "critic.model.path" and config.get(key).text == config.get(MODEL + "path").text:
            key = MODEL + "path"
        section = key.removesuffix("path")
        if config.is_set(own := section + "hf_config_path") and config.may_be_on(own):
            key = own
        trained = section in (MODEL, "model.")
        return self._models.find(self._written(key), trained, self._command.script)

    def _written(self, key: str) -> Text | None:
        written = [word for word in self._words if chars(word).lstrip("+").startswith(key + "=")]
        return after(written[-1], chars(written[-1]).index("=") + 1) if written else None
