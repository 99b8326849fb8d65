"""Checks at the door for tensors, and their way into and out of checkpoints."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets import checks
from plasticnets.compiled import kernel

LARGEST_VALUE = 1e12  # sums of its squares still fit a float32


class NotFiniteError(ValueError):
    pass


def as_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        try:
            array = np.asarray(value)
            # A table with columns of several types gives objects, and some files give the other byte order.
            dtype = np.float64 if array.dtype == object and array.ndim else array.dtype.newbyteorder("=")
            value = torch.from_numpy(np.require(array, dtype, ("C", "W")))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{name} must be a tensor or an array of numbers, not {type(value).__name__}") from error
    if value.is_complex() or value.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor of real numbers, not {value.layout} {value.dtype}")
    return value


def is_plain(values: Tensor, dtype: torch.dtype) -> bool:
    """Whether a kernel can read it as it is."""
    return values.dtype is dtype and not values.requires_grad and values.is_contiguous()


def as_float(values: Tensor) -> Tensor:
    """Contiguous float32 without a gradient."""
    if is_plain(values, torch.float32):
        return values
    if values.dtype == torch.uint8 and values.is_cpu:  # torch's threads would go on spinning beside the kernels'
        return torch.from_numpy(values.numpy().astype(np.float32, order="C"))
    return values.detach().float().contiguous()


@kernel()
def _count_within(values: np.ndarray, low: float, high: float) -> int:
    count, lowest, highest = 0, np.float32(low), np.float32(high)
    for index in range(len(values)):
        count += (values[index] >= lowest) & (values[index] <= highest)
    return count


def is_within(values: Tensor, low: float, high: float) -> bool:
    """`values` comes from `as_float`."""
    if values.is_cpu:
        return _count_within(values.numpy().reshape(-1), low, high) == values.numel()
    return bool(((values >= low) & (values <= high)).all())


def check_values(name: str, values: Tensor, signed: bool = True) -> None:
    """`values` comes from `as_float`."""
    if is_within(values, -LARGEST_VALUE if signed else 0.0, LARGEST_VALUE):
        return
    largest = values.abs().max().item()
    if not math.isfinite(largest):
        raise NotFiniteError(f"{name} holds NaN or infinity")
    if largest > LARGEST_VALUE:
        raise ValueError(f"{name} holds {largest:g}; the limit is {LARGEST_VALUE:g}")
    raise ValueError(
        f"{name} holds negative values, which the published network would drop unseen: "
        "scale it to [0, 1], or use the default preset"
    )


def arrays_of(module: nn.Module) -> dict[str, np.ndarray]:
    state = {name: value.cpu() for name, value in module.state_dict().items()}
    return {name: (value.float() if value.is_floating_point() else value).numpy() for name, value in state.items()}


def load_arrays(module: nn.Module, arrays: dict[str, Any]) -> None:
    """What an older format lacks is left to the module's hooks."""
    state = {
        name: torch.from_numpy(checks.array(name, arrays[name], like.shape, like.dtype.type))
        for name, like in arrays_of(module).items()
        if name in arrays
    }
    if missing := module.load_state_dict(state, strict=False).missing_keys:
        raise ValueError(f"it lacks {', '.join(missing)}")
