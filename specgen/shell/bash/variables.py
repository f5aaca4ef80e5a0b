"""Assignments, and the builtins that only change variables or parameters."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator

from specgen.core.diagnostics import Span
from specgen.shell.bash import syntax
from specgen.shell.bash.expansion import Expander
from specgen.shell.bash.splitting import separator_pattern
from specgen.shell.bash.state import UNSET, Status, Undecided, Variable
from specgen.shell.bash.syntax import Assignment, Parts
from specgen.shell.bash.words import (
    BLANK_TO_FILL,
    HOLE,
    Source,
    Text,
    after,
    chars,
    hole,
    is_absent,
    known,
    why_unknown,
)

_FILL_ME = re.compile(r"TO_?BE_?(?:FILLED|SET)|(?:FILL|CHANGE|REPLACE)_?ME|TODO|TBD")
_ASKS_THE_READER = re.compile(r"(?i)(?:^| )your(?:self)? |^[\w.]+ \w+ (?:path|name)$")


def assign(expander: Expander, node: Assignment) -> None:
    scope, run = expander.scope, expander.scope.run
    if node.append:
        scope.note_read(node.name)
    if node.elements is not None:
        _assign_array(expander, node, node.elements)
        return
    decided = len(run.labels)
    value = expander.text(node.value, node.span)
    if len(run.labels) > decided and not why_unknown(value):
        run.labels[decided:] = [f"{node.name}={chars(value)}"]
    if _is_to_fill_in(written := chars(value)):
        value = hole(f"{written} is yet to be filled in", node.span)
    elif not written and node.name + "=" in run.supplied:
        value = hole(f"{node.name} is yet to be filled in", node.span)
    key = 0 if node.subscript is None else expander.key(node.name, node.subscript, node.span)
    if key is None:
        scope.forget(node.name, f"an unknown item of {node.name} is assigned", node.span)
        return
    variable = scope.variables.get(node.name, UNSET)
    old = variable.items.get(key, ()) if node.append else ()
    if variable.integer:
        value = expander.number((*old, *known("+", node.span), *value) if old else value)
    else:
        run.budget.spend(len(old) // 10)
        value = old + value
    scope.assign(node.name, value, key)


def _is_to_fill_in(value: str) -> bool:
    """Whether an example's value only tells its reader what to write, as "your data path" does."""
    if " " not in value:  # A single word in quotes, such as "<pad>", can be a real value.
        return bool(_FILL_ME.fullmatch(value))
    is_prose = len(value) < 200 and not re.search(rf"--|=|\.py\b|\.sh\b|{HOLE}", value)
    return bool(BLANK_TO_FILL.fullmatch(value) or (is_prose and _ASKS_THE_READER.search(value)))


def _assign_array(
    expander: Expander, node: Assignment, elements: tuple[Parts | Assignment, ...]
) -> None:
    scope = expander.scope
    old = scope.variables.get(node.name, UNSET)
    items = dict(old.items) if node.append else {}
    scope.run.budget.spend(len(items) // 10)
    index = expander.length(node.name) if node.append else 0
    for element in elements:
        if isinstance(element, Assignment):
            key = expander.key(node.name, element.subscript or (), element.span)
            if key is None:
                scope.forget(node.name, f"an unknown item of {node.name} is assigned", node.span)
                return
            items[key] = expander.text(element.value, element.span)
            index = key + 1 if isinstance(key, int) else index
        else:
            for word in expander.words(element):
                items[index], index = word, index + 1
    scope.variables[node.name] = old._replace(items=items, given=False)


def declare(
    expander: Expander,
    name: str,
    words: tuple[Parts | Assignment, ...],
    shadowed: dict[str, Variable | None] | None,
) -> None:
    """Follow `export`, `local` and the like. `shadowed` holds what a function must restore."""
    scope, options = expander.scope, "x" if name == "export" else ""
    for word in _declared(expander, words):
        if isinstance(word, str) and word.startswith(("-", "+")):
            options += word
            continue
        target = word if isinstance(word, str) else word.name
        if not target.isidentifier() or "f" in options:
            continue
        local = name in ("local", "declare", "typeset") and "g" not in options
        if local and shadowed is not None and target not in shadowed:
            shadowed[target] = scope.variables.get(target)
            if isinstance(word, str):
                scope.variables[target] = UNSET
        if "A" in options or "i" in options:
            old = scope.variables.get(target, UNSET)
            scope.variables[target] = old._replace(
                associative="A" in options, integer="i" in options
            )
        if isinstance(word, Assignment):
            assign(expander, word)
            if "n" in options and name != "export":
                scope.forget(target, "specgen does not follow name references", word.span)
        if "x" in options and target in scope.variables:
            scope.variables[target] = scope.variables[target]._replace(exported="n" not in options)


def _declared(
    expander: Expander, words: tuple[Parts | Assignment, ...]
) -> Iterator[str | Assignment]:
    for word in words:
        if isinstance(word, Assignment):
            yield word
            continue
        for text in expander.words(word):
            name, equals, _ = chars(text).partition("=")
            value = (syntax.Literal(after(text, len(name) + 1), True),)
            yield Assignment(name, None, False, value, None, text[0].span) if equals else name


def assigned_in(node: tuple[object, ...]) -> Iterator[str]:
    """Yield the variables that a piece of syntax may assign."""
    if isinstance(node, (Assignment, syntax.For)):
        yield node.name
    if isinstance(node, syntax.Arithmetic):
        source = "".join(chars(p.text) for p in node.parts if isinstance(p, syntax.Literal))
        yield from re.findall(r"\b(\w+) *(?:[-+*/%]?=(?!=)|\+\+|--)", source)
        yield from re.findall(r"(?:\+\+|--)(\w+)", source)
    for child in node:
        if child and isinstance(child, tuple) and type(child) not in (syntax.Literal, Span):
            yield from assigned_in(child)


def _unset(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    variables = expander.scope.variables
    for word in map(chars, words):
        if word.isidentifier():
            variables[word] = UNSET
        elif (item := re.fullmatch(r"(\w+)\[(.+)\]", word)) and (old := variables.get(item[1])):
            key = expander.key(item[1], (syntax.Literal(known(item[2], span), False),), span)
            variables[item[1]] = old._replace(
                items={k: v for k, v in old.items.items() if k != key}
            )
    return True


def _shift(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    scope, written = expander.scope, chars(words[0]) if words else "1"
    if not re.fullmatch("[0-9]{1,9}", written):
        return Undecided(span)
    if scope.shifted is not None:
        scope.shifted += int(written)
    elif int(written) > len(scope.arguments):
        return False
    scope.arguments = scope.arguments[int(written) :]
    return True


def _set(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    scope, previous = expander.scope, ""
    for index, word in enumerate(map(chars, words)):
        if word == "--" or not (word.startswith(("-", "+")) or re.fullmatch("[-+].*o.*", previous)):
            scope.arguments, scope.shifted = words[index + (word == "--") :], None
            break
        if word == "allexport" or (word.startswith(("-", "+")) and "a" in word):
            scope.export_all = (previous if word == "allexport" else word)[0] == "-"
        if word == "nounset" or (word.startswith(("-", "+")) and "u" in word):
            scope.no_unset = (previous if word == "nounset" else word)[0] == "-"
        previous = word
    return True


def _setopt(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    options = {chars(word).lower().replace("_", "") for word in words}
    expander.scope.magic_equals |= "magicequalsubst" in options
    return True


def _let(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    values = [expander.number(word) for word in words]
    return bool(values) and (
        Undecided(span) if why_unknown(values[-1]) else chars(values[-1]) != "0"
    )


def _read(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    scope, written = expander.scope, [chars(word) for word in words]
    names = [word for word in written if word.isidentifier()] or ["REPLY"]
    options = "".join(word[1:] for word in written if word.startswith("-"))
    separators = chars(scope.scalar("IFS") or known(" \t\n", span))
    if stdin and written[-2:] == ["", names[0]] and options == "rd" and not separators.strip():
        # With -d '' the variable takes all of the input, and `read` fails at its end.
        source = Source(stdin)
        start = len(source.chars) - len(source.chars.lstrip(separators))
        scope.assign(names[0], source.cut(start, len(source.chars.rstrip(separators))))
        return False
    if stdin is None or why_unknown(stdin) or options.strip("ra") or not separators:
        return _unknown_input(expander, words, stdin, span)
    source = Source(stdin)
    line = source.chars.partition("\n")[0].rstrip(" \t")
    scope.run.budget.spend(len(line))
    start = len(line) - len(line.lstrip(" \t"))
    fields: list[Text] = []
    for gap in separator_pattern(separators).finditer(line, start):
        if "a" in options or len(fields) < len(names) - 1:
            fields.append(source.cut(start, gap.start()))
            start = gap.end()
    fields += [source.cut(start, len(line))] if start < len(line) else []
    if "a" in options:
        scope.variables[names[0]] = Variable(dict(enumerate(fields)))
    for index, name in enumerate([] if "a" in options else names):
        scope.assign(name, fields[index] if index < len(fields) else known("", span))
    return True


def _unknown_input(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    for name in filter(str.isidentifier, map(chars, words)):
        expander.scope.forget(name, f"${name} is read when the script runs", span)
    return Undecided(object())


def _getopts(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    expander.scope.note_read("@")
    if not expander.scope.arguments and "#" not in expander.scope.run.supplied:
        expander.scope.run.tested.append("#")
        expander.scope.assign("OPTIND", known("1", span))
        return False
    return _unknown_input(
        expander, [*words[1:], known("OPTARG", span), known("OPTIND", span)], stdin, span
    )


def _cd(expander: Expander, words: list[Text], stdin: Text | None, span: Span) -> Status:
    scope = expander.scope
    if not words or chars(words[-1]) == "-":
        scope.forget("PWD", "it depends on an earlier folder", span)
    elif not is_absent(target := words[-1]):
        if not chars(target).startswith("/") and not target[0].unknown:
            target = (*(scope.scalar("PWD") or ()), *known("/", span), *target)
        scope.assign(
            "PWD", target if why_unknown(target) else known(posixpath.normpath(chars(target)), span)
        )
    return True


BUILTINS: dict[str, Callable[[Expander, list[Text], Text | None, Span], Status]] = {
    "cd": _cd,
    "getopts": _getopts,
    "let": _let,
    "mapfile": _unknown_input,
    "pushd": _cd,
    "read": _read,
    "readarray": _unknown_input,
    "set": _set,
    "setopt": _setopt,
    "shift": _shift,
    "unset": _unset,
}
