"""Modules that lie in several folders, as on `sys.path`."""

from specgen.python.files import Files
from specgen.python.reader import Reader


def test_a_namespace_package_may_have_parts_in_several_folders_and_parts_that_are_absent(tmp_path):
    for path, text in {
        "src/space/one/__init__.py": "from .limits import MOST\n",
        "src/space/one/limits.py": "MOST = 4\n",
        "tools/check.py": "from space.one import MOST\nfrom space.two import SIZE\n"
        "def check():\n    assert SIZE <= MOST\n",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    reader = Reader(Files(tmp_path, search=["tools", "src"]), {"space.two.SIZE": 5})
    outcome = reader.follow(lambda run: reader.call(run, "check", "check"))
    assert [each.place for each in outcome.refusals] == ["tools/check.py:4"]
