"""The compiled tick on CUDA, against the eager one there."""

from functools import partial

import torch

from benchmarks.timing import compare, digits
from plasticnets import PAULA


def main(_):
    if not torch.cuda.is_available():
        print("  skipped: no GPU")
        return
    for preset in ("paper-dense", "paper-conv"):
        for batch in (64, 1024):
            images = digits(batch).cuda()
            networks = {driver: PAULA(preset=preset, driver=driver).cuda() for driver in ("auto", "torch")}
            compare(
                f"{preset}, an image in a batch of {batch}",
                {d: (partial(n, images), batch) for d, n in networks.items()},
            )
