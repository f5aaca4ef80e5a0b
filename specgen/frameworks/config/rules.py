"""The rule that every framework with Hydra's overrides shares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from specgen.core.diagnostics import Diagnostic, Finding, Span, Unchecked
from specgen.core.registry import define
from specgen.core.wording import nearest
from specgen.frameworks.config.overrides import CommandLine, Override, Value
from specgen.shell.bash.words import HOLE, chars, place

OVERRIDE = define(
    "hydra-override",
    "error",
    """Hydra refuses an override, so the job stops before any worker starts.

The value must fit Hydra's grammar. `key=value` needs a key that exists, and `+key=value` one that
does not. In verl the `megatron` keys exist only once Megatron is selected, which `actor.strategy`
does not do:

    python3 -m verl.trainer.main_ppo actor_rollout_ref.actor.megatron.tensor_model_parallel_size=2

Add `model_engine=megatron`, correct the key, or use `++key=value`, which accepts both. Every key is
looked up where the project holds the whole config; elsewhere, only the keys that rules read.""",
    subject="Launch scripts",
)


class Keys:
    """The keys of a config, as one override after another changes them."""

    def __init__(self, values: Mapping[str, Value], whose: str, *, complete: bool = True) -> None:
        """Unless `values` are `complete`, only a key that is almost one of them is reported."""
        self._values, self._whose, self._complete = values, whose, complete
        self._present = {key: value.text for key, value in values.items()}

    def apply(self, override: Override) -> None:
        parent = override.key
        while parent := parent.rpartition(".")[0]:
            self._present.setdefault(parent, "{}")
        # After a mapping is merged in, its keys are no longer all listed, so it is never `{}`.
        self._present[override.key] = (
            "null" if override.prefix == "~" else override.value.text + " "
        )

    def check(self, override: Override, hint: str | None = None) -> list[Diagnostic]:
        """Report an override that Hydra refuses. A `hint` says that the key surely is absent."""
        key, old = override.key, self._present.get(override.key)
        if override.prefix == "+":
            return _check_addition(override, old and old.strip())
        if override.prefix == "++" or old is not None:
            return []
        if not override.prefix and self._is_link(parent := key.rpartition(".")[0]):
            message = (
                f"{parent} only refers to another key, so Hydra cannot override a key inside it"
            )
            hint = "set the key that it refers to, or replace the reference with ++"
            return [OVERRIDE.at(override.span, message, hint=hint)]
        if self._inside_value(key) and (override.prefix or not self._is_under_null(key)):
            return []
        message = f"{self._whose} has no key {key}"
        if override.prefix:  # A name without a dot may be that of a config group.
            missing = self._complete and "." in key
            return [OVERRIDE.at(override.span, f"{message} to delete")] if missing else []
        hint = hint or self._hint(key)
        return [OVERRIDE.at(override.span, message, hint=hint)] if hint else []

    def _hint(self, key: str) -> str | None:
        parent, _, leaf = key.rpartition(".")
        split = (name.rpartition(".") for name in self._values)
        leaves = [name for above, _, name in split if above == parent]
        if not self._complete:
            meant = next((name for name in leaves if _misspells(leaf, name)), None)
            return meant and f"did you mean {meant!r}?"
        alike = (name for name in self._present if name.startswith(key[:2]))
        meant = nearest(leaf, leaves, 0.8) if leaves else nearest(key, alike, 0.9)
        return f"did you mean {meant!r}?" if meant else "correct it, or add it with +"

    def _is_link(self, key: str) -> bool:
        """Whether the key still holds the config's own `oc.select`.

        OmegaConf puts an empty mapping in its place before it looks for a key inside.
        """
        own = self._values.get(key) if self._complete else None
        stands = own and own.text == self._present[key] and own.text.startswith("${oc.select:")
        return bool(stands) and not self._inside_value(key)

    def _is_under_null(self, key: str) -> bool:
        """Whether the config itself has null where the mapping that holds `key` should be."""
        return self._complete and self._present.get(key.rpartition(".")[0]) == "null"

    def _inside_value(self, key: str) -> bool:
        """Whether `key` lies inside a list, or a mapping whose keys are not listed."""
        while key := key.rpartition(".")[0]:
            if self._present.get(key, "{}") != "{}":
                return True
        return False


def check_keys(
    overrides: Iterable[Override], values: Mapping[str, Value], whose: str
) -> Iterator[Diagnostic]:
    """Report the overrides that Hydra refuses. `values` are the whole config, named `whose`."""
    keys = Keys(values, whose)
    for override in overrides:
        yield from keys.check(override)
        keys.apply(override)


def check_options(line: CommandLine, launch: Span, *, only_hydra: bool) -> Iterator[Finding]:
    """Report the words that Hydra cannot parse. With `only_hydra`, no other parser reads them."""
    for note in line.malformed:
        yield OVERRIDE.at(note.span or launch, note.message)
    for word in line.foreign:
        name = chars(word).partition("=")[0].replace(HOLE, "...")[:100]
        if not only_hydra:
            reason = f"Hydra has no option {name}, but the entry script may read it itself"
            yield Unchecked(OVERRIDE.id, launch.path, reason)
            continue
        meant = nearest(name, ("--config-name", "--config-path", "--config-dir"), 0.8)
        hint = f"did you mean {meant}?" if meant else f"an override is written {name[2:]}=..."
        yield OVERRIDE.at(place(word), f"Hydra has no option {name}", hint=hint)


def _check_addition(override: Override, old: str | None) -> list[Diagnostic]:
    """Check `+key=value`, where the key holds `old`."""
    # Hydra takes null and ??? for missing, and merges a list or a mapping.
    free = old is None or old.lower() in ("null", "???") or "${" in old
    if free or override.value.text.startswith(("[", "{")) or override.value.unknown:
        return []
    key = override.key
    message = f"{key} exists already, so Hydra refuses to add it with +"
    return [OVERRIDE.at(override.span, message, hint=f"write {key}=... or ++{key}=...")]


def _misspells(written: str, name: str) -> bool:
    """Whether the two are too close to be different keys of any release."""
    if written.replace("_model_", "_") == name.replace("_model_", "_"):
        return True
    return abs(len(written) - len(name)) <= 1 and bool(nearest(written, [name], 0.92))
