"""Parses commands.

The published bash grammars misread common lines, such as `A=${A:-$((x * 2))}` and `a=$A/$B-x`,
without saying so. They also cannot parse the string given to `bash -c` while keeping the place
that each piece of it came from.
"""

from __future__ import annotations

import re

from specgen.core.diagnostics import Span
from specgen.shell.bash import continuation, syntax
from specgen.shell.bash.budget import Budget
from specgen.shell.bash.scanner import WORD_ENDS, BashSyntaxError, Scanner
from specgen.shell.bash.syntax import Assignment, Block, Chain, Command, Literal, Parts, Redirects
from specgen.shell.bash.words import BLANK_TO_FILL, Text, hole, known

_BLANKS = re.compile(r"(?:[ \t]+|\\\n|\\\Z)*(?:#[^\n]*)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|case|esac|for|select|in|while|until|do|done|function|time"
    r"|[{}!]|\[\[|\]\])(?=[ \t\n;&|<>()]|\\\n|\Z)"
)
_CLOSERS = ("then", "elif", "else", "fi", "esac", "do", "done", "}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?=(?:\[[^\n=]{1,200}\])?\+?=)", re.ASCII)
_ELEMENT = re.compile(r"()(?=\[[^\n=]{1,200}\]\+?=)")
_FUNCTION = re.compile(r"([\w.:-]+)[ \t]*\([ \t]*\)")
_OPENING = re.compile(r"[\w.:-]*[ \t]*\(")
_FUNCTION_NAME = re.compile(r"([\w.:-]+)(?:[ \t]*\([ \t]*\))?")
_REDIRECT = re.compile(r"(\d*|\{\w+\})(<<<|<<-?|&>>?|>[>&|]?|<[&>]?)(?!\()")
# bash reads an unquoted blank as redirections. With `;|&$`, or a space before `>`, they are meant.
_UNQUOTED_BLANK = r"(?=[^>;|&$]{0,202}(?<! )>)" + BLANK_TO_FILL.pattern
_ASSIGNED_BLANK = re.compile(_UNQUOTED_BLANK + r"[\w./-]*")
_ARGUMENT_BLANK = re.compile(_UNQUOTED_BLANK + r"(?:/[\w./-]*)?(?=[ \t]*(?:\\?\n|\Z|--|#))")
_PROCESS = re.compile(r"[<>]\(")
_CASE_END = re.compile(r";;&?|;&")
_SEPARATOR = re.compile(r";(?![;&])|&")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()<>]")
DECLARATIONS = ("declare", "export", "local", "readonly", "typeset")


def parse(text: Text, budget: Budget) -> Block:
    return ShellParser(text, budget).script()


class ShellParser(Scanner):
    def __init__(self, text: Text, budget: Budget, depth: int = 0) -> None:
        super().__init__(text, budget, depth)
        self._documents: list[tuple[str, bool, list[Parts]]] = []

    def script(self) -> Block:
        body = self.block()
        if self.at < len(self.chars):
            raise self._unexpected()
        return body

    def block(self) -> Block:
        self.descend()
        chains = []
        while True:
            self._newlines()
            if self._next() in ("", ")", ";") or self._keyword() in _CLOSERS:
                break
            chains.append(self._chain())
            if not self.match(_SEPARATOR) and self._next() != "\n":
                break
        self.depth -= 1
        return tuple(chains)

    def _next(self) -> str:
        """Return the first character of the next token."""
        char = self.chars[self.at : self.at + 1]
        if char not in " \t\\#":
            return char
        self.match(_BLANKS)
        return self.chars[self.at : self.at + 1]

    def _keyword(self) -> str:
        self._next()
        found = _KEYWORD.match(self.chars, self.at)
        return found[0] if found else ""

    def _accept(self, keyword: str) -> bool:
        return self._keyword() == keyword and self.take(keyword)

    def _expect(self, keyword: str) -> None:
        if not self._accept(keyword):
            raise self._unexpected(f" where bash expects `{keyword}`")

    def _unexpected(self, context: str = "") -> BashSyntaxError:
        token = self.chars[self.at : self.at + 20].partition("\n")[0].partition(" ")[0]
        end = "end of line" if self.at < len(self.chars) else "end of file"
        return self.error(f"unexpected {f'`{token}`' if token else end}{context}")

    def _newlines(self) -> None:
        while self._next() == "\n":
            self.budget.spend()
            self.at += 1
            documents, self._documents = self._documents, []
            for delimiter, tabs, slot in documents:
                slot.append(self._document(delimiter, tabs))

    def _document(self, delimiter: str, tabs: bool) -> Parts:
        name = re.sub(r"['\"\\]", "", delimiter)
        last = re.compile(("^\t*" if tabs else "^") + re.escape(name) + "$", re.MULTILINE)
        found = last.search(self.chars, self.at)
        text = self.source.cut(self.at, found.start() if found else None)
        self.at = found.end() if found else len(self.chars)
        if name == delimiter:
            try:
                return ShellParser(text, self.budget, self.depth).parts("", quoted=True, quotes="")
            except BashSyntaxError:
                pass  # bash too would find this only when the command runs
        return (Literal(text, True),)

    def _chain(self) -> Chain:
        span = self.source.span(self.at)
        links = [("", self._pipeline())]
        while operator := self.match(_AND_OR):
            self._newlines()
            links.append((operator[0], self._pipeline()))
        return Chain(tuple(links), span)

    def _pipeline(self) -> syntax.Pipeline:
        negated = False
        if self._keyword():
            self._accept("time")
            negated = self._accept("!")
        start = self.at
        commands = [self._command()]
        while self._next() == "|" and self.match(_PIPE):
            self._newlines()
            commands.append(self._command())
        source = self.chars[start : min(self.at, start + 200)].strip()
        return syntax.Pipeline(tuple(commands), negated, source)

    def _command(self) -> Command:
        self.budget.spend()
        command = self._compound()
        if command is None:
            return self._simple()
        redirects = Redirects()
        while self._next() and (found := self.match(_REDIRECT)):
            redirects = self._redirect(found, redirects)
        if redirects == Redirects():
            return command
        return syntax.Redirected(command, redirects, self.source.span(self.at))

    def _compound(self) -> Command | None:
        keyword, start = self._keyword(), self.at
        if not keyword and not _OPENING.match(self.chars, start):
            return None
        if arithmetic := self.arithmetic("(("):
            return arithmetic
        if self.take("("):
            return syntax.CommandGroup(self.substitution(start).body, subshell=True)
        if keyword in _CLOSERS:
            raise self._unexpected()
        if self._accept("{"):
            return syntax.CommandGroup(self._until("}"), subshell=False)
        if self._accept("if"):
            return self._if()
        if self._accept("case"):
            return self._case()
        if self._accept("for") or self._accept("select"):
            return self._for()
        if self._accept("while") or self._accept("until"):
            condition, body = self._until("do"), self._until("done")
            return syntax.While(condition, keyword == "until", body, (), self.source.span(start))
        if self._accept("[["):
            return self._test()
        named = _FUNCTION_NAME if self._accept("function") and self._next() else _FUNCTION
        if function := self.match(named):
            self._newlines()
            self.descend()
            definition = syntax.FunctionDefinition(function[1], self._command())
            self.depth -= 1
            return definition
        return None

    def _until(self, keyword: str) -> Block:
        body = self.block()
        self._expect(keyword)
        return body

    def _if(self) -> syntax.If:
        arms = [(self._until("then"), self.block())]
        while self._accept("elif"):
            arms.append((self._until("then"), self.block()))
        otherwise = self.block() if self._accept("else") else ()
        self._expect("fi")
        return syntax.If(tuple(arms), otherwise)

    def _case(self) -> syntax.CaseCommand:
        start, subject = self.at, self._word()
        source = self.chars[start : self.at].strip()
        self._newlines()
        self._expect("in")
        self._newlines()
        arms = []
        while not self._accept("esac"):
            self.take("(")
            patterns = [self._word()]
            while self._next() == "|" and self.take("|"):
                patterns.append(self._word())
            if not self.take(")"):
                raise self._unexpected(" where bash expects `)`")
            body, ending = self.block(), self.match(_CASE_END)
            arms.append(syntax.CaseArm(tuple(patterns), body, ending[0] if ending else ";;"))
            self._newlines()
        return syntax.CaseCommand(subject, source, tuple(arms), self.source.span(start))

    def _for(self) -> Command:
        self._next()
        span = self.source.span(self.at)
        if self.take("(("):
            first, condition, step = (self._clause(end) for end in (";", ";", "))"))
            loop = syntax.While(condition, False, self._loop_body(), step, span)
            return syntax.CommandGroup((*first, _alone(loop, "", span)), subshell=False)
        name = syntax.bare(self._word()) or ""
        self._newlines()
        words: list[Parts] = [(syntax.Quoted((syntax.Parameter("@", span),), span),)]
        if self._accept("in"):
            words = []
            while self._next() not in ("", ";", "\n"):
                words.append(self._word())
        return syntax.For(name, tuple(words), self._loop_body(), span)

    def _clause(self, end: str) -> Block:
        start, span = self.at, self.source.span(self.at)
        parts = self.balanced("()", ";")
        source = self.chars[start : self.at].strip()
        self.close(end, "((", start)
        return (_alone(syntax.Arithmetic(parts, span), source, span),) if source else ()

    def _loop_body(self) -> Block:
        self._next()
        self.take(";")
        self._newlines()
        if self._accept("{"):
            return self._until("}")
        self._expect("do")
        return self._until("done")

    def _test(self) -> syntax.Test:
        span = self.source.span(self.at)
        words: list[Parts] = []
        self._newlines()
        while not self._accept("]]"):
            self.budget.spend()
            if words and syntax.bare(words[-1]) == "=~":
                words.append(self.balanced("()", " \t\n", quoted=False))
            elif operator := self.match(_TEST_OPERATOR):
                words.append((Literal(known(operator[0], span), False),))
            else:
                words.append(self._word())
            self._newlines()
        return syntax.Test(tuple(words), span)

    def _simple(self) -> syntax.Simple:
        start = end = self.at
        assignments: list[Assignment] = []
        words: list[Parts | Assignment] = []
        redirects, assigning = Redirects(), True
        while char := self._next():
            if words and char == "<" and (blank := self._blank(_ARGUMENT_BLANK)):
                words.append(blank)
            elif char in "<>&{0123456789" and (found := self.match(_REDIRECT)):
                redirects = self._redirect(found, redirects)
            elif char in "\n;&|)":
                break
            elif assigning and (assignment := self._assignment(_ASSIGNMENT)):
                (words if words else assignments).append(assignment)
            else:
                word = self._word()
                assigning = assigning if words else syntax.bare(word) in DECLARATIONS
                words.append(word)
            end = self.at
        if self.at == start:
            raise self._unexpected()
        span, following = self.source.span(start), self._next_line(end) if words else None
        return syntax.Simple(tuple(assignments), tuple(words), redirects, span, following)

    def _next_line(self, last_word_end: int) -> syntax.NextLine | None:
        if self._documents or not (found := continuation.NEXT_WORD.match(self.chars, self.at)):
            return None
        word = ShellParser(self.source.cut(*found.span("word")), self.budget, self.depth).parts("")
        cause, offset = continuation.cause(self.chars, last_word_end, self.at)
        span = self.source.span
        return syntax.NextLine(word, span(found.start("line")), cause, span(offset))

    def _blank(self, pattern: re.Pattern[str]) -> Parts:
        if not (found := self.match(pattern)):
            return ()
        reason = f"{found[0][:60]} is yet to be filled in"
        return (Literal(hole(reason, self.source.span(found.start())), True),)

    def _word(self) -> Parts:
        char, start = self._next(), self.at
        if char == "<" and (blank := self._blank(_ARGUMENT_BLANK)):
            return blank
        if char in "<>" and self.match(_PROCESS):
            return (self.substitution(start)._replace(body=()),)
        word = self.parts(WORD_ENDS)
        while self.at > start and self.chars[self.at - 1] in "?*+@!" and self.take("("):
            group = self.at - 1
            self.balanced("()")
            self.close(")", "parenthesis", group)
            word += (Literal(self.source.cut(group, self.at), False), *self.parts(WORD_ENDS))
        if self.at == start:
            raise self._unexpected()
        return word

    def _assignment(self, opening: re.Pattern[str]) -> Assignment | None:
        start = self.at
        if not (name := self.match(opening)):
            return None
        subscript = self.subscript(start) if self.take("[") else None
        append = self.take("+")
        if not self.take("="):
            self.at = start
            return None
        span = self.source.span(self.at)
        if not name[1] or not self.take("("):
            value = self._blank(_ASSIGNED_BLANK) or self.parts(WORD_ENDS)
            return Assignment(name[1], subscript, append, value, None, span)
        elements = []
        self._newlines()
        while not self.take(")"):
            elements.append(self._assignment(_ELEMENT) or self._word())
            self._newlines()
        return Assignment(name[1], subscript, append, (), tuple(elements), span)

    def _redirect(self, found: re.Match[str], redirects: Redirects) -> Redirects:
        descriptor, operator = found.groups()
        start, target = self.at, self._word()
        if operator == "<<<":
            return redirects._replace(stdin=[target])
        if operator.startswith("<<"):
            slot: list[Parts] = []
            self._documents.append((self.chars[start : self.at].strip(), operator == "<<-", slot))
            return redirects._replace(stdin=slot)
        if ">" in operator and descriptor in ("", "1"):
            return redirects._replace(silenced=True)
        return redirects


def _alone(command: Command, source: str, span: Span) -> Chain:
    return Chain((("", syntax.Pipeline((command,), False, source)),), span)
