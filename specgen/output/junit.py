"""Writes JUnit XML, as GitLab, Jenkins and GitHub's report actions read it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from specgen.core.wording import strip_ansi

Outcome = Literal["passed", "failed", "error", "skipped"]

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Case(NamedTuple):
    name: str
    classname: str
    outcome: Outcome
    message: str = ""
    """One line on why it did not pass."""
    details: str = ""
    seconds: float | None = None
    output: str = ""


def junit_xml(name: str, cases: Sequence[Case]) -> str:
    """One test suite called `name`. Colour codes and control characters are dropped."""
    from xml.etree import ElementTree

    outcomes = [case.outcome for case in cases]
    totals = {
        "name": _clean(name),
        "tests": str(len(cases)),
        "failures": str(outcomes.count("failed")),
        "errors": str(outcomes.count("error")),
        "skipped": str(outcomes.count("skipped")),
        "time": f"{sum(case.seconds or 0 for case in cases):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for case in cases:
        element = ElementTree.SubElement(
            suite,
            "testcase",
            name=_clean(case.name),
            classname=_clean(case.classname),
            time=f"{case.seconds or 0:.3f}",
        )
        if tag := _ELEMENTS.get(case.outcome):
            child = ElementTree.SubElement(element, tag, message=_clean(case.message))
            # GitLab shows the text and not the attribute.
            child.text = _clean(case.details or case.message)
        if case.output:
            ElementTree.SubElement(element, "system-out").text = _clean(case.output)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _clean(text: str) -> str:
    return _NOT_XML.sub("", strip_ansi(text))
