"""Plain networks for backpropagation. They take float images or series, and give logits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn


def mlp(input_shape: tuple[int, ...], num_classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(),
        *_dense(math.prod(input_shape), 512, 0.2),
        *_dense(512, 256, 0.2),
        nn.Linear(256, num_classes),
    )


def cnn(input_shape: tuple[int, ...], num_classes: int) -> nn.Sequential:
    channels, height, width = input_shape
    return nn.Sequential(
        *_convolution(channels, 32),
        *_convolution(32, 64),
        nn.Flatten(),
        *_dense(64 * math.ceil(height / 4) * math.ceil(width / 4), 128, 0.4),
        nn.Linear(128, num_classes),
    )


def twin(plans: Sequence[Any], num_classes: int) -> nn.Sequential:
    """Layers of the sizes in these plans of a PAULA, and a head of the size of its decoder."""
    layers: list[nn.Module] = []
    for below, plan in zip([None, *plans], plans, strict=False):
        channels, size = plan.image_shape[0], plan.kernel_size
        layers += [nn.Conv2d(below.maps, channels, 1)] if below else []
        layers += [nn.Conv2d(channels, plan.maps, size, plan.stride, size // 2, bias=False), nn.BatchNorm2d(plan.maps)]
        layers += [nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(plan.pooled_shape[:2])]
    head = *_dense(plan.maps * math.prod(plan.pooled_shape[:2]), 512, 0.4), nn.Linear(512, num_classes)
    return nn.Sequential(*layers, nn.Flatten(), *head).to(memory_format=torch.channels_last)


def series_cnn(channels: int, num_classes: int) -> nn.Sequential:
    """For (batch, channels, time) of any length."""
    layers: list[nn.Module] = []
    for inputs, outputs in [(channels, 32), (32, 64), (64, 64)]:
        convolution = nn.Conv1d(inputs, outputs, 9, padding=4, bias=False)
        layers += [convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, num_classes))


def _dense(inputs: int, outputs: int, dropout: float) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]


def _convolution(inputs: int, outputs: int) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    # Channels last is much the quicker layout on a CPU.
    layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return [layer, nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(outputs), nn.ReLU()]
