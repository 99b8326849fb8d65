"""Flips and shifts of training images."""

import torch
from torch import Tensor


def augmented(images: Tensor, flips: bool, shifts: int, generator: torch.Generator) -> Tensor:
    """`images` is (batch, channels, height, width). What a shift uncovers repeats the edge."""
    count, _, height, width = images.shape
    down, right = torch.randint(-shifts, shifts + 1, (2, count, 1), generator=generator)
    rows, columns = (
        (torch.arange(height) + down).clamp(0, height - 1),
        (torch.arange(width) + right).clamp(0, width - 1),
    )
    columns = columns.flip(1).where(torch.rand(count, 1, generator=generator) < 0.5 * flips, columns)
    places = (rows[:, :, None] * width + columns[:, None]).view(count, 1, -1).to(images.device)
    return images.flatten(2).take_along_dim(places, 2).view_as(images)
