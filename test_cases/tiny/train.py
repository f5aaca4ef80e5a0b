#!/usr/bin/env python3
"""A character-level language model small enough to train on a CPU with the standard library.

It embeds the last few characters, passes them through one tanh layer and predicts the next
one. The same arguments give the same curve, and a run resumed from a checkpoint continues it.
"""

import argparse
import json
import math
import random
import time
from operator import mul
from pathlib import Path

CORPUS = (
    "a test that never runs finds no fault. a test that always passes finds no fault either. "
    "the loss of a small model falls step by step, and the same seed gives the same steps. "
    "when the curve moves, the code has changed or the machine has, and the test says which. "
)
ALPHABET = sorted(set(CORPUS))
TOKENS = [ALPHABET.index(character) for character in CORPUS]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seq-length", type=int, required=True, help="characters of context")
    parser.add_argument("--embedding-size", type=int, required=True)
    parser.add_argument("--hidden-size", type=int, required=True)
    parser.add_argument("--global-batch-size", type=int, required=True)
    parser.add_argument("--train-iters", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--momentum", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=1234)
    parser.add_argument("--save-interval", type=int, help="steps between checkpoints")
    parser.add_argument("--load", type=Path, help="a checkpoint to resume from")
    parser.add_argument("--output", type=Path, required=True, help="folder for the results")
    return parser.parse_args()


def initial_weights(args):
    generator = random.Random(args.seed)

    def matrix(rows, columns):
        scale = 2 / math.sqrt(columns)
        return [[(generator.random() - 0.5) * scale for _ in range(columns)] for _ in range(rows)]

    return {
        "embedding": matrix(len(ALPHABET), args.embedding_size),
        "hidden": matrix(args.hidden_size, args.seq_length * args.embedding_size),
        "output": matrix(len(ALPHABET), args.hidden_size),
    }


def zeros_like(weights):
    return {name: [[0.0] * len(row) for row in rows] for name, rows in weights.items()}


def batch(args, step):
    """Seeded by the step, so that a resumed run sees the same data."""
    generator = random.Random(args.seed * 1_000_003 + step)
    for _ in range(args.global_batch_size):
        start = int(generator.random() * (len(TOKENS) - args.seq_length))
        yield TOKENS[start : start + args.seq_length], TOKENS[start + args.seq_length]


def times(rows, vector):
    return [math.fsum(map(mul, row, vector)) for row in rows]


def add_outer(rows, left, right):
    for row, factor in zip(rows, left, strict=True):
        row[:] = [total + factor * value for total, value in zip(row, right, strict=True)]


def backpropagate(weights, gradients, context, target):
    """Add one sample's gradient, and return its loss."""
    inputs = [value for token in context for value in weights["embedding"][token]]
    hidden = [math.tanh(value) for value in times(weights["hidden"], inputs)]
    logits = times(weights["output"], hidden)
    peak = max(logits)
    log_total = peak + math.log(math.fsum(math.exp(logit - peak) for logit in logits))

    d_logits = [math.exp(logit - log_total) for logit in logits]
    d_logits[target] -= 1
    d_hidden = times(zip(*weights["output"], strict=True), d_logits)
    d_hidden = [d * (1 - h * h) for d, h in zip(d_hidden, hidden, strict=True)]
    d_inputs = iter(times(zip(*weights["hidden"], strict=True), d_hidden))
    add_outer(gradients["output"], d_logits, hidden)
    add_outer(gradients["hidden"], d_hidden, inputs)
    for token in context:
        row = gradients["embedding"][token]
        row[:] = [total + next(d_inputs) for total in row]
    return log_total - logits[target]


def train_step(args, state):
    weights, size = state["weights"], args.global_batch_size
    gradients = zeros_like(weights)
    losses = [backpropagate(weights, gradients, *sample) for sample in batch(args, state["step"])]
    for name in weights:
        rows = zip(weights[name], state["velocity"][name], gradients[name], strict=True)
        for row, velocity, gradient in rows:
            for index, total in enumerate(gradient):
                velocity[index] = args.momentum * velocity[index] + total / size
                row[index] -= args.lr * velocity[index]
    norm = math.hypot(*(value for rows in gradients.values() for row in rows for value in row))
    return {"lm loss": math.fsum(losses) / size, "grad-norm": round(norm / size, 6)}


def main():
    args = parse_arguments()
    if args.load:
        state = json.loads(args.load.read_text())
    else:
        weights = initial_weights(args)
        state = {"step": 0, "weights": weights, "velocity": zeros_like(weights)}
    (args.output / "checkpoints").mkdir(parents=True, exist_ok=True)
    with open(args.output / "metrics.jsonl", "w", buffering=1) as log:
        while state["step"] < args.train_iters:
            step = state["step"] = state["step"] + 1
            started = time.perf_counter()
            metrics = train_step(args, state)
            metrics["iteration-time"] = time.perf_counter() - started
            print(json.dumps({"step": step, **metrics}), file=log)
            print(f"step {step}/{args.train_iters}: lm loss {metrics['lm loss']:.5f}", flush=True)
            if args.save_interval and step % args.save_interval == 0:
                (args.output / "checkpoints" / f"{step}.json").write_text(json.dumps(state))


if __name__ == "__main__":
    main()
