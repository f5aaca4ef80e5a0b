from tests.projects import FILES, GOLDEN, RECIPE, project
from tests.support import commit_all, git, write_tree

OTHER = GOLDEN.replace("h100", "gb200")
TWO_PLATFORMS = {
    **FILES,
    RECIPE: FILES[RECIPE] + "        platforms: [dgx_h100, dgx_gb200]\n",
    OTHER: FILES[GOLDEN].replace("10.5", "10.6"),
    "Dockerfile": "FROM pytorch:25.01\n",
}


def old(specgen, root):
    report = specgen(root, "audit", "--format", "json").json
    return [(e["platform"], e["golden"]) for e in report["older_than_image"]], report["unchecked"]


def test_a_golden_that_a_new_image_left_behind_is_listed_by_platform(specgen, tmp_path):
    root = project(tmp_path / "full", files=TWO_PLATFORMS)
    commit_all(root)
    assert old(specgen, root) == ([], [])
    refreshed = FILES[GOLDEN].replace("10.25", "10.26")
    write_tree(root, {"Dockerfile": "FROM pytorch:25.06\n", GOLDEN: refreshed})
    commit_all(root, "Take the June image")
    assert old(specgen, root) == ([("dgx_gb200", OTHER)], [])
    assert (
        "1 golden of dgx_gb200: Dockerfile is new since"
        in specgen(root, "audit", "--show", "old-goldens").stdout
    )

    git(tmp_path, "clone", "-q", "--depth=1", root.as_uri(), "shallow")
    listed, [reason] = old(specgen, tmp_path / "shallow")
    assert not listed and "shallow" in reason

    write_tree(root, {OTHER: refreshed})
    assert old(specgen, root) == ([], [])


def test_without_a_file_for_the_image_the_audit_says_so(specgen, tmp_path):
    commit_all(project(tmp_path))
    [reason] = old(specgen, tmp_path)[1]
    assert "1 golden" in reason and "`image_file`" in reason
    settings = FILES["specgen.yaml"] + "image_file: tag.{environment}\n"
    for tag in "12":
        commit_all(write_tree(tmp_path, {"specgen.yaml": settings, "tag.dev": tag}))
    assert old(specgen, tmp_path) == ([("dgx_h100", GOLDEN)], [])
