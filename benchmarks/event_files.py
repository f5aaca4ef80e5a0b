"""How fast specgen reads TensorBoard event files, beside TensorBoard's own reader.

    python benchmarks/event_files.py [--scalars N] [--runs N]

Both sides are whole processes that read the same file and print every value as JSON, and they
take turns. The figure is the ratio of their median wall times. Exits 1 if the values differ or
specgen is less than 3 times as fast. Needs the tensorboard package, from the `test` extra.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from specgen.output.terminal import table

TARGET = 3
TAGS = [f"metric {number}" for number in range(10)]
# The first is how Megatron-LM reads its results. That reader takes tensors for no scalars.
READERS = {
    "torch": """
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], {"scalars": 0}).Reload()
curves = {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in events.Tags()["scalars"]}
""",
    "tensor": """
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
events = EventAccumulator(sys.argv[1], {"tensors": 0}).Reload()
curves = {
    tag: {e.step: make_ndarray(e.tensor_proto).item() for e in events.Tensors(tag)}
    for tag in events.Tags()["tensors"]
}
""",
}


def write_events(folder, style, count):
    generator = random.Random(0)
    with open(folder / "events.out.tfevents.1.host", "wb") as stream:
        writer = RecordWriter(stream)
        writer.write(Event(wall_time=1, file_version="brain.Event:2").SerializeToString())
        for index in range(count):
            step, position = divmod(index, len(TAGS))
            tag, value = TAGS[position], generator.random()
            if style == "tensor":
                summary = scalar_pb(tag, value)
            else:
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            writer.write(Event(wall_time=1, step=step + 1, summary=summary).SerializeToString())


def timed(command, folder):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started, json.loads(done.stdout)


def measure(style, count, runs):
    """The median seconds of TensorBoard and of specgen."""
    with tempfile.TemporaryDirectory() as folder:
        write_events(Path(folder), style, count)
        program = f"import json, sys\n{READERS[style]}\nprint(json.dumps(curves, indent=4))"
        theirs, ours = [], []
        for _ in range(runs):
            seconds, expected = timed([sys.executable, "-c", program, "."], folder)
            theirs.append(seconds)
            extract = [sys.executable, "-m", "specgen", "golden", "extract", "."]
            seconds, golden = timed(extract, folder)
            ours.append(seconds)
            found = {tag: entry["values"] for tag, entry in golden.items()}
            if found != expected or sum(map(len, found.values())) != count:
                sys.exit(f"the readers disagree on {style}-style events")
    return median(theirs), median(ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scalars", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    times = {style: measure(style, args.scalars, args.runs) for style in READERS}
    header = ("WRITER", "TENSORBOARD", "SPECGEN", "RATIO")
    rows = [(style, f"{a:.2f}s", f"{b:.2f}s", f"{a / b:.1f}x") for style, (a, b) in times.items()]
    print("\n".join(table(header, rows, right=header[1:])))
    return int(any(theirs < TARGET * ours for theirs, ours in times.values()))


if __name__ == "__main__":
    sys.exit(main())
