"""What kind of work an eager PyTorch operator is."""

from __future__ import annotations

import contextlib
import functools
import re
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils.flop_counter import flop_registry, sdpa_backward_flop_count, sdpa_flop_count

from tilery._frontends.common.tally import Call, Kind
from tilery._frontends.torch.eager.left_eager import why_left_eager

# Each pattern is for the whole of a name, without the underscores at its ends.
_PRODUCTS = re.compile(
    r"(?!upsample|linalg_+(vector_norm|norm|cross|powsum|check))(.*_)?"
    r"((add|badd|sspadd|sp|hsp|s)?b?mm|(add)?mv|v?dot|addr|matmul|einsum|tensordot|(q|bi|tri)?linear"
    r"|q?conv(olution|\dd)?|attention|transformer|rnn|lstm|gru|[cp]dist|euclidean_dist"
    r"|fft|i?stft|linalg|(sp)?solve|cholesky|lu|geqrf|ormqr)(_.*)?"
)
_CHOICES = re.compile(r"argmax|argmin|multinomial|topk")
_LAYERS = re.compile(r".*(_norm(_.*)?|pool.*|(ge|re|si|g)lu|hard(swish|sigmoid)|mish|softplus)")
_COPIES = re.compile(
    r".*_like|new_.*|.*(?<!index)_copy|copy|copy_from.*|clone|to|to_(dense|sparse|mkldnn).*|type_as"
    r"|fill|zero|foreach_zero|uniform|(log_)?normal|bernoulli|exponential|cauchy|geometric|random"
    r"|lift.*|set|resize.*|unsafe_(view|split.*|chunk)|.*_tensor_with_dims.*|pin_memory|assert_.*"
    r"|nested_(?!.*(softmax|sum)).*|to_padded_tensor|pack_padded_sequence|conj_physical"
    r"|(slice|select|diagonal|as_strided)_(backward|scatter)"
)
_MOVES = re.compile(
    r"(unsafe_)?index(_select|_put|_put_impl|_copy|_fill)?|gather|scatter|take|put|embedding"
    r"|masked_(select|scatter)|nonzero|cat|stack|repeat(_interleave)?|flip|roll|tri[lu]"
    r"|constant_pad_nd|(reflection|replication)_pad\dd|(pixel|channel)_(un)?shuffle"
    r"|rot90|block_diag|diag_embed|im2col"
)
_PLAIN = (torch.Tensor, torch.nn.Parameter)

# The memory of parameters that `.data`, `detach()` or a view has given another name.
_parameter_memory: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


@dataclass(frozen=True)
class _Operator:
    name: str
    kind: Kind | None  # None if it does no arithmetic
    is_view: bool = False
    is_move: bool = False
    is_composite: bool = False
    written: tuple[tuple[int, str], ...] = ()  # positions and names of arguments


@functools.cache
def _operator(func: Any) -> _Operator:
    if not isinstance(func, torch._ops.OpOverload):  # it runs functions that no mode can see into
        return _Operator(f"higher_order.{func.name()}", Kind.WORK)
    name, stem = str(func), func.overloadpacket.__name__.strip("_")
    is_aten = func.namespace == "aten"
    if func.is_view or torch.Tag.inplace_view in func.tags:
        return _Operator(name, None, is_view=True)
    if is_aten and _COPIES.fullmatch(stem):
        return _Operator(name, None)
    if is_aten and _MOVES.fullmatch(stem) and "reduce" not in name:
        return _Operator(name, None, is_move=True)
    kind = Kind.WORK if _PRODUCTS.fullmatch(stem) else Kind.OTHER
    if is_aten and (_CHOICES.fullmatch(stem) or name in ("aten.max.dim", "aten.min.dim")):
        kind = Kind.CHOICE
    elif kind is Kind.OTHER and _LAYERS.fullmatch(stem):
        kind = Kind.LAYER
    arguments = enumerate(func._schema.arguments)
    written = tuple((i, a.name) for i, a in arguments if a.alias_info and a.alias_info.is_write)
    return _Operator(name, kind, is_composite=_has_only_parts(func), written=written)


def _has_only_parts(func: Any) -> bool:
    if not torch._C._dispatch_has_kernel(func.name()):
        return False
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    own_kernels = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return has("CompositeImplicitAutograd") and not any(map(has, own_kernels))


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


def _is_plain(x: torch.Tensor) -> bool:
    is_dense = x.layout == torch.strided and not (x.is_nested or x.is_quantized)
    return type(x) in _PLAIN and x.is_cpu and is_dense


def is_composite(func: Any, inputs: Sequence[torch.Tensor]) -> bool:
    """Whether PyTorch would run this call as a sequence of other operators."""
    return _operator(func).is_composite and bool(inputs) and all(map(_is_plain, inputs))


def describe(
    func: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    inputs: Sequence[torch.Tensor],
    result: Any,
) -> Call | None:
    """None if the call, which has run, did no arithmetic. `inputs` are its tensors."""
    operator = _operator(func)
    kind = operator.kind
    if operator.is_view and inputs and _is_parameter(inputs[0]) and _is_plain(inputs[0]):
        _parameter_memory.add(inputs[0].untyped_storage())
    if not inputs or (kind is None and not operator.is_move):
        return None
    written = tensors_in(args[i] if i < len(args) else kwargs.get(n) for i, n in operator.written)
    outputs = tensors_in([result]) or written
    operands = [*inputs, *outputs]
    if not outputs or any(x.is_meta or isinstance(x, FakeTensor) for x in operands):
        return None

    cause = why_left_eager()
    if cause or kind is Kind.WORK:
        return Call(operator.name, Kind.WORK, flops=_flops(func, args, kwargs, result), cause=cause)
    if kind is None:
        if not ("_put" in operator.name and any(arg is True for arg in args[3:4])):
            return None
        kind = Kind.OTHER  # it accumulates
    if any(map(_is_parameter, written)):
        cause = 'It updates parameters: use torch.compile(optimiser.step, backend="tilery").'
        return Call(operator.name, Kind.WORK, cause=cause)
    if _is_mask(func, inputs, outputs):
        return Call(operator.name, Kind.MASK)
    if all(x.dtype in (torch.int64, torch.bool) for x in operands):
        kind = Kind.INDEX
    return Call.over(operator.name, kind, [(x.numel(), x.element_size()) for x in operands])


def _is_parameter(x: torch.Tensor) -> bool:
    if isinstance(x, torch.nn.Parameter) or (x.requires_grad and x.is_leaf):
        return True
    return _is_plain(x) and x.untyped_storage() in _parameter_memory


def _is_mask(func: Any, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> bool:
    """Whether it makes a mask, or turns one into numbers, as `where(mask, 0, -inf)` does."""
    arrays = [x for x in inputs if x.dim() and torch.Tag.pointwise in func.tags]
    return any(xs and all(x.dtype == torch.bool for x in xs) for xs in (outputs, arrays))


def _flops(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> int:
    """0 where PyTorch has no formula."""
    aten, packet = torch.ops.aten, getattr(func, "overloadpacket", None)
    # The formulas refuse some operands, such as nested tensors. The user's call must not fail.
    with contextlib.suppress(Exception):
        if packet is aten._scaled_dot_product_flash_attention_for_cpu:
            return int(sdpa_flop_count(*(x.shape for x in args[:3])))
        if packet is aten._scaled_dot_product_flash_attention_for_cpu_backward:
            return int(sdpa_backward_flop_count(*(x.shape for x in args[:4])))
        if packet in flop_registry:
            return int(flop_registry[packet](*args, **kwargs, out_val=result))
    return 0
