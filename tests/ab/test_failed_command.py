"""A failed command is not hidden by the next one."""


def test_a_failed_build_does_not_measure_the_old_program(specgen, tmp_path):
    bench = "echo '{\"ms\": 5}'"
    result = specgen(tmp_path, "ab", "--base", bench, "--head", f"false; {bench}", "--out", "perf")
    assert result.status == 1 and "head failed: exit status 1" in result.stdout
