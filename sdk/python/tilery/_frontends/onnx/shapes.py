"""The types and shapes of a node's results."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
import onnx

from tilery._frontends.onnx.dtypes import PLAIN_TYPES, numpy_type, type_number
from tilery._frontends.onnx.host import SMALL, peek
from tilery._frontends.onnx.nodes import Data, Node, Value, domain_of
from tilery._native import Error

Type: TypeAlias = tuple[np.dtype[Any], tuple[int, ...]]

# Before this opset, inference counted a last window that starts in the padding. No runtime does.
_POOLING_OPSET = 22


def schema_of(node: Node) -> onnx.defs.OpSchema | None:
    version, domain = node.version, domain_of(node.proto)
    if node.name in ("com.microsoft.QuantizeLinear", "com.microsoft.DequantizeLinear"):
        version, domain = onnx.defs.onnx_opset_version(), ""  # which has since taken in their types
    if not onnx.defs.has(node.proto.op_type, version, domain):
        return None
    if node.name in ("MaxPool", "AveragePool", "LpPool"):
        version = max(version, _POOLING_OPSET)
    return onnx.defs.get_schema(node.proto.op_type, version, domain)


def type_proto(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(type_number(value.dtype), value.shape)


def _tensor_proto(values: Data, name: str) -> onnx.TensorProto:
    if (number := type_number(values.dtype)) not in PLAIN_TYPES:
        return onnx.numpy_helper.from_array(values, name)
    return onnx.TensorProto(
        name=name, dims=values.shape, data_type=number, raw_data=values.tobytes()
    )


def static_type(declared: onnx.TypeProto | None) -> Type | None:
    """If it is a tensor's, with a length for every axis."""
    if declared is None or not declared.tensor_type.HasField("shape"):
        return None
    tensor = declared.tensor_type
    if not tensor.elem_type or not all(axis.HasField("dim_value") for axis in tensor.shape.dim):
        return None
    return numpy_type(tensor.elem_type), tuple(axis.dim_value for axis in tensor.shape.dim)


def infer(node: Node, schema: onnx.defs.OpSchema, known: dict[int, Any]) -> list[Type | None]:
    """By ONNX's own rules, which also check the node. `known` has some inputs' values."""
    if node.name == "STFT":  # whose rule has the wrong default, and refuses what PyTorch exports
        return []
    types, data = {}, {}
    for place, (name, value) in enumerate(zip(node.proto.input, node.inputs, strict=True)):
        if value is None:
            continue
        types[name], values = type_proto(value), known.get(place)
        if values is not None and node.name == "Range":  # runtimes also take vectors of one
            values = values.reshape(())
        elif values is not None and values.dtype == np.int32:  # which inference cannot always read
            values = values.astype(np.int64)
        if values is not None:
            types[name] = type_proto(Value.of(name, values))
        elif value.maker is None and value.size <= SMALL:
            values = peek(value) if value.dtype.kind == "i" else None
        if values is not None:
            data[name] = _tensor_proto(values, name)
    opsets = [onnx.helper.make_opsetid(*pair) for pair in node.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node.proto, types, data, opset_imports=opsets
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        cause = (
            str(error).removeprefix("[ShapeInferenceError]").removeprefix("[TypeInferenceError]")
        )
        raise Error(f"{cause.strip().rstrip('.')}; {list_operands(node)}") from None
    results = [static_type(found.get(name)) for name in node.proto.output]
    if any(length < 0 for result in results if result for length in result[1]):
        raise Error(f"its result would have an axis of negative length; {list_operands(node)}")
    if node.name == "Reshape" and results[0] and math.prod(results[0][1]) != node.operands[0].size:
        raise Error(f"the shape {list(results[0][1])} is of another size; {list_operands(node)}")
    return results


def list_operands(node: Node) -> str:
    listed = ", ".join(f"{value.dtype.name}{list(value.shape)}" for value in node.operands)
    return f"its inputs are {listed or 'none'}"
