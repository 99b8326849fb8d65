"""Sixteen float32 values as one number in compiled code, so that a loop works on whole SIMD registers.

numba's own vectoriser gives up on loops that touch many arrays or follow indices. LLVM splits these vectors to fit
the registers that a processor has. Each lane is rounded exactly as a scalar would be.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from plasticnets.compiled import kernel

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which mypy cannot know

WIDTH = 16
# A tuple's length is part of its type, so a kernel that is given one of these is compiled for that many lanes.
Lanes = tuple[int, ...]
ONE, ALL = (0,), tuple(range(WIDTH))


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"{WIDTH} x {element}")

    def can_convert_from(self, _: Any, other: types.Type) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


FLOATS, FLAGS = Vector(types.float32), Vector(types.boolean)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), WIDTH))


def _joined(builder: Any, values: list[Any]) -> Any:
    """A vector of one value, or of one for each lane."""
    vector = empty = ir.VectorType(values[0].type, WIDTH)(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector if len(values) > 1 else builder.shuffle_vector(vector, empty, ir.VectorType(ir.IntType(32), WIDTH)(0))


@lower_cast(types.Number, Vector)
def _repeated(context: Any, builder: Any, given: Any, wanted: Vector, value: Any) -> Any:
    return _joined(builder, [context.cast(builder, value, given, wanted.element)])


def lower(function: Callable, emit: Callable, gives: Vector = FLOATS, on_scalars: bool = False) -> None:
    """Compile `function` as `emit(builder, *operands)`. Numbers become float32, and fill all lanes beside a vector."""

    def signature(first: Any, second: Any = None, third: Any = None) -> Any:
        given = [kind for kind in (first, second, third) if kind is not None]
        if any(isinstance(kind, Vector) for kind in given):
            return gives(*[kind if kind == FLAGS else FLOATS for kind in given])
        scalars = [kind if kind == types.boolean else types.float32 for kind in given]
        return gives.element(*scalars) if on_scalars else None

    type_callable(function)(lambda _: signature)
    operands = types.VarArg(types.Any if on_scalars else Vector)
    lower_builtin(function, operands)(lambda _, builder, __, values: emit(builder, *values))


def llvm_function(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        suffix = f"v{WIDTH}f32" if isinstance(value.type, ir.VectorType) else "f32"
        signature = ir.FunctionType(value.type, [value.type])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), [value])

    return emit


for _name, _method in {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    lower(getattr(operator, _name), getattr(ir.IRBuilder, _method))
for _name, _sign in {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    lower(getattr(operator, _name), lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), FLAGS)
lower(operator.and_, ir.IRBuilder.and_, FLAGS)
lower(abs, llvm_function("fabs"))


@kernel(allocates=True)
def room(rows: int, columns: int) -> np.ndarray:
    """float32 that begins on a cache line."""
    spare = np.empty(rows * columns + WIDTH, np.float32)
    return spare[-np.int64(spare.ctypes.data // 4) % WIDTH :][: rows * columns].reshape(rows, columns)


@kernel()
def copy(source: Any, target: Any) -> None:
    """Several times quicker than numba's assignment to a slice."""
    for index in range(len(source)):
        target[index] = source[index]


@intrinsic
def grouped(_: Any, array: Any, lanes: Any) -> Any:
    """A view of a contiguous float32 array in which each `len(lanes)` values along the last axis are one.

    Values that are left over lie outside it, which only an array of one axis may have.
    """
    if array.layout != "C" or array.dtype != types.float32:
        return None
    kind = array if len(lanes) == 1 else types.Array(FLOATS, array.ndim, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        old, view = context.make_array(array)(context, builder, values[0]), context.make_array(kind)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, part) for part in (old.shape, old.strides))
        size, data = old.itemsize.type(4 * len(lanes)), builder.bitcast(old.data, view.data.type)
        shape[-1], strides[-1] = builder.udiv(shape[-1], size.type(len(lanes))), size
        context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    return kind(array, lanes), emit


@intrinsic(prefer_literal=True)
def registers(_: Any, count: Any) -> Any:
    """Vectors on the stack. No other array can overlap them, so LLVM keeps them in registers."""
    kind = types.Array(FLOATS, 1, "C", aligned=False)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view, size = context.make_array(kind)(context, builder), context.get_constant(types.intp, 4 * WIDTH)
        data = cgutils.alloca_once(builder, context.get_data_type(FLOATS), count.literal_value)
        context.populate_array(view, data=data, shape=[values[0]], strides=[size], itemsize=size, meminfo=None)
        return view._getvalue()

    return kind(count), emit


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """Flags as a number, the first lane in the lowest bit."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH if flags == FLAGS else 1)), ir.IntType(64))

    return types.uint64(flags), emit


@intrinsic
def part(_: Any, vector: Any, at: Any, lanes: Any) -> Any:
    """The `at`th item of a vector whose items are `len(lanes)` wide."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values[:2]) if len(lanes) == 1 else values[0]

    return (types.float32 if len(lanes) == 1 else FLOATS)(vector, types.uint64, lanes), emit


@intrinsic
def flags(_: Any, number: Any, lanes: Any) -> Any:
    """The lowest `len(lanes)` bits of a number as flags."""
    kind = types.boolean if len(lanes) == 1 else FLAGS

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(builder.trunc(values[0], ir.IntType(len(lanes))), context.get_value_type(kind))

    return kind(types.uint64, lanes), emit


@intrinsic
def count_bits(_: Any, number: Any) -> Any:
    return number(number), lambda _, builder, __, values: builder.ctpop(values[0])


def _entries(context: Any, builder: Any, kind: Any, array: Any, places: list[Any]) -> list[Any]:
    data = context.make_array(kind)(context, builder, array).data
    return [builder.load(builder.gep(data, [builder.zext(place, ir.IntType(64))]), align=4) for place in places]


def _places(builder: Any, at: Any, count: int) -> list[Any]:
    return [builder.add(builder.mul(at, at.type(count)), at.type(place)) for place in range(count)]


@intrinsic
def filled(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """The `at`th vector of `array` with each entry repeated for all `lanes`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = _places(builder, values[1], WIDTH // len(lanes))
        return _joined(builder, _entries(context, builder, array, values[0], places))

    return FLOATS(array, types.uint64, lanes), emit


@intrinsic
def taken(_: Any, array: Any, indices: Any, at: Any) -> Any:
    """The `at`th vector of `array[indices]`."""
    count = 1 if array.dtype == FLOATS else WIDTH

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = _entries(context, builder, indices, values[1], _places(builder, values[2], count))
        entries = _entries(context, builder, array, values[0], places)
        return entries[0] if count == 1 else _joined(builder, entries)

    return FLOATS(array, indices, types.uint64), emit
