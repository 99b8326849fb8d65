"""Wide features vary mostly along a few directions, which slow learning along all others. So they are damped.

`leading` has those directions as rows. Each is as long as the root of its share of the variance.
"""

import torch
from torch import Tensor

# Chosen on held-out images.
_DIRECTIONS, _MOST_VARIANCE = 32, 0.005
_NARROW = 1024  # features, which need no damping
_ROWS = 256  # of a batch, which are plenty


def unknown(width: int) -> Tensor:
    return torch.zeros(_DIRECTIONS * (width > _NARROW), width)


def updated(leading: Tensor, rows: Tensor, share: Tensor) -> Tensor:
    """With centred `rows`, of a mean square length of about 1, that are a `share` of all so far."""
    rows = rows[:: 1 + len(rows) // (_ROWS + 1)]
    both = torch.cat([leading * (1 - share).sqrt(), rows * (share / len(rows)).sqrt()]).float()
    with torch.autocast(both.device.type, enabled=False):
        return (torch.linalg.eigh(both @ both.T)[1].flip(1)[:, : len(leading)].T @ both).to(leading.dtype)


def variance_left(leading: Tensor) -> Tensor:
    shares = leading.square().sum(1)
    return (1 - shares.sum()).clamp(min=_MOST_VARIANCE) + shares.clamp(max=_MOST_VARIANCE).sum()


def damped(x: Tensor, leading: Tensor) -> Tensor:
    """Along the last axis. It is linear and symmetric, so it can as well be applied to a layer's weights."""
    if not len(leading):
        return x
    shares = leading.square().sum(1).clamp(min=_MOST_VARIANCE)
    return x - (x @ leading.T * ((1 - (_MOST_VARIANCE / shares).sqrt()) / shares)) @ leading
