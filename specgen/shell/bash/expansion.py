"""Turns parsed words into the words that a command would receive."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Iterator

from specgen.core import limits
from specgen.core.diagnostics import Span
from specgen.shell.bash import globs, tilde
from specgen.shell.bash.arithmetic import Evaluator, Invalid
from specgen.shell.bash.splitting import Chunk, separators_of, split_words
from specgen.shell.bash.state import Scope, Undecided
from specgen.shell.bash.syntax import (
    Arithmetic,
    Literal,
    Parameter,
    Parts,
    Quoted,
    Substitution,
    bare,
)
from specgen.shell.bash.words import (
    HOLE,
    Piece,
    Text,
    chars,
    hole,
    is_absent,
    joined,
    known,
    place,
    why_unknown,
)

_DEFAULTING = ("-", ":-", "=", ":=", "+", ":+", "?", ":?")
_SET_BY_BASH = ("$", "!", "?", "-", "RANDOM", "SECONDS", "UID", "EUID", "HOSTNAME", "OSTYPE")
_PLAIN_STEPS = 100  # A longer word must spend its steps as it grows.


class Expander:
    def __init__(self, scope: Scope, substitute: Callable[[Substitution], Text]) -> None:
        self.scope = scope
        self._run = scope.run
        self._substitute = substitute

    def words(self, word: Parts) -> list[Text]:
        """Expand a word, with braces and word splitting. File name patterns stay as they are."""
        if len(word) == 1 and isinstance(part := word[0], Literal):
            written = chars(part.text)
            if written and "~" not in written and "{" not in written:
                self._run.budget.spend()
                return [part.text]
        elif len(word) == 1 and type(part := word[0]) is Quoted and (text := self._plain(part)):
            return [text]
        elif not any(type(part) is Literal and not part.quoted for part in word):
            return self._split(word)
        variants = globs.expand_braces(word, self._run.budget)
        words = (tilde.in_word(variant, self.scope.magic_equals) for variant in variants)
        return [field for word in words for field in self._split(word)]

    def text(self, parts: Parts, span: Span) -> Text:
        """Expand without splitting, as on the right of an assignment."""
        only = parts[0] if len(parts) == 1 else None
        if type(only) is Literal and "~" not in chars(only.text):
            self._run.budget.spend()
            return only.text or known("", span)
        if type(only) is Quoted and (text := self._plain(only)):
            return text
        pieces: list[Piece] = []
        for chunk in self._chunks(tilde.in_value(parts), False):
            pieces += known(" ", span) + chunk.text if chunk.starts_word else chunk.text
        return tuple(pieces) or known("", span)

    def pattern(self, parts: Parts, escape: Callable[[str], str] = glob.escape) -> str:
        """Expand to a glob or regular expression in which what was quoted stands for itself."""
        written = ((c.quoted, chars(self.tested(c.text))) for c in self._chunks(parts, False))
        pattern = "".join(escape(text) if quoted else text for quoted, text in written)
        pattern = globs.with_ranges(pattern)
        return pattern.replace("[^", "[!") if escape is glob.escape else pattern

    def tested(self, text: Text) -> Text:
        """Return `text` as a condition sees it: what the caller did not supply is empty."""
        if absent := [piece.absent for piece in text if piece.absent]:
            self._run.tested += absent
            text = tuple(Piece("", p.span) if p.absent and p.unknown else p for p in text)
        return known(self._run.equal[text], place(text)) if text in self._run.equal else text

    def number(self, expression: Text, testing: bool = False, depth: int = 0) -> Text:
        """Return the value of an arithmetic expression."""
        expression = self.tested(expression) if testing else expression
        span, source = place(expression), chars(expression)
        self._run.budget.spend(1 + len(source) // 4)
        reasons = [why_unknown(expression)]

        def read(name: str, index: int) -> int | None:
            value = self.lookup(Parameter(name, span), index)
            if value is None:
                self.scope.note_unbound(name, span)
            value = self.number(
                self._missing(name, span) if value is None else value, testing, depth + 4
            )
            reasons.append(why_unknown(value))
            return None if reasons[-1] else int(chars(value))

        def write(name: str, index: int, value: int | None) -> None:
            self.scope.assign(name, result(value), index)

        def result(value: int | None) -> Text:
            if value is not None:
                return known(str(value), span)
            fault = f"bash cannot evaluate $(({_brief(source)}))"
            return hole(next(filter(None, reasons), fault), span)

        try:
            return result(None if reasons[0] else Evaluator(source, read, write, depth).value())
        except Invalid:
            return result(None)

    def key(self, name: str, subscript: Parts, span: Span) -> int | str | None:
        """Return the item of an array that a subscript selects, if that can be known."""
        variable, text = self.scope.variables.get(name), self.text(subscript, span)
        if variable and variable.associative:
            return None if why_unknown(text) else chars(text)
        if why_unknown(self.scope.scalar(name) or ()) and not chars(text).lstrip("-").isdigit():
            return None  # It may be associative, and then the subscript is no expression.
        if why_unknown(text := self.number(text)):
            return None
        index = int(chars(text))
        return index + self.length(name) if index < 0 else index

    def length(self, name: str) -> int:
        """Return the index after an array's last item."""
        variable = self.scope.variables.get(name)
        return 1 + max(
            (k for k in (variable.items if variable else ()) if isinstance(k, int)), default=-1
        )

    def _split(self, parts: Parts) -> list[Text]:
        return split_words(self._chunks(parts, False), self.scope)

    def _chunks(self, parts: Parts, quoted: bool) -> Iterator[Chunk]:
        for part in parts:
            self._run.budget.spend()
            if isinstance(part, Literal):
                yield Chunk(part.text, quoted or part.quoted)
            elif isinstance(part, Quoted):
                yield from self._chunks(part.parts, True)
                if not part.parts:
                    yield Chunk(known("", part.span), True)
            elif isinstance(part, Parameter):
                for chunk in self._parameter(part, quoted):
                    self._run.budget.spend(len(chunk.text), len(chars(chunk.text)))
                    yield chunk
            elif isinstance(part, Arithmetic):
                value = self.number(self.text(part.parts, part.span))
                yield Chunk((value[0]._replace(span=part.span),), quoted, not quoted)
            else:
                yield Chunk(self._substitute(part), quoted, not quoted)

    def _plain(self, node: Quoted) -> Text:
        """Expand quotes that hold only text and variables with a value. This is a short cut.

        Returns nothing for any other.
        """
        text: Text = ()
        steps = 1 + len(node.parts)
        for part in node.parts:
            if type(part) is Literal:
                text += part.text
            elif type(part) is Parameter and self._is_plain(part) and (value := self.lookup(part)):
                text += value
                steps += len(value) + len(chars(value)) // limits.CHARACTERS_PER_STEP
            else:
                return ()
            if steps > _PLAIN_STEPS:
                return ()
        self._run.budget.spend(steps if text else 0)
        return text

    def _is_plain(self, node: Parameter) -> bool:
        is_bare = not (node.operator or node.prefix) and node.subscript is None
        return is_bare and node.name in self.scope.variables

    def lookup(self, node: Parameter, key: int | str = 0) -> Text | None:
        """Return one value. None if it is unset, or is the caller's to set."""
        scope, name = self.scope, node.name
        scope.note_read(name)
        if name == "#":
            if scope.shifted is not None and "#" in self._run.supplied:
                return hole("it depends on the script's arguments", node.span)
            absent = "#" if scope.shifted is not None else ""
            return (Piece(str(len(scope.arguments)), node.span, absent=absent),)
        if name.isdigit() and name != "0":
            index = int(name[:9]) - 1
            if 0 <= index < len(scope.arguments):
                value = scope.arguments[index]
                return value if scope.shifted is None else _moved(value, node.span)
        elif (variable := scope.variables.get(name)) is not None:
            found = variable.items.get(key)
            if found is None and why_unknown(first := variable.items.get(0, ())):
                return first
            if found and not chars(found):
                self._run.blank = name
            return _moved(found, node.span) if found and variable.given else found
        if name in _SET_BY_BASH:
            return hole(f"it comes from ${name}", node.span)
        missing = self._missing(name, node.span)
        return missing if why_unknown(missing) and not is_absent(missing) else None

    def _missing(self, name: str, span: Span) -> Text:
        """Return what stands for a parameter that has no value here."""
        if name.isdigit():
            if self.scope.shifted is None:
                return known("", span)
            name = str(int(name[:9]) + self.scope.shifted)
            reason = f"it comes from the script's argument ${name} (give it after --)"
        elif name in self.scope.variables:
            return known("", span)
        elif self.scope.unseen or self._run.unread:
            how = self.scope.unseen or f"where {self._run.unread[0].message}"
            value = hole(f"${name} may be set {how}", span)
            self._run.presumed.add(value)
            return value
        else:
            reason = f"it comes from ${name}, which the script does not set (give --env {name}=...)"
        return hole(reason, span, "" if name in self._run.supplied else name)

    def _items(self, node: Parameter) -> list[Text] | None:
        """Return the values of `$@` or of a whole array."""
        self.scope.note_read(node.name)
        if node.name in ("@", "*"):
            given = self.scope.shifted is not None
            self._run.forwards |= given and not self.scope.arguments
            return [_moved(a, node.span) if given else a for a in self.scope.arguments]
        if (variable := self.scope.variables.get(node.name)) is None:
            value = self.lookup(node)
            return None if value is None else [value]
        keys = list(variable.items) if variable.associative else sorted(variable.items)
        if node.prefix == "!":
            return [known(str(key), node.span) for key in keys]
        return [variable.items[key] for key in keys]

    def _one(self, node: Parameter) -> Text | None:
        key = 0 if node.subscript is None else self.key(node.name, node.subscript, node.span)
        if key is None:
            return hole(f"the subscript of {node.name} is unknown", node.span)
        value = self.lookup(node, key)
        if node.prefix != "!" or value is None or why_unknown(value):
            return value
        if re.fullmatch(r"\w+", chars(value), re.ASCII):
            return self.lookup(Parameter(chars(value), node.span))
        return hole(f"specgen does not follow ${{!{node.name}}}", node.span)

    def _parameter(self, node: Parameter, quoted: bool) -> Iterator[Chunk]:
        whole = node.name if node.name in ("@", "*") else bare(node.subscript or ())
        whole = whole if whole in ("@", "*") else None
        values = self._items(node) if whole else None if (v := self._one(node)) is None else [v]
        if values is None and not whole and node.operator not in _DEFAULTING:
            self.scope.note_unbound(node.name, node.span)
        if node.operator in _DEFAULTING:
            if (chunks := self._default(node, values, quoted)) is not None:
                yield from chunks or ([Chunk(known("", node.span), True)] if quoted else [])
                return
        elif node.prefix == "#":
            values = [self._size(node, values or [], bool(whole))]
        elif values is None:
            values = [self._missing(node.name, node.span)]
        elif node.operator == ":" and whole:
            values = self._slice(node, values)
        elif node.operator:
            values = [self._edit(node, value) for value in values]
        if whole == "*" and quoted:
            values = [joined(values or [], separators_of(self.scope)[:1], node.span)]
        for index, value in enumerate(values or []):
            yield Chunk(value, quoted, not quoted, starts_word=index > 0)

    def _default(
        self, node: Parameter, values: list[Text] | None, quoted: bool
    ) -> list[Chunk] | None:
        """Return what `${X:-word}` and the like expand to, or None where that is X's own value."""
        value, kind = joined(values or [], " ", node.span), node.operator[-1]
        unset = not values or (
            node.operator[0] == ":"
            and (not chars(value) or (is_absent(value) and not chars(value).isdigit()))
        )
        if kind == "+" and not unset and not chars(value).strip(HOLE) and why_unknown(value):
            name = node.name
            unset = self._run.decide(Undecided(("-z", value)), f"{name} empty", f"{name} set")
        if kind == "+" and unset:
            return []
        if kind != "+" and not unset:
            return None
        if kind == "?":
            reason = why_unknown(self._missing(node.name, node.span)) or f"${node.name} is empty"
            value = hole(reason, node.span)
            if node.name.isidentifier():
                self.scope.assign(node.name, value)
            return [Chunk(value, quoted)]
        from_caller = kind != "+" and node.name not in self.scope.variables
        if kind == "=":
            self.scope.assign(node.name, value := self.text(node.operands[0], node.span))
            if from_caller:
                self._run.remarks.fallbacks.setdefault(place(value), node.name)
            return [Chunk(value, quoted, not quoted)]
        if not node.operands[0] and kind == "-":
            absent = self._missing(node.name, node.span)[0].absent
            return [Chunk((Piece("", node.span, absent=absent),), quoted, not quoted)]
        word = node.operands[0] if quoted else tilde.in_value(node.operands[0])
        chunks = list(self._chunks(word, quoted))
        if from_caller and chunks and chunks[0].text and node.name.isidentifier():
            self._run.remarks.fallbacks.setdefault(place(chunks[0].text), node.name)
        return [chunk._replace(splits=not chunk.quoted) for chunk in chunks]

    def _size(self, node: Parameter, values: list[Text], whole: bool) -> Text:
        # An unknown item may stand for any number of words.
        for value in values or [self._missing(node.name, node.span)][: node.name.isidentifier()]:
            if why_unknown(value) and (not whole or chars(value) == HOLE):
                return tuple(piece for piece in value if piece.unknown)[:1]
        size = len(values) if whole else sum(len(chars(value)) for value in values)
        return known(str(size), node.span)

    def _bounds(self, node: Parameter, size: int) -> slice | None:
        numbers = [self.number(self.text(operand, node.span)) for operand in node.operands]
        if any(map(why_unknown, numbers)):
            return None
        start, *count = (int(chars(number)) for number in numbers)
        start = start if start >= 0 else size + start if size + start >= 0 else size
        return slice(start, None if not count else count[0] if count[0] < 0 else start + count[0])

    def _slice(self, node: Parameter, values: list[Text]) -> list[Text]:
        if node.name in ("@", "*"):
            values = [self.scope.scalar("0") or known("bash", node.span), *values]
        bounds = self._bounds(node, len(values))
        return values[bounds] if bounds else [hole("its bounds are unknown", node.span)]

    def _edit(self, node: Parameter, value: Text) -> Text:
        if why_unknown(value):
            return hole(why_unknown(value), node.span)
        text, operator, budget = chars(value), node.operator, self._run.budget
        edited = HOLE
        if operator == ":":
            edited = text[bounds] if (bounds := self._bounds(node, len(text))) else HOLE
        elif operator[0] in "^," and not node.operands[0]:
            count = len(text) if len(operator) == 2 else 1
            change = str.upper if operator[0] == "^" else str.lower
            edited = change(text[:count]) + text[count:]
        elif operator[0] in "#%/" and globs.is_supported(glob := self.pattern(node.operands[0])):
            if operator[0] == "/":
                new = chars(self.text(sum(node.operands[1:], ()), node.span))
                edited = globs.replace(text, operator, glob, new, budget)
            else:
                edited = globs.trim(text, operator, glob, budget)
        if HOLE in edited:
            return hole(f"specgen cannot follow this expansion of ${node.name}", node.span)
        return known(edited, place(value))


def _moved(text: Text, span: Span) -> Text:
    return tuple(piece._replace(span=span) for piece in text)


def _brief(source: str) -> str:
    return " ".join(source[:60].split())
