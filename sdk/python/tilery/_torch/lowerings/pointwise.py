"""Arithmetic, comparisons and elementary functions, with PyTorch's type promotion."""

import functools
import math
from collections.abc import Callable

import torch

from tilery._array import Array, Number, Operand, require
from tilery._torch.lowerings.registry import Call, aten, lowers, prims
from tilery._torch.tensors import chip_dtype


def unary(operator: object, formula: Callable[[Array], Array]) -> None:
    lowers(operator)(lambda call, x: formula(call.promote(x)))


def _binary(operator: object, formula: Callable[[Array, Array], Array]) -> None:
    lowers(operator)(lambda call, a, b: formula(call.promote(a), call.promote(b)))


def _primitive(name: str) -> Callable[..., Array]:
    return lambda first, *rest: first.map(name, *rest)


def _floor(x: Array) -> Array:
    return x.map("floor") if x.is_float else x


def _ceil(x: Array) -> Array:
    return -_floor(-x) if x.is_float else x


def _trunc(x: Array) -> Array:
    return (x < 0).where(_ceil(x), _floor(x)) if x.is_float else x


def _half_exp(x: Array) -> Array:
    """exp(x) / 2, which is finite a little further than exp(x) is."""
    root = (x * 0.5).map("exp")
    return root * 0.5 * root


def _sinh(x: Array) -> Array:
    near_zero = (x.map("expm1") - (-x).map("expm1")) * 0.5
    return (abs(x) < 1).where(near_zero, _half_exp(x) - _half_exp(-x))


for _name in ("neg", "abs", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p"):
    unary(getattr(aten, _name), _primitive(_name))
for _name in ("sin", "cos", "tanh", "erf"):
    unary(getattr(aten, _name), _primitive(_name))
unary(aten.floor, _floor)
unary(aten.ceil, _ceil)
unary(aten.trunc, _trunc)
unary(aten.round, lambda x: x.map("round") if x.is_float else x)
unary(aten.sign, lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype))
unary(aten.reciprocal, lambda x: 1 / x)
unary(aten.log2, lambda x: x.map("log") / math.log(2))
unary(aten.log10, lambda x: x.map("log") / math.log(10))
unary(aten.tan, lambda x: x.map("sin") / x.map("cos"))
unary(aten.sinh, _sinh)
unary(aten.cosh, lambda x: _half_exp(x) + _half_exp(-x))
unary(aten.atanh, lambda x: (x.map("log1p") - (-x).map("log1p")) * 0.5)
unary(aten.bitwise_not, lambda x: ~x)
unary(aten.logical_not, lambda x: ~x)

_binary(aten.mul, lambda a, b: a & b if a.dtype == "bool" else a * b)
_binary(aten.maximum, _primitive("max"))
_binary(aten.minimum, _primitive("min"))
_binary(aten.fmax, lambda a, b: ((a < b) | a.is_nan()).where(b, a))
_binary(aten.fmin, lambda a, b: ((a > b) | a.is_nan()).where(b, a))
_binary(aten.bitwise_left_shift, _primitive("shift_left"))
_binary(aten.bitwise_right_shift, _primitive("shift_right"))
_binary(aten.__lshift__, _primitive("shift_left"))
_binary(aten.__rshift__, _primitive("shift_right"))
for _name in ("and", "or", "xor"):
    _binary(getattr(aten, f"bitwise_{_name}"), _primitive(f"bit_{_name}"))
    _binary(getattr(aten, f"logical_{_name}"), _primitive(f"bit_{_name}"))


def _scaled(x: Array, alpha: Number) -> Array:
    return x if alpha == 1 else x * alpha


@lowers(aten.add)
def add(call: Call, a: Operand, b: Operand, alpha: Number = 1) -> Array:
    left, right = call.promote(a), _scaled(call.promote(b), alpha)
    return left | right if call.dtype == "bool" else left + right


@lowers(aten.sub)
def sub(call: Call, a: Operand, b: Operand, alpha: Number = 1) -> Array:
    return call.promote(a) - _scaled(call.promote(b), alpha)


@lowers(prims.fma)
def fma(call: Call, a: Operand, b: Operand, c: Operand) -> Array:
    return call.promote(a) * call.promote(b) + call.promote(c)


def _truncated_remainder(a: Array, b: Array) -> Array:
    require(not a.is_float, "the chip has no exact remainder of floats")
    return a.map("rem", b)


def _rounds_up(a: Array, b: Array) -> Array:
    """Where rounding a / b towards zero gives one more than rounding it down."""
    rest = _truncated_remainder(a, b)
    return rest.ne(0) & (rest < 0).ne(b < 0)


_binary(aten.fmod, _truncated_remainder)
_binary(aten.remainder, lambda a, b: _truncated_remainder(a, b) + _rounds_up(a, b).where(b, 0))


@lowers(aten.div)
def div(call: Call, a: Operand, b: Operand, rounding_mode: str | None = None) -> Array:
    left, right = call.promote(a), call.promote(b)
    if rounding_mode == "floor":
        return left / right - _rounds_up(left, right).cast(left.dtype)
    if rounding_mode == "trunc":
        return _trunc((left / right).cast(call.dtype))
    return left / right


@lowers(aten.pow)
def power(call: Call, base: Operand, exponent: Operand) -> Array:
    x = call.promote(base)
    if not isinstance(exponent, Array):
        if exponent in (1, 2, 3, 4):
            return functools.reduce(Array.__mul__, [x] * int(exponent))
        if exponent in (-1, -2) and x.is_float:
            return 1 / power(call, x, -exponent)
        if exponent in (0.5, -0.5):
            return x.map("sqrt" if exponent > 0 else "rsqrt")
    require(x.is_float, "the chip has no general power of integers")
    return x.map("pow", call.promote(exponent))


lowers(aten.exp2)(lambda call, x: power(call, 2, x))


@lowers(aten.clamp, aten.hardtanh)
def clamp(call: Call, x: Array, low: Operand | None = None, high: Operand | None = None) -> Array:
    if call.node.target is aten.hardtanh.default:
        low, high = -1 if low is None else low, 1 if high is None else high
    x = call.promote(x)
    if low is not None:
        x = x.map("max", call.promote(low))
    return x if high is None else x.map("min", call.promote(high))


@lowers(aten.where.self)
def where(call: Call, condition: Array, a: Array, b: Array) -> Array:
    return condition.cast("bool").where(a.cast(call.dtype), b.cast(call.dtype))


def _comparison(operator: object, compare: Callable[[Array, Array], Array]) -> None:
    @lowers(operator)
    def lowering(call: Call, a: Operand, b: Operand) -> Array:
        dtype = chip_dtype(torch.result_type(call.example(0), call.example(1)))
        return compare(call.convert(a, dtype), call.convert(b, dtype))


_comparison(aten.eq, Array.eq)
_comparison(aten.ne, Array.ne)
_comparison(aten.lt, Array.__lt__)
_comparison(aten.le, Array.__le__)
_comparison(aten.gt, Array.__gt__)
_comparison(aten.ge, Array.__ge__)

lowers(aten.isnan)(lambda call, x: x.is_nan())
lowers(aten.isinf)(lambda call, x: abs(x.cast("fp32")).eq(math.inf))
lowers(aten.signbit)(lambda call, x: x.cast("fp32").bitcast("int32") < 0)
