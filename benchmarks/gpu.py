"""`forward` on CUDA, against the eager tick and SpikingJelly there."""

from functools import partial

import torch

from benchmarks import maps, peers
from benchmarks.paula import at_best
from benchmarks.timing import compare, digits
from plasticnets import PAULA

WORK = {
    "paper-dense": (digits, {"preset": "paper-dense"}, (64, 1024)),
    "paper-conv": (digits, {"preset": "paper-conv"}, (64, 1024)),
    "default, 32x32 colour": (lambda count: maps.pictures((3, 32, 32), count), {}, (16, 256)),
    "default, 500 ticks": (lambda count: torch.randn(count, 500, 1).cumsum(1), {}, (64, 1024)),
}


@torch.no_grad()
def measure(title):
    make, settings, batches = WORK[title]
    x = make(max(batches)).cuda()
    shape = x.shape[2:] if x.ndim == 3 else x.shape[1:]
    ours, eager = (PAULA(shape, seed=0, driver=driver, **settings).cuda() for driver in ("auto", "torch"))
    eager.load_state_dict(ours.fit(x).state_dict())
    jelly = peers.neurons().get("spikingjelly")
    peer = {
        "paper-dense": partial(peers.dense, jelly, device="cuda"),
        "default, 32x32 colour": partial(maps.ticked, jelly, eager),
    }
    for batch in batches:
        contenders = {"forward": (partial(ours, x[:batch]), batch)}
        contenders["the eager tick"] = partial(eager.run, x[:batch], record=()), batch
        if jelly and title in peer:
            mode, entry = at_best(peer[title], x, (batch,))
            contenders[f"spikingjelly, {mode}"] = entry
        compare(f"{title}, a sample in a batch of {batch}", contenders, rounds=3)


def main(_):
    if not torch.cuda.is_available():
        print("  skipped: no GPU")
        return
    for title in WORK:
        measure(title)
