"""The published networks against their own torch tick and against other spiking libraries."""

from functools import partial

import torch

from benchmarks import peers
from benchmarks.timing import compare, digits, seconds
from plasticnets import PAULA


def at_best(make, images, batches):
    """A peer, eager or compiled, at whichever batch size is quickest for it."""
    options = []
    for compiled in (False, True):
        for batch in batches:
            torch.compiler.reset()
            call = partial(make(compiled=compiled), images[:batch])
            call()
            options.append((min(seconds(call) for _ in range(7)) / batch, compiled, batch))
    _, compiled, batch = min(options)
    return f"{'compiled' if compiled else 'eager'}, batch {batch}", (
        partial(make(compiled=compiled), images[:batch]),
        batch,
    )


def main(_):
    images, libraries = digits(4096), peers.neurons()
    torch._dynamo.config.recompile_limit = 64
    for preset, batch in [("paper-dense", 256), ("paper-conv", 32)]:
        fused, eager, compiled = (PAULA(preset=preset, driver=driver) for driver in ("auto", "torch", "compiled"))
        contenders = {"fused, batch 1024": (partial(fused, images[:1024]), 1024)}
        for name, make in libraries.items() if preset == "paper-dense" else ():
            mode, entry = at_best(partial(peers.dense, make), images, (256, 1024, 2048, 4096))
            contenders[f"{name}, static, {mode}"] = entry
        contenders[f"torch tick, eager, batch {batch}"] = partial(eager, images[:batch]), batch
        contenders[f"torch tick, torch.compile, batch {batch}"] = partial(compiled, images[:batch]), batch
        compare(f"{preset}, an image", contenders)
        one_at_a_time(preset, fused, eager, images[:1])


def one_at_a_time(preset, fused, eager, image):
    state = fused.run(image, 20, record=()).state
    compare(
        f"{preset}, one image",
        {"fused": partial(fused, image), "torch tick, eager": partial(eager.run, image, record=())},
    )
    compare(
        f"{preset}, one step",
        {"fused": partial(fused.step, image, state), "torch tick, eager": partial(eager.step, image, state)},
    )
