"""Two threads against one, ten times the work against the usual, and the machine's own limit."""

import tracemalloc
from functools import partial

import torch

from benchmarks.timing import compare, digits, seconds
from plasticnets import PAULA, SAPIN
from plasticnets.decoding.onednn import linear
from plasticnets.paula.layers import Dense, Partition


def on_threads(count, call, *arguments):
    torch.set_num_threads(count)
    call(*arguments)


def peak_megabytes(call):
    """Of NumPy and Python, beyond the result."""
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return round((peak - kept) / 1e6, 1)


def main(options):
    images = digits(4096)
    for preset, count in [("paper-dense", 4096), ("paper-conv", 512), ("default", 4096)]:
        network = PAULA(preset=preset).fit(images)
        for x in (images[:count], (255 * images[:count]).byte()):
            runs = {f"{n} thread(s)": (partial(on_threads, n, network, x), count) for n in (2, 1)}
            compare(f"{preset}, an image of {x.dtype}", runs, rounds=9)
    torch.set_num_threads(options.threads)

    dense, many = PAULA(preset="paper-dense"), images.repeat(10, 1, 1, 1)
    widths = 722, 7480  # 10 and 100 times its synapses
    wide = [PAULA(preset="paper-dense", layers=[Partition(100), Dense(n, 0.25)]) for n in widths]
    agent = SAPIN("CartPole-v1", seed=0).learn(5000)
    for title, calls in {
        "images, paper-dense": [partial(dense, x) for x in (images, many)],
        "images, default": [partial(network, x) for x in (images, many)],
        "images, fit": [partial(network.fit, x) for x in (images, many)],
        "synapses": [partial(each, images[:64]) for each in (dense, wide[0])],
        "synapses, once more": [partial(each, images[:64]) for each in wide],
        "ticks": [partial(dense.run, images[:16], ticks, record=()) for ticks in (500, 5000)],
        "steps": [partial(agent.learn, steps) for steps in (2000, 20_000)],
    }.items():
        compare(f"ten times the {title}", dict(zip(("usual", "tenfold"), calls, strict=True)), rounds=3)
        print("  working memory in MB:", [peak_megabytes(call) for call in calls])

    limits(images)


def giga_a_second(operations, call):
    return round(operations / min(seconds(call) for _ in range(5)) / 1e9)


def limits(images):
    layer, x, block = torch.nn.Linear(2048, 2048), torch.randn(2048, 2048), torch.zeros(2**26)
    product = giga_a_second(2 * 2048**3, partial(linear, layer, x))
    copy = giga_a_second(2**28, partial(block[: 2**25].copy_, block[2**25 :]))
    print(f"this machine: {product} GFLOP/s in a matrix product, {copy} GB/s in a copy")
    for preset in ("paper-dense", "paper-conv"):
        network, x = PAULA(preset=preset), images[:1024]
        graph, spikes = network.graph, network.run(x).spikes[:, :-1].sum((0, 1))
        lit = (x.flatten(1)[:, graph["synapse_input"][graph["synapse_input"] >= 0]] > 0).sum() * 50
        heard = spikes[graph["terminal_neuron"][graph["synapse_terminal"][graph["synapse_terminal"] >= 0]]].sum()
        # Counted from the equations: about 25 operations for an active synapse, and 45 for a neuron.
        work = 25 * float(lit + heard) + 45 * 50 * len(x) * network.neurons
        print(f"  {preset}: {giga_a_second(work, partial(network, x))} GFLOP/s")
    on_noise = partial(PAULA(layers=[]).fit(images), torch.rand(64, 1, 28, 28))
    print(f"  a single layer, on noise: {giga_a_second(64 * 784 * 64 * (2 * 25 + 10), on_noise)} GFLOP/s")
