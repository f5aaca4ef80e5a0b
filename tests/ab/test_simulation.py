"""The small version of benchmarks/ab_simulation.py."""

import random
from math import sqrt

import pytest

from benchmarks import ab_simulation as simulation
from specgen.ab.decision import decide
from specgen.ab.metrics import BenchmarkOutput, MetricsReader
from specgen.ab.rounds import Bench, Pair, run_rounds
from specgen.ab.samples import Samples
from specgen.results.values import Values
from tests.support import shared

TRIALS = 120


@pytest.fixture(scope="module")
def results():
    return {model: simulation.simulate(model, TRIALS) for model in simulation.MODELS}


def test_targets_hold_within_the_sampling_error(results):
    checks = zip(simulation.TARGETS, simulation.check_targets(results), strict=True)
    for (quantity, *_, target), (what, worst, _, met) in checks:
        slack = 1 if quantity == "rounds" else 3 * sqrt(target * (100 - target) / TRIALS)
        assert met or abs(worst - target) <= slack, f"{what}: {worst}"


def test_the_noise_is_enough_to_fool_three_round_medians(results):
    assert results["10%"]["median alarm", 0, 12] > 50
    assert results["10%"]["alarm", 0, 12] <= 1
    assert results["10%"]["found", 34, 12] >= 99


def test_replayed_real_noise():
    means, windows = simulation.replay(shared("ab/perftest/noise-series.txt"))
    assert windows == 1441
    assert means["alarm", 0, 1] <= 1 < means["median alarm", 0, 1]
    assert means["found", 34, 1] > 95 > means["median found", 34, 1]


@pytest.mark.parametrize("seed", range(6))
def test_the_real_loop_reaches_the_simulated_decision(tmp_path, seed):
    """The simulation judges thirty rounds at once, where the product stops as soon as it can."""
    times = simulation.noisy_times(random.Random(seed), "bursty")[0]
    upcoming, slowdown = iter(times), 20 * (seed % 2)

    def side(factor):
        return lambda folder: BenchmarkOutput((), lambda: Values("none"), next(upcoming) * factor)

    bench = Bench(MetricsReader("time"), tmp_path, 0, None, print)
    pair = Pair(None, side(1), side(1 + slowdown / 100))
    samples = run_rounds(bench, [pair], Samples("a", "b"))
    base, head = simulation.deal(times, slowdown)
    rounds = decide(base, head, simulation.CRITERION, 1, 30).rounds
    assert [each.base["time"] for each in samples.rounds] == base[:rounds]
    assert [each.head["time"] for each in samples.rounds] == head[:rounds]
