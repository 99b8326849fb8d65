"""Timing contenders side by side."""

import time
from statistics import median

import torch

from plasticnets.experiments import data

ROUNDS = 5


def digits(count):
    return data.load("sample").split(count, seed=0)[0] / 255


def seconds(call, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / repeats


def pretty(duration):
    return next(
        f"{duration / size:.3g} {unit}"
        for size, unit in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
        if duration >= size
    )


def compare(title, contenders, rounds=ROUNDS):
    """Each contender is a call, or a call and how many items it handles. Ratios are to the first, round by round."""
    entries = {name: entry if isinstance(entry, tuple) else (entry, 1) for name, entry in contenders.items()}
    first = {name: seconds(call) for name, (call, _) in entries.items()}
    repeats = {name: max(1, int(0.05 / seconds(call))) for name, (call, _) in entries.items()}
    times = {name: [] for name in entries}
    for _ in range(rounds):
        for name, (call, items) in entries.items():
            times[name].append(seconds(call, repeats[name]) / items)
    print(title)
    for name in entries:
        report(name, times[name], next(iter(times.values())), f"first call {pretty(first[name])}")


def report(name, times, ours, note):
    ratios = [own / other for own, other in zip(times, ours, strict=True)]
    ratio = "" if times is ours else f"{median(ratios):.3g}x [{min(ratios):.3g}, {max(ratios):.3g}]"
    print(f"  {name:<44}{pretty(median(times)):>10}  {ratio:<24}{note}")
