"""How often `specgen ab` is right, on seeded noise and on replayed real noise.

    python benchmarks/ab_simulation.py [--trials N] [--noise FILE]

Every verdict comes from `specgen.ab.decision.decide`. Beside it, on the same data, is the usual
rule: run each side three times and compare the medians. Exits 1 if a target is missed.

A round is two runs, head first in the odd ones. The logarithm of a run's time is the sum of the
slowdown (on head, in the first metric only), a random walk that all metrics share, normal noise,
and ln 2 during a spike. Spikes hit 5% of values independently; in the bursty model they come in
stretches that hit all metrics at once.
"""

import argparse
import math
import random
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from specgen.ab.decision import DEFAULT_ROUNDS, Criterion, decide
from specgen.output.terminal import table

MODELS = {"2%": 0.02, "5%": 0.05, "10%": 0.10, "15%": 0.15, "bursty": 0.10}
SLOWDOWNS = (0, 5, 15, 20, 34)
METRICS = (1, 12)
RUNS = 2 * DEFAULT_ROUNDS
CRITERION = Criterion()
REAL_NOISE = Path(__file__).resolve().parents[2] / "shared/ab/perftest/noise-series.txt"

# Quantity, slowdown, metric counts, noise models, comparison, target. Rates are in percent.
TARGETS = (
    ("alarm", 0, METRICS, tuple(MODELS), "<=", 1),
    ("alarm", 5, METRICS, tuple(MODELS), "<=", 5),
    ("found", 34, (12,), ("2%", "5%", "10%"), ">=", 99),
    ("found", 34, (12,), ("bursty",), ">=", 97),
    ("found", 34, (12,), ("15%",), ">=", 93),
    ("found", 20, (12,), ("5%",), ">=", 98),
    ("found", 20, (12,), ("10%",), ">=", 75),
    ("passed", 20, METRICS, tuple(MODELS), "<=", 1),
    ("rounds", 0, (1,), ("5%",), "<=", 9),
    ("rounds", 0, (12,), ("5%",), "<=", 17),
    ("inconclusive", 0, (12,), ("5%",), "<=", 1),
    ("inconclusive", 0, (12,), ("10%",), "<=", 36),
)


def noisy_times(rng, model):
    """For each metric, the times of consecutive runs of unchanged code."""
    sigma, drift, slow = MODELS[model], 0.0, rng.random() < 0.15
    runs = []
    for _ in range(RUNS):
        drift += rng.gauss(0, 0.01)
        spikes = [slow if model == "bursty" else rng.random() < 0.05 for _ in range(max(METRICS))]
        runs.append([math.exp(drift + rng.gauss(0, sigma)) * (1 + spike) for spike in spikes])
        slow = rng.random() >= 0.17 if slow else rng.random() < 0.03
    return list(zip(*runs, strict=True))


def deal(times, slowdown):
    """Consecutive runs as (base, head), in the order head, base, base, head and so on."""
    base = [time for run, time in enumerate(times) if run % 4 in (1, 2)]
    head = [time * (1 + slowdown / 100) for run, time in enumerate(times) if run % 4 in (0, 3)]
    return base, head


def both_rules(times, slowdown, metrics):
    base, head = deal(times, slowdown)
    flagged = median(head[:3]) / median(base[:3]) > 1 + CRITERION.threshold
    return decide(base, head, CRITERION, metrics, DEFAULT_ROUNDS), flagged


def tally(counts, series):
    """Add one trial, at every slowdown, to `counts`."""
    metrics = len(series)
    unchanged = [both_rules(times, 0, metrics) for times in series[1:]]
    for slowdown in SLOWDOWNS:
        decisions, flags = zip(both_rules(series[0], slowdown, metrics), *unchanged, strict=True)
        verdicts = [decision.verdict for decision in decisions]
        events = {
            "alarm": "regression" in verdicts,
            "found": verdicts[0] == "regression",
            "passed": verdicts[0] == "pass",
            "inconclusive": "inconclusive" in verdicts and "regression" not in verdicts,
            "median alarm": any(flags),
            "median found": flags[0],
        }
        for quantity, happened in events.items():
            counts[quantity, slowdown, metrics] += 100 * happened
        counts["rounds", slowdown, metrics] += max(decision.rounds for decision in decisions)


def simulate(model, trials):
    """{(quantity, slowdown, metrics): mean over the trials}."""
    rng, counts = random.Random(f"specgen ab {model}"), Counter()
    for _ in range(trials):
        series = noisy_times(rng, model)
        for metrics in METRICS:
            tally(counts, series[:metrics])
    return {key: count / trials for key, count in counts.items()}


def replay(path):
    """The same means over every window of a file of consecutive throughputs, and their number."""
    times = [1 / float(word) for word in path.read_text().split()]
    windows = [times[start : start + RUNS] for start in range(len(times) - RUNS + 1)]
    counts = Counter()
    for window in windows:
        tally(counts, [window])
    return {key: count / len(windows) for key, count in counts.items()}, len(windows)


def check_targets(results):
    """(description, worst figure, target, whether it is met) for each target."""
    for quantity, slowdown, sizes, models, comparison, target in TARGETS:
        figures = [results[model][quantity, slowdown, size] for model in models for size in sizes]
        worst = max(figures) if comparison == "<=" else min(figures)
        met = worst <= target if comparison == "<=" else worst >= target
        scope = f"{' or '.join(map(str, sizes))} metrics, noise {' '.join(models)}"
        yield f"{quantity} at +{slowdown}%, {scope}", worst, f"{comparison} {target}", met


def figure_rows(results):
    for metrics in METRICS:
        cells = {name: means for name, means in results.items() if ("alarm", 0, metrics) in means}
        lines = [
            (prefix + ("alarm" if slowdown <= 15 else "found"), slowdown)
            for slowdown in SLOWDOWNS
            for prefix in ("", "median ")
        ]
        lines += [("passed", 15), ("passed", 20), ("inconclusive", 0), ("rounds", 0)]
        for quantity, slowdown in lines:
            figures = [
                f"{cells[name][quantity, slowdown, metrics]:.2f}" if name in cells else "-"
                for name in results
            ]
            yield [metrics, f"+{slowdown}%", quantity, *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--trials", type=int, default=4000, help="per noise model")
    parser.add_argument("--noise", type=Path, default=REAL_NOISE, help="throughputs, one a line")
    options = parser.parse_args()
    results = {model: simulate(model, options.trials) for model in MODELS}
    print(f"{options.trials:,} trials per model, threshold 15%, at most {DEFAULT_ROUNDS} rounds")
    if options.noise.is_file():
        results["real"], windows = replay(options.noise)
        print(f"real: {windows:,} overlapping windows of {options.noise.name}")
    else:
        print(f"real noise was not replayed: there is no {options.noise}")
    print("alarm: any metric flagged. found, passed: the slowed one. median: the three-round rule")
    header = ["metrics", "slowdown", "percent, or mean rounds", *results]
    print("", *table(header, list(figure_rows(results)), right=results), "", sep="\n")
    checks = list(check_targets(results))
    rows = [[what, f"{x:.2f}", goal, "met" if met else "MISSED"] for what, x, goal, met in checks]
    print(*table(["target", "worst", "needs", ""], rows, right=["worst"]), sep="\n")
    return int(not all(met for *_, met in checks))


if __name__ == "__main__":
    sys.exit(main())
