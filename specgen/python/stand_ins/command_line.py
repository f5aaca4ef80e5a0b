"""A program's command line, and what a parser makes of its words.

Python's own argparse splits the words, so that they go to the same options as in a real run.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from specgen.core import limits
from specgen.core.wording import is_typo_of, nearest, suggestion
from specgen.python.operators import items
from specgen.python.reader import Stop
from specgen.python.stand_ins.argparse import BadValue, Option, Parser, parsed, preset_value
from specgen.python.state import Run
from specgen.python.values import UNKNOWN, Class, Site, Unknown
from specgen.shell.bash.words import HOLE

ARGV = "specgen.argv"
"""The name of the `Argv` among a run's externals."""
_NO_VALUE = ("store_true", "store_false", "store_const", "append_const", "count", "const")
_EXITS = ("help", "version")
_RANK = "local_rank"
"""Some launchers pass it on the command line themselves."""


class Mistake(NamedTuple):
    message: str
    flag: str = ""
    """The word that it is about, without any `=value`. Empty if a word is missing."""
    value: str = ""
    hint: str | None = None


class Argv:
    """What the parsers of one run did with the command line. A word may have holes."""

    def __init__(self, *, forwards: bool, only_flags: bool = False) -> None:
        """With `forwards`, a caller may add words. With `only_flags`, the program is known to
        refuse what `HfArgumentParser` leaves over, and is followed no further."""
        self.forwards, self.only_flags = forwards, only_flags
        self.mistakes: list[Mistake] = []
        self.sites: list[Site] = []
        """The calls that led to the parser that refused."""
        self.raises = "SystemExit"
        self.flags: dict[str, str] = {}
        """By each attribute that a parser gave, the flag that set it. Empty for a default."""
        self.left: dict[str, Mistake] | None = None
        """The flags that every parser so far has left over. None before the first."""
        self.lenient: list[Site] = []
        """The statements whose parsers hand such flags back to the program."""
        self.libraries: set[str] = set()
        """The folders of the packages whose classes gave a parser its flags."""
        self.unchecked = ""
        """Why the words were not all checked."""
        self.closed = False
        """Whether a parser that refuses other flags took the words."""

    def refuse(self, run: Run, mistakes: list[Mistake], raises: str = "SystemExit") -> None:
        """End the run, unless the parser is in code that may not run."""
        if run.uncertain:
            self.unchecked = "whether its parser is reached depends on something unknown"
            return
        self.mistakes, self.raises = mistakes, raises
        self.sites = [each for each in (*run.callers, run.site) if each]
        raise Stop

    def close(self, run: Run) -> None:
        """Note that a parser which refuses other flags took the words."""
        self.closed = True
        if self.only_flags:
            raise Stop
        self.limit_steps(run)

    def limit_steps(self, run: Run) -> None:
        """Allow only a few more steps, since training comes next."""
        run.shorten(limits.PYTHON_STEPS_AFTER_PARSING)
        run.ends_at_training = True


class ExclusiveGroup(NamedTuple):
    flags: list[str]
    """The first spelling of each option."""
    required: bool


class ProgramParser(Parser):
    """A parser with all that decides whether a whole command line fits it."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.abbreviates = True
        self.file_prefixes = ""
        self.required: dict[str, str] = {}
        """By attribute, the flag."""
        self.unsure: set[str] = set()
        """The attributes of options that may or may not have been added."""
        self.own_actions: set[str] = set()
        """The flags whose action is a class, which may set any attribute or end the program."""
        self.exclusive: list[ExclusiveGroup] = []
        self.free_prefixes: tuple[str, ...] = ()
        """Any word that starts like this may exist."""
        self.tables: dict[str, Any] = {}
        """By flag, the choices that the program can still add to."""
        self.commands: dict[str, ProgramParser] = {}
        self.holders: list[dict[str, Any]] = []
        """Unknown code that gets one of these can add options."""
        self.missing = "some of its options are added by code that specgen does not read"
        """Why it is not `whole`."""
        self.probable: set[str] = set()
        """The flags that it lacks to be whole, as they are in most releases of a library."""
        self._uncertain = run.uncertain

    def add(self, run: Run, /, *spellings: Any, **given: Any) -> Any:
        if not spellings or any(type(each) is not str for each in spellings):
            self.whole = False
            return UNKNOWN
        repeated = not self.options.keys().isdisjoint(spellings)
        positional = spellings[0][:1] != "-"
        nargs = given.get("nargs")
        if positional and (nargs == "..." or (nargs == "*" and given.get("default") is None)):
            given["default"] = []
        self._add(run, None, *spellings, **given | ({"dest": spellings[0]} if positional else {}))
        option = self.options[spellings[0]]
        if type(given.get("choices")) in (list, dict, set):
            self.tables |= dict.fromkeys(spellings, given["choices"])
        action = given.get("action")
        if type(action) is Class or (type(action) is Unknown and action.name):
            self.own_actions.update(spellings)
        if repeated or run.uncertain > self._uncertain or not _is_plain(option):
            self.unsure.add(option.dest)
            self.whole &= not positional and bool(option.dest)
        elif given.get("required", positional and option.nargs not in ("?", "*", "...")) is True:
            self.required[option.dest] = spellings[0]
        return UNKNOWN

    def is_whole(self, run: Run) -> bool:
        return self.whole and not any(id(each) in run.lost for each in self.holders)


def _is_plain(option: Option) -> bool:
    """Whether the number of its words is known. An action of the program's own may take any."""
    known = option.action in ("store", "append", "extend", *_NO_VALUE, *_EXITS)
    return known and (option.nargs is None or type(option.nargs) in (int, str))


class ParsedWords(NamedTuple):
    values: dict[str, Any]
    left: list[str]
    mistakes: list[Mistake]
    """Besides the words that are left."""
    unknown: list[Mistake]
    """One for each flag, or stray word, that is left."""
    unchecked: str


class _Splitter(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


class _Keep(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        words = values if isinstance(values, list) else [] if values is None else [values]
        if flag or words:
            namespace.given.append((flag or self.metavar, words))


def parse_words(run: Run, argv: Argv, parser: ProgramParser, words: Sequence[Any]) -> ParsedWords:
    """Parse the words as `parse_known_args` does. One that is no text stands for any words."""
    whole, mistakes = parser.is_whole(run), list[Mistake]()
    known, written, is_open = _spelt_out(parser, words, whole, mistakes)
    texts = (each.replace("_", "-") for each in words if type(each) is str)
    is_free = any(each.startswith(parser.free_prefixes) for each in texts)
    placed = whole and not is_open
    given, left = _split(parser, known, written, placed, [] if is_open else mistakes)
    complete = not is_open and (whole or not left)
    vars(parser).pop("special_defaults", None)  # The program may have set more since it was kept.
    values = parsed(run, parser, {}, complete=complete)
    unknown = _unknown(parser, left) if whole else _misspelt(parser, left)
    unchecked = "" if whole or not left else parser.missing
    unchecked = unchecked or (parser.missing if is_free else "")
    unchecked = unchecked or ("some of its arguments are unknown" if is_open else "")
    argv.flags |= dict.fromkeys(values.keys() - argv.flags.keys(), "")
    for flag, own in given:
        option = parser.options[flag]
        argv.flags[option.dest] = written.get(flag, flag) if flag[0] == "-" else own[0]
        if option.nargs != argparse.PARSER:
            value = _value(run, parser, flag, own, argv.flags[option.dest], mistakes)
            values[option.dest] = UNKNOWN if is_open else value
        elif command := parser.commands.get(own[0]):
            inner = parse_words(run, argv, command, [*own[1:], *([UNKNOWN] if is_open else [])])
            values |= {option.dest: own[0]} | inner.values
            left, unknown = left + inner.left, unknown + inner.unknown
            unchecked = unchecked or inner.unchecked
            mistakes += inner.mistakes
        elif HOLE in own[0] or not whole or unknown:
            values, unchecked = dict.fromkeys(values, UNKNOWN), "its command is unknown"
        else:
            hint = suggestion(own[0], parser.commands)
            mistakes.append(Mistake(f"has no command {own[0]!r}", own[0], hint=hint))
    absent = parser.required.keys() - {parser.options[flag].dest for flag, _ in given} - {_RANK}
    if any(flag in parser.own_actions for flag, _ in given):
        values = dict.fromkeys(values, UNKNOWN)
    elif complete and not (mistakes or unknown):
        needed = [parser.required[dest] for dest in sorted(absent)]
        needed += _check_groups(parser, [flag for flag, _ in given], values, mistakes)
        mistakes += (Mistake(f"needs {each}") for each in needed if not argv.forwards)
    values |= dict.fromkeys(values.keys() & {*absent, *parser.unsure, _RANK}, UNKNOWN)
    return ParsedWords(values, left, mistakes, unknown, unchecked)


def _check_groups(
    parser: ProgramParser, given: list[str], values: dict[str, Any], mistakes: list[Mistake]
) -> list[str]:
    """Add a mistake for flags that exclude each other, and return the choices that are not made."""
    needed = []
    for flags, required in parser.exclusive:
        options = [parser.options[each] for each in flags]
        chosen = {o.spellings: flag for flag in given if (o := parser.options[flag]) in options}
        if required and flags and not chosen:
            needed.append(" or ".join(flags))
        # Before Python 3.13, a flag that repeats its default does not count.
        counted = [
            flag
            for flag in chosen.values()
            if (option := parser.options[flag]).action in _NO_VALUE
            or (type(value := values[option.dest]) is not Unknown and value != option.default)
        ]
        if len(counted) > 1:
            mistakes.append(Mistake(f"refuses {counted[1]} beside {counted[0]}", counted[1]))
    return needed


def _spelt_out(
    parser: ProgramParser, words: Sequence[Any], whole: bool, mistakes: list[Mistake]
) -> tuple[list[str], dict[str, str], bool]:
    """Return the known words with each flag in full, how each was written, and whether there may
    be more words."""
    known: list[str] = []
    written: dict[str, str] = {}
    is_open = dropping = False
    for word in words:
        text = word if type(word) is str else HOLE
        name, equals, value = text.partition("=")
        wanted = bool(known) and not dropping and _may_take_value(parser, known[-1])
        is_flag = text.startswith("-") and HOLE not in name
        from_file = bool(text) and text[0] in parser.file_prefixes
        if from_file or (
            not wanted and HOLE in name and text[0] in ("-", HOLE) and "/" not in name
        ):
            is_open = dropping = True
        elif name.replace("_", "-").startswith(parser.free_prefixes):
            dropping = True
        elif is_flag:
            flag, dropping = _in_full(parser, name, mistakes) if whole else name, False
            written[flag] = name
            known.append(flag + equals + value)
        elif not dropping:
            known.append(text)
    flags = [each for each in written if each in parser.options]
    if any(parser.options[each].action in _EXITS for each in flags) or (
        {"-h", "--help"} & written.keys() - set(flags)
    ):
        raise Stop
    return known, written, is_open


def _may_take_value(parser: ProgramParser, word: str) -> bool:
    """Whether a value may follow the word. An unknown flag may be that of a subcommand."""
    option = parser.options.get(word)
    return word[:1] == "-" and "=" not in word and not (option and option.action in _NO_VALUE)


def _in_full(parser: ProgramParser, name: str, mistakes: list[Mistake]) -> str:
    if name in parser.options or not parser.abbreviates or len(name) < 3:
        return name
    matches = {
        option.dest: each for each, option in parser.options.items() if each.startswith(name)
    }
    if len(matches.keys() - parser.unsure) > 1:
        hint = "write one of " + ", ".join(sorted(matches.values())[:6])
        mistakes.append(Mistake(f"has several flags that start with {name}", name, hint=hint))
    return next(iter(matches.values()), name)


def _split(
    parser: ProgramParser,
    words: list[str],
    written: dict[str, str],
    placed: bool,
    mistakes: list[Mistake],
) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """Return each flag with its words, and the words left. Without `placed`, the places of the
    words that follow no flag are unknown."""
    splitter = _Splitter(add_help=False, allow_abbrev=False)
    for flag, option in parser.options.items():
        if flag[0] != "-":
            if placed or option.nargs in (argparse.PARSER, argparse.REMAINDER):
                action = splitter.add_argument("_", metavar=flag, action=_Keep, nargs=option.nargs)
                action.required = False
        elif flag in written or flag[1:2] != "-":
            nargs = 0 if option.action in _NO_VALUE else option.nargs
            sure = option.dest not in parser.unsure
            splitter.add_argument(flag, dest="_", action=_Keep, nargs=nargs if sure else "*")
    found = argparse.Namespace(given=[])
    try:
        left = splitter.parse_known_args(words, found)[1]
    except argparse.ArgumentError as error:
        flag, _, reason = str(error).removeprefix("argument ").partition(": ")
        if HOLE not in reason:
            mistakes.append(Mistake(f"refuses {flag}: {reason}", written.get(flag, flag)))
        return found.given, []
    return found.given, [each for each in left if placed or each.startswith("-")]


def _value(
    run: Run, parser: ProgramParser, flag: str, own: list[str], written: str, found: list[Mistake]
) -> Any:
    option = parser.options[flag]
    if option.dest in parser.unsure:
        return UNKNOWN
    if option.nargs == "?" and not own:
        return preset_value(run, option, option.const)
    if flag in parser.tables:
        option = option._replace(choices=items(run, parser.tables[flag]))
    single = Parser()  # So that only this option's value is worked out.
    appends = option.action in ("append", "extend")
    single.options[flag] = option._replace(action="store") if appends else option
    try:
        words = None if any(HOLE in each for each in own) else own
        value = parsed(run, single, {flag: words}, complete=True)[option.dest]
    except BadValue as bad:
        found.append(refused_value(option, bad, written))
        return UNKNOWN
    return UNKNOWN if appends else value


def refused_value(option: Option, bad: BadValue, written: str) -> Mistake:
    choices = [str(each) for each in option.choices or () if type(each) in (int, str)]
    needed = {int: "it takes a whole number", float: "it takes a number"}
    hint = suggestion(bad.word, bad.choices or choices)
    hint = hint or (needed.get(option.type) if type(option.type) is type else None)
    return Mistake(f"refuses {bad.word[:60]!r} for {bad.flag}", written, bad.word, hint)


def _misspelt(parser: ProgramParser, left: list[str]) -> list[Mistake]:
    """Return the flags that are one typo away from another, so that no release has both."""
    names = {each.replace("_", "-"): each for each in sorted({*parser.options, *parser.probable})}
    found = []
    for flag in (word.partition("=")[0] for word in left if parser.probable):
        plain = flag.replace("_", "-")
        if len(flag) > 9 and flag[:2] == "--" and not any(n.startswith(plain) for n in names):
            meant = next((names[each] for each in names if is_typo_of(plain, each)), None)
            if meant:
                found.append(Mistake(f"has no flag {flag}", flag, hint=f"did you mean {meant}?"))
    return found


def _unknown(parser: ProgramParser, left: list[str]) -> list[Mistake]:
    """Describe the words that are left. One behind an unknown flag counts as its value."""
    found = []
    for word in left:
        name = word.partition("=")[0]
        if name.lstrip("-")[:1].isalpha() and name[0] == "-" and " " not in name:
            meant = nearest(name, (each for each in parser.options if each[0] == "-"), 0.75)
            hint = f"did you mean {meant}?" if meant else None
            found.append(Mistake(f"has no flag {name[:100]}", name, hint=hint))
        elif not found and HOLE not in word and word != "--":
            found.append(Mistake(f"has no use for the word {word[:60]!r}", name))
    return found
