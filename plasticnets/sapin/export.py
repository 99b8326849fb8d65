"""A policy as one Python file that needs NumPy alone. Its code is gathered from the source of what `predict` runs."""

import ast
import inspect
import sys
import textwrap
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from plasticnets.sapin.env.actions import LARGEST_VALUE, Actions
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import choose, new_wave, wire
from plasticnets.sapin.world.masks import Masks, surely_barred

_HEADER = '''"""A SAPIN policy, exported by plasticnets. It needs NumPy alone: call predict(observation)."""

from __future__ import annotations
'''
_FOOTER = '''_WAVE = new_wave(POLICY.grid)
wire(POLICY.grid, _WAVE)


def predict(observation, action_masks=None):
    """The action for one observation, or the actions for a batch."""
    return _predict(POLICY, _WAVE, observation, action_masks)
'''


class Part(NamedTuple):
    """An array within an observation."""

    keys: tuple[Any, ...]  # that lead to it
    shape: tuple[int, ...]
    categories: np.ndarray  # (2, values): the first and the number of each discrete value's; empty for plain numbers


class Policy(NamedTuple):
    parts: tuple[Part, ...]
    units: np.ndarray  # (2, size): the offset and the factor that undo a normalising wrapper
    grid: Grid
    actions: Actions
    masks: Masks | None


def _flattened(parts: tuple[Part, ...], observation: Any) -> tuple[np.ndarray, bool]:
    columns = []
    for part in parts:
        values = observation
        for key in part.keys:
            values = values[key]
        values = np.asarray(values, float)
        batched = values.shape != part.shape
        if batched and (not values.ndim or values.shape[1:] != part.shape):
            raise ValueError(f"the observation has shape {values.shape}, and should have {part.shape}")
        values = values.reshape(-1, int(np.prod(part.shape)))
        if not part.categories.size:
            columns.append(values)
        for index, (first, count) in enumerate(part.categories.T):
            columns.append(values[:, index, None] == first + np.arange(count))
            if not columns[-1].any(axis=1).all():
                raise ValueError(f"a discrete observation must be from {first} to {first + count - 1}")
    rows = np.hstack(columns).astype(float)
    if not (np.abs(rows) < LARGEST_VALUE).all():
        raise ValueError("the observation holds NaN, infinity or a value past 1e30")
    return rows, batched


def _predict(policy: Policy, wired: Any, observation: Any, action_masks: Any) -> Any:
    rows, batched = _flattened(policy.parts, observation)
    rows = rows * policy.units[1] + policy.units[0]
    if action_masks is None:
        barred = policy.masks and surely_barred(policy.masks, rows)
    else:
        barred = policy.actions.barred(action_masks, len(rows))
    wave = wired._make(array.copy() for array in wired)  # so that threads share nothing
    vectors = np.empty((len(rows), policy.actions.size))
    for row in range(len(rows)):
        wave.barred[:] = False if barred is None else barred[row]
        choose(policy.grid, rows[row], wave, vectors[row])
    actions = policy.actions.decode(vectors)
    return actions if batched else actions[0]


def source_of(codec: Codec, grid: Grid, masks: Masks | None) -> str:
    units = np.stack([np.zeros(codec.size), np.ones(codec.size)])
    codec.normaliser.undo(units)
    units[1] -= units[0]
    bundle = _Bundle()
    for function in (_predict, new_wave, wire):
        bundle.add(getattr(function, "__name__", ""), function)
    bundle.add("POLICY", Policy(_parts(codec.observation_space), units, grid, codec.actions, masks))
    return "\n\n".join([_HEADER + "\n" + "".join(sorted(bundle.imports)), *bundle.definitions, _FOOTER])


def _parts(space: Any, keys: tuple[Any, ...] = ()) -> tuple[Part, ...]:
    match space:
        case spaces.Dict() | spaces.Tuple():
            items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            return tuple(part for key, each in items for part in _parts(each, (*keys, key)))
        case spaces.Box() | spaces.MultiBinary():
            return (Part(keys, space.shape, np.zeros((2, 0), int)),)
        case spaces.Discrete() | spaces.MultiDiscrete():
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            return (Part(keys, tuple(np.shape(counts)), np.array([space.start, counts], int).reshape(2, -1)),)
    raise ValueError(f"export cannot read {space} without Gymnasium: wrap the environment in FlattenObservation")


class _Plain(ast.NodeTransformer):
    """Functions without their compilation, and without the types that only their annotations would need."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [each for each in node.decorator_list if not isinstance(each, ast.Call)]
        node.returns = None
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)


class _Bundle:
    """Definitions, each after all that it refers to."""

    def __init__(self) -> None:
        self.imports, self.definitions, self.known = set[str](), list[str](), dict[str, Any]()

    def add(self, name: str, thing: Any) -> None:
        if name in self.known:
            assert self.known[name] is thing, f"two things are called {name}"
            return
        self.known[name], plain = thing, getattr(thing, "py_func", thing)
        if isinstance(thing, ModuleType):
            self.imports.add(f"import {thing.__name__}" + f" as {name}" * (name != thing.__name__) + "\n")
        elif not callable(thing):
            self.definitions.append(f"{name} = {self._literal(thing)}\n")
        elif not plain.__module__.startswith("plasticnets"):
            self.imports.add(f"from {plain.__module__} import {name}\n")
        else:
            tree: Any = _Plain().visit(ast.parse(textwrap.dedent(inspect.getsource(plain))).body[0])
            tree.name, names = name, vars(sys.modules[plain.__module__])
            used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
            own = {node.id for node in used if isinstance(node.ctx, ast.Store)}
            own |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
            for each in sorted({node.id for node in used} & names.keys() - own):
                self.add(each, names[each])
            self.definitions.append(ast.unparse(tree) + "\n")

    def _literal(self, value: Any, indent: str = "") -> str:
        """`repr` keeps every bit of a number, and keeps text from becoming code."""
        if isinstance(value, np.ndarray):
            inner = textwrap.wrap(
                repr(value.ravel().tolist()), 110, subsequent_indent=indent + "    ", break_on_hyphens=False
            )
            return f"np.array({'\n'.join(inner)}, {value.dtype.name!r}).reshape({value.shape})"
        if hasattr(value, "_fields"):
            self.add(type(value).__name__, type(value))
            deeper = indent + "    "
            fields = "".join(f"{deeper}{key}={self._literal(item, deeper)},\n" for key, item in value._asdict().items())
            return f"{type(value).__name__}(\n{fields}{indent})"
        if isinstance(value, tuple):
            return f"({''.join(self._literal(item, indent) + ', ' for item in value)})"
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) not in (str, int, float, bool, type(None)):
            raise ValueError(f"export cannot write {value!r}: the keys of an observation must be strings or numbers")
        return repr(value)
