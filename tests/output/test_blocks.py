from specgen.core import limits
from specgen.output.blocks import Bullets, Paragraph, Section, Styled, Table, Verbatim, as_text
from specgen.output.html import as_html
from specgen.output.markdown import as_markdown

REPORT = [
    Section("Failed", [Bullets("crash", ["a", "b", "c"], most=2), Verbatim(["x  = 1"], "sh")]),
    Table(("Status", "Jobs"), [(Styled("ok", "green"), "7"), ("waiting", "12")], ("Jobs",)),
    Paragraph("19 jobs", "bold"),
]
ODD = "<b>|@team\x1b[2J```"
ODD_REPORT = [
    Section(ODD, [Paragraph(ODD), Bullets(ODD, [ODD])], folded=True),
    Section(ODD, [Table((ODD,), [(ODD,), (Styled(ODD, "red"),)])]),
]


def test_text_is_indented_and_aligned():
    assert as_text(REPORT).splitlines() == [
        "Failed",
        "  crash",
        "    a",
        "    b",
        "    and 1 more",
        "  x  = 1",
        "",
        "STATUS   JOBS",
        "ok          7",
        "waiting    12",
        "",
        "19 jobs",
    ]


def test_a_colour_does_not_move_a_column():
    assert "<green>ok          7" in as_text(REPORT, lambda text, style: f"<{style}>{text}")


def test_markdown_has_the_same_parts():
    assert as_markdown(REPORT).split("\n\n") == [
        "### Failed",
        "crash",
        "- a\n- b\n- and 1 more",
        "```sh\nx  = 1\n```",
        "| Status | Jobs |\n|---|--:|\n| ok | 7 |\n| waiting | 12 |",
        "**19 jobs**",
    ]


def test_users_text_stays_text():
    page, comment = as_html(ODD, ODD, [*ODD_REPORT, Verbatim([ODD])]), as_markdown(ODD_REPORT)
    assert page.count("&lt;b&gt;") == 13 and "<b>" not in page
    assert "<b>" not in comment and "@team" not in comment
    assert "\x1b" not in page + comment + as_text(ODD_REPORT)
    assert as_markdown([Verbatim([ODD])]).startswith("````\n")


def test_a_long_report_fits_in_a_comment_and_says_what_it_left_out():
    rows = [(f"job-{number}",) for number in range(20_000)]
    text = as_markdown([Table(("Job",), rows), Paragraph("the end")])
    assert len(text) <= limits.MARKDOWN_CHARACTERS
    assert text.endswith("more rows.\n\nthe end")
    text = as_markdown([Section("All", [Verbatim(row) for row in rows])])
    assert len(text) <= limits.MARKDOWN_CHARACTERS
    assert text.endswith("too long for a comment.")
