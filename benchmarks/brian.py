"""PAULA against the same model in Brian2's C++ standalone mode, which runs in a Python of its own."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import ROUNDS, digits, report, seconds
from plasticnets import PAULA

BATCHES = {"paper-dense": (4, 16, 64), "paper-conv": (1, 4)}
_SPIKES_THAT_MAY_DIFFER = 0.002  # float32 sums in another order


def main(options):
    if options.brian_python is None:
        print("  skipped: name a Python that has Brian2 with --brian-python")
        return
    many = digits(1024)  # all different, since copies would share their active synapses
    for preset, batches in BATCHES.items():
        network, found = PAULA(preset=preset), []
        for batch in batches:
            images = digits(batch)
            with tempfile.TemporaryDirectory() as folder:
                np.savez(
                    Path(folder, "network"),
                    images=images.flatten(1),
                    **network.graph,
                    **network.network.constants._asdict(),
                )
                command = [options.brian_python, Path(__file__).with_name("brian_model.py"), folder]
                with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as brian:
                    warm_up = json.loads(brian.stdout.readline())
                    expected = network.run(images).spikes.numpy()
                    differing = (np.load(Path(folder, "spikes.npy")) != expected).sum()
                    if differing > _SPIKES_THAT_MAY_DIFFER * expected.sum():
                        raise RuntimeError(f"the Brian2 model differs in {differing} of {expected.sum():.0f} spikes")
                    ours, theirs = [], []
                    for _ in range(ROUNDS):
                        ours.append(seconds(partial(network, many), 3) / len(many))
                        print(file=brian.stdin, flush=True)
                        theirs.append(json.loads(brian.stdout.readline()) / batch)
            note = f"build {warm_up:.0f} s; {differing} of {expected.sum():.0f} spikes differ"
            found.append((np.median(theirs) / np.median(ours), batch, ours, theirs, note))
        _, batch, ours, theirs, note = min(found)
        print(f"{preset}, an image")
        report("fused", ours, ours, "")
        report(f"Brian2 standalone, its best batch: {batch}", theirs, ours, note)
