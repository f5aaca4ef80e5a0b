import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specgen.ab.metrics import BenchmarkOutput, MetricsReader, read_values
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.results.readers.patterns import compile_pattern
from specgen.results.readers.ucx_perftest import read_perftest
from specgen.results.values import from_json, is_number
from tests.support import shared

UCX_HEADER = (
    "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr"
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    log = tmp_path_factory.mktemp("output") / "stdout.log"

    def call(source, text, *patterns):
        log.write_bytes(text if isinstance(text, bytes) else text.encode())
        found = MetricsReader(source, tuple(map(compile_pattern, patterns))).read(
            BenchmarkOutput((log,), None, 0)
        )
        return {name: value for name, value in found.items() if is_number(value)}

    return call


@pytest.mark.parametrize(
    ("text", "metrics"),
    [
        ('starting\n{"a": 9}\n{"a": 1, "b": 2.5}\n\n', {"a": 1, "b": 2.5}),
        ('{"a": {"b": 1}, "c": [1, 9, 2], "d": "1e-3"}', {"a.b": 1, "c": 2, "d": 0.001}),
        (
            '{"a": 1, "host": "x", "ok": true, "b": null, "c": NaN, "d": [1, NaN], "e": []}',
            {"a": 1},
        ),
        ('{"a": 1, "b": 1' + "0" * 400 + "}", {"a": 1}),
        ('log\n{\n  "a": {\n    "b": 1\n  }\n}\n', {"a.b": 1}),
        ('{\n  "a": 1\n}', {"a": 1}),
        (
            '{"a": "100.0 ms", "b": ["9s", "11s"], "c": "93%", "sha": "12ab", "v": "1.2.3"}',
            {"a (ms)": 100, "b (s)": 10, "c (%)": 93},
        ),
        ('50%\r100%\r\x1b[32m{"a": 1}\x1b[0m\r\n', {"a": 1}),
        (b'\xff\x00\xfa binary\n{"a": 1}', {"a": 1}),
        ('{"é": 1}'.encode("utf-16"), {"é": 1}),
        ('{"a": 1}'.encode("utf-8-sig"), {"a": 1}),
    ],
)
def test_json(read, text, metrics):
    assert read("json", text) == metrics


@pytest.mark.parametrize(
    ("text", "metrics"),
    [
        ("latency,rate\n1.5,300\n", {"latency": 1.5, "rate": 300}),
        ("latency\n1.5\n", {"latency": 1.5}),
        ("a,1\nb,2\n", {"a": 1, "b": 2}),
        ("metric,value\na,1\nb,2\n", {"a": 1, "b": 2}),
        ("test,ms,unit\na,1,x\nb,2,y\n", {"a.ms": 1, "b.ms": 2}),
        ("size,ms\n8,1.5\n64,2.5\n", {"size=8.ms": 1.5, "size=64.ms": 2.5}),
        ("size,ms,algo\n8,1.5,ring\n64,2.5,tree\n", {"size=8.ms": 1.5, "size=64.ms": 2.5}),
        ("rate,ms,op\n90,1,a\n30,2,b\n", {"a.rate": 90, "a.ms": 1, "b.rate": 30, "b.ms": 2}),
        ("x,ms,at\n8,1,10:00\n64,2,10:01\n", {"x=8.ms": 1, "x=64.ms": 2}),
        ("test,n,time\na,1,100ms\n", {"a.n": 1, "a.time (ms)": 100}),
        ("op,size,ms\nput,8,1\nput,64,2\n", {"put/size=8.ms": 1, "put/size=64.ms": 2}),
        ("Results, today\n\ntest;ms\r\na;0,5\r\nb;1,25\r\n", {"a.ms": 0.5, "b.ms": 1.25}),
        ('test\tms\na\t1\nworking\nb\t"1,234.5"\n', {"a.ms": 1, "b.ms": 1234.5}),
        ('test,ms\n"a, b",1\n', {"a, b.ms": 1}),
        ("test,ms\na,n/a\nb,2\nc,FAILED\nd,nan\n", {"b.ms": 2}),
        ("test,ms\na,FAILED\nb,2\n", {"b.ms": 2}),
        ("test,ms\na,OOM\nb,2\n", {"b.ms": 2}),
        ("ms,size\n1.5,8\n2.5,64\n", {"size=8.ms": 1.5, "size=64.ms": 2.5}),
        ("n,k,ms\n8,1,3\n8,2,4\n", {"n=8/k=1.ms": 3, "n=8/k=2.ms": 4}),
        ("test,time\n,ms\na,1\n", {"a.time": 1}),
        (",time\na,1\n", {"a.time": 1}),
        ("Title,,\ntest,ms,mb\na,1,2\n", {"a.ms": 1, "a.mb": 2}),
        ("test,ms,\na,1,\nb,2,\n", {"a.ms": 1, "b.ms": 2}),
    ],
)
def test_csv(read, text, metrics):
    assert read("csv", text) == metrics


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ("json", "", "last line of its output is empty"),
        ("json", '{"a": 1}\ndone', "is 'done', not a JSON object"),
        ("json", 'log\n{\n  "a": 1\n  "b": 2\n}', "line 3 of the object .*Expecting ','"),
        ("json", "[1]", "not a JSON object"),
        ("json", '{"a":' * 100_000, "not a JSON object"),
        ("json", '{"a":' * 20 + "1" + "}" * 20, "nests deeper"),
        ("json", json.dumps(dict.fromkeys(range(2001), 1)), "limit of 2,000 metrics"),
        ("csv", "nothing here", "no CSV row"),
        ("csv", "1,2\n", "has no header"),
        ("csv", "a,b\n1.5,2\n1.6,3\n", "no column tells apart"),
        ("csv", "a,a\n1,2\n", "gives 'a' again"),
        ("csv", "t,ms\na,1\nb,2\nc,0,5\n", "line 4 of the output has 3 cells"),
        ("csv", "t,time,n\na,1.5 ms,1\n", "has '1.5 ms' for a number"),
        ("csv", "t,n\na,300\nb,4 000\n", "has '4 000' for a number"),
        ("csv", "t;a;b\nx;1,5;4.000\n", "has '4.000' for a number"),
        ("csv", "1," * 200_000, "longer than the limit"),
        ("csv", "t;ms\na;1,234\n", "decimals or thousands"),
        ("csv", "a,1\n" * (limits.BENCHMARK_CSV_LINES + 1), "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_output_of_another_form_names_the_cause(read, source, text, message):
    with pytest.raises(SpecgenError, match=message):
        read(source, text)


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("test,ms\na,FAILED\nb,2\nc,\nd,no device\n", "a.ms, c.ms, d.ms"),
        ("test,ms,mb\n,ms,MB\na,1,2\nb,timeout\ntest,ms,mb\nDone, bye\n", "b.ms, b.mb"),
        ("test,ms,mb\na,1,n/a\n", "a.mb"),
    ],
)
def test_a_row_or_column_without_a_number_is_said(specgen, tmp_path, table, names):
    (tmp_path / "table").write_text(table)
    sides = ("--base", "cat table", "--head", "cat table")
    result = specgen(tmp_path, "ab", *sides, "--read=csv", "--rounds=1")
    assert f"no run has a number for it: {names}\n" in result.stdout + result.stderr


def test_json_after_a_log_of_any_size(read):
    assert read("json", "é log\n" * 1_000_000 + '{"a": 1}') == {"a": 1}


def test_named_groups(read):
    text = "step 9 ms\nstep 2 ms\nstep 3 ms\nput: 5 MB/s\nget: 1,234.5 MB/s\n"
    patterns = r"^step (?<step>\S+)", r"(?P<name>\w+): (?P<value>\S+) MB/s", "(?P<absent>xyz)"
    assert read("regex", text, *patterns) == {"step": 3, "put": 5, "get": 1234.5}
    with pytest.raises(SpecgenError, match="`word` matched 'ms', not a number"):
        read("regex", text, "(?P<word>ms)")


@pytest.mark.parametrize(("pattern", "message"), [("(", "not a regular"), (r"(\d+)", "no named")])
def test_bad_patterns(pattern, message):
    with pytest.raises(SpecgenError, match=message):
        compile_pattern(pattern)


def batch(latency, small, large):
    return {
        "tag_lat_8.latency": latency,
        "tag_bw_1k.bandwidth": small,
        "put_bw_64k.bandwidth": large,
    }


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("table", {"tag_match_65536.bandwidth": 6050.50}),
        ("final", {"tag_match_8.latency": 0.028}),
        ("csv", {"tag_match_8.latency": 0.026}),
        ("csv-final", {"tag_match_8.latency": 0.027}),
        ("threads", {"tag_match_8.bandwidth": 71.01}),
        ("batch-table", batch(0.027, 11465.36, 35419.84)),
        ("batch-final", batch(0.028, 10382.89, 40534.39)),
        ("batch-csv-final", batch(0.027, 10739.24, 21480.96)),
    ],
)
def test_real_perftest_output(name, metrics):
    assert read_perftest(shared(f"ab/perftest/{name}.txt").read_text()) == metrics


def test_perftest_that_died_reports_nothing():
    text = shared("ab/perftest/table.txt").read_text()
    assert read_perftest(text[: text.index("Final:")]) == {}
    assert read_perftest(text[: text.index("8709.68")]) == {}


def test_perftest_with_two_batch_files_threads_and_repeats():
    text = f"""t.in,sizes.in,{UCX_HEADER}
        bw,1024,2000,0.1,0.1,0.1,9.00,8.00,7,6
        {UCX_HEADER}
        [thread 0]149462,7.085,6.706,6.706,9319.33,9319.33,149109,149109
        10000,0.071,213.90,28036804
        {UCX_HEADER}
        10000,0.072,213.90,28036804"""
    expected = {"bw/1024.bandwidth": 8, "test.latency": 0.071, "test#2.latency": 0.072}
    assert read_perftest(text) == expected


def test_results_keep_performance_and_drop_the_first_step():
    steps = {"values": {"1": 90, "2": 2, "3": "nan", "4": 4}}
    names = ("iteration-time", "lm loss", "throughput", "perf/mfu/actor", "mem-allocated-bytes")
    curves = dict.fromkeys((*names, "throughput vs samples"), steps)
    output = BenchmarkOutput((), lambda: from_json(curves, "results"), 0)
    reader = MetricsReader("results")
    assert reader.read(output) == {name: 3 for name in names if name != "lm loss"}
    assert reader._replace(every_result=True).read(output) == dict.fromkeys(names, 3)
    assert list(filter(reader.is_throughput, names)) == ["throughput", "perf/mfu/actor"]


def test_inference_and_benchmark_results():
    inference = {"0": {"generated_tokens": [1]}, "throughput": [1, 50, 60]}
    assert read_values(from_json(inference, "results")) == {"throughput": 55}
    benchmark = {"batch_8": {"avg_latency_ms": 4}}
    assert read_values(from_json(benchmark, "results")) == {"batch_8.avg_latency_ms": 4}


PIECES = [
    *'a1,;\t\n"{}[]:.-+|#\0 ',
    "nan",
    "1e999",
    "0,5",
    "Final:",
    UCX_HEADER,
    "| # iterations |",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_output_gives_finite_metrics_or_a_message(read, text):
    for source in ("json", "csv", "ucx"):
        try:
            metrics = read(source, text)
        except SpecgenError:
            continue
        json.dumps(metrics, allow_nan=False)
