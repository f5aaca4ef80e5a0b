"""The variables that a wrapper hands to the command that it starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from specgen.shell.bash.interpreter import Invocation
from specgen.shell.bash.words import HOLE, Source, Text, after, chars, hole, is_absent, place

_ENGINES = ("docker", "podman")
_SANDBOXES = ("apptainer", "singularity")
# Options whose value is `NAME=value`, or a bare name that is passed on.
_SETTING = {
    **dict.fromkeys(_ENGINES, ("-e", "--env")),
    **dict.fromkeys(_SANDBOXES, ("--env",)),
    **dict.fromkeys(("mpirun", "mpiexec"), ("-x",)),
}
_CLEARING = {
    **dict.fromkeys(_SANDBOXES, ("-e", "--cleanenv", "-C", "--containall")),
    "env": ("-", "-i", "--ignore-environment"),
}
_UNREAD = ("--env-file", "--export-file", "--runtime-env", "--runtime-env-json")
_MENTIONED = re.compile(r"(?:^|[ ,=]|^-[a-z](?=[A-Z]))([A-Za-z_]\w*)=", re.ASCII)
_FOR_SANDBOX = re.compile(r"(?:APPTAINER|SINGULARITY)ENV_(\w+)")


def handed_on(name: str, options: Sequence[Text], call: Invocation) -> Invocation:
    """Return `call` with the environment that the wrapper `name` gives it.

    A variable that an option names in a way that is not understood is unknown.
    """
    written = [chars(word) for word in options]
    env = dict(call.env)
    if name in (*_ENGINES, "ssh", "pdsh") or {*written} & {*_CLEARING.get(name, ())}:
        env = {}
    elif name == "sudo" and not {"-E", "--preserve-env"} & {*written}:
        env = _made_unknown(env, "sudo may drop it")
    if unread := _unread(name, options):
        env = _made_unknown(env, f"it may be set {unread}")
    if name in _SANDBOXES:
        env |= {m[1]: value for key, value in call.env.items() if (m := _FOR_SANDBOX.match(key))}
    if name not in ("srun", "sbatch"):
        for variable, word in _mentioned(options):
            env[variable] = hole(f"{name.replace(HOLE, 'a wrapper')} may set it", place(word))
    for word in _settings(name, options):
        env |= _setting(word, call.env)
    for word in _values(options, ("-u", "--unset")) if name == "env" else ():
        env.pop(chars(word), None)
    return call._replace(env=env, unseen=unread or call.unseen)


def slurm_export(export: Text | None, call: Invocation) -> Invocation:
    """Return `call` with the environment that Slurm's `--export` gives it."""
    if export is None:
        return call
    items = _items(export)
    keeps = any(chars(item).upper() == "ALL" for item in items)
    env = {name: v for name, v in call.env.items() if keeps or name.startswith("SLURM_")}
    unseen = call.unseen
    if any(HOLE in chars(item).partition("=")[0] and not is_absent(item) for item in items):
        unseen = "by --export, whose value is unknown"
        env = _made_unknown(call.env, f"it may be set {unseen}")
    for item in items:
        for name, value in _setting(item, call.env).items():
            # Slurm's manual lets the environment win over a value that follows ALL.
            clash = keeps and chars(call.env.get(name, value)) != chars(value)
            env[name] = hole("it is both exported and in --export", place(item)) if clash else value
    return call._replace(env=env, unseen=unseen)


def _made_unknown(env: Mapping[str, Text], reason: str) -> dict[str, Text]:
    return {
        name: value if name == "PWD" else hole(f"${name} is unknown, as {reason}", place(value))
        for name, value in env.items()
    }


def _unread(name: str, options: Sequence[Text]) -> str:
    """Return how any variable at all may be set."""
    for word in options:
        if (option := chars(word).partition("=")[0]) in _UNREAD:
            return f"by {option}, which specgen does not read"
        if option == HOLE and not is_absent(word) and name in (*_ENGINES, *_SANDBOXES, "env"):
            return f"by an option of {name} that is unknown"
    return ""


def _mentioned(options: Sequence[Text]) -> Iterator[tuple[str, Text]]:
    yield from ((name, word) for word in options for name in _MENTIONED.findall(chars(word)))
    yield from ((chars(word), word) for word in _values(options, ("-env", "-genv")))


def _settings(name: str, options: Sequence[Text]) -> list[Text]:
    if name in ("env", "sudo"):
        return [word for word in options if "=" in chars(word)]
    values = list(_values(options, _SETTING.get(name, ())))
    return [item for value in values for item in _items(value)] if name in _SANDBOXES else values


def _values(options: Sequence[Text], flags: Sequence[str]) -> Iterator[Text]:
    for index, word in enumerate(options):
        flag, equals, _ = chars(word).partition("=")
        if flag in flags:
            yield from [after(word, len(flag) + 1)] if equals else options[index + 1 : index + 2]


def _items(text: Text) -> list[Text]:
    """The parts between commas, without the quotes that an `#SBATCH` line may have around them."""
    source = Source(text)
    found = re.finditer(r"""[^,'"=]+=(?:'[^']*'|"[^"]*")|[^,'"]+""", source.chars)
    return [
        source.cut(*item.span())
        if item[0][-1] not in "'\""
        else source.cut(item.start(), item.start() + item[0].index("=") + 1)
        + source.cut(item.start() + item[0].index("=") + 2, item.end() - 1)
        for item in found
    ]


def _setting(word: Text, outer: Mapping[str, Text]) -> dict[str, Text]:
    name, equals, _ = chars(word).partition("=")
    if equals and name.isidentifier():
        return {name: after(word, len(name) + 1)}
    return {name: outer[name]} if name in outer else {}
