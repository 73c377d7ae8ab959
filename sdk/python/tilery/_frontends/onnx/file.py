"""Reading an ONNX file and its external data, neither of which is trusted."""

from __future__ import annotations

import functools
import graphlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar

import ml_dtypes
import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from tilery._frontends.onnx.dtypes import PLAIN_TYPES, is_float, numpy_type
from tilery._frontends.onnx.nodes import Data, Value, domain_of, opsets_of, subgraphs
from tilery._native import Error

_Proto = TypeVar("_Proto", bound=Message)

_MAX_FILE_BYTES = 2**31  # protobuf's limit
_LFS_POINTER = b"version https://git-lfs"


class MissingDataError(Error):
    """A file of external data is not there. An estimate can do without most of it."""


class ModelFile:
    """Its graphs and functions have their nodes in an order in which they can run."""

    def __init__(self, path: Path, changed: onnx.ModelProto | None = None) -> None:
        self.path, self.proto = path, _parse(path) if changed is None else changed
        self.graph = self.proto.graph
        self.opsets = opsets_of(self.proto.opset_import)
        self.functions = {(domain_of(f), f.name, f.overload): f for f in self.proto.functions}
        if not self.opsets or not self.graph.output:
            lacked = "outputs" if self.opsets else "operator set"
            raise Error(f"it is cut short, or is no ONNX model: it declares no {lacked}")
        if self.opsets.get("", 0) > onnx.defs.onnx_opset_version():
            raise Error(
                f"its opset {self.opsets['']} is newer than the {onnx.defs.onnx_opset_version()} "
                f"that onnx {onnx.__version__} knows; upgrade that package"
            )
        for body in self.bodies():
            _sort(body)
        for tensor in self.tensors():
            if is_external(tensor):
                self.data_file(tensor)

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """Old exporters list the weights among them."""
        weights = {tensor.name for tensor in self.graph.initializer}
        weights |= {tensor.values.name for tensor in self.graph.sparse_initializer}
        return [each for each in self.graph.input if each.name not in weights]

    def bodies(self) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
        return bodies(self.proto)

    def tensors(self) -> Iterator[onnx.TensorProto]:
        return tensors(self.proto)

    def stored(self, tensor: onnx.TensorProto, name: str) -> Value:
        """Nothing is read until its values are needed."""
        dtype = numpy_type(tensor.data_type)
        if any(length < 0 for length in tensor.dims):
            raise Error(f"the tensor {name!r} has the shape {list(tensor.dims)}")
        if (held := len(tensor.raw_data)) and held != _size(tensor):
            raise Error(
                f"the tensor {name!r} is damaged: it has {held:,} bytes, and "
                f"{dtype.name}{list(tensor.dims)} takes {_size(tensor):,}"
            )
        load = functools.partial(self._read, tensor, name)
        return Value(name, dtype, tuple(tensor.dims), is_constant=True, load=load)

    def sparse(self, tensor: onnx.SparseTensorProto, name: str) -> Value:
        def load() -> Data:
            values, at = self._read(tensor.values, name), self._read(tensor.indices, name)
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            dense[tuple(at.T) if at.ndim > 1 else np.unravel_index(at, dense.shape)] = values
            return dense

        dtype = numpy_type(tensor.values.data_type)
        return Value(name, dtype, tuple(tensor.dims), is_constant=True, load=load)

    def data_file(self, tensor: onnx.TensorProto) -> Path:
        """Refuses one outside the model's folder, whether or not it exists."""
        location = _entries(tensor).get("location", "")
        relative = PureWindowsPath(location)  # which takes either separator
        path = self.path.parent.joinpath(*relative.parts)
        # In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        folders = Path(os.path.realpath(self.path.parent)), Path(os.path.realpath(self.path)).parent
        if not relative.parts or "\0" in location:
            raise Error(f"the external tensor {tensor.name!r} names no file")
        real = Path(os.path.realpath(path))
        is_inside = real.is_relative_to(folders[0]) or real.parent == folders[1]
        if relative.anchor or ".." in relative.parts or not is_inside:
            raise Error(
                f"the data of {tensor.name!r} is in {location!r}, outside the model's folder"
            )
        return path

    def locate(self, tensor: onnx.TensorProto) -> tuple[Path, int, int]:
        """The file, the offset and the length of an external tensor's bytes."""
        path, entries = self.data_file(tensor), _entries(tensor)
        if not path.is_file():
            raise MissingDataError(
                f"its weights are in {entries['location']!r}, which is not beside it "
                "(`tilery estimate` needs no weights)"
            )
        needed = _size(tensor)
        offset, length = entries.get("offset", "0"), entries.get("length", str(needed))
        if not offset.isdecimal() or length != str(needed):
            raise Error(
                f"the tensor {tensor.name!r} takes {needed:,} bytes, but is stored with the "
                f"offset {offset!r} and the length {length!r}"
            )
        if int(offset) + needed > path.stat().st_size:
            raise MissingDataError(
                f"{entries['location']!r} is cut short: it has {path.stat().st_size:,} bytes, and "
                f"the tensor {tensor.name!r} ends at {int(offset) + needed:,}"
            )
        return path, int(offset), needed

    def external_bytes(self, tensor: onnx.TensorProto) -> bytes:
        path, offset, length = self.locate(tensor)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def _read(self, tensor: onnx.TensorProto, name: str) -> Data:
        if is_external(tensor):
            raw = self.external_bytes(tensor)
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)
        try:
            if tensor.HasField("raw_data") and tensor.data_type in PLAIN_TYPES:
                values = np.frombuffer(tensor.raw_data, PLAIN_TYPES[tensor.data_type])
                return values.reshape(tuple(tensor.dims))
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError) as error:
            raise Error(f"the tensor {name!r} is damaged: {error}") from None


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def bodies(model: onnx.ModelProto) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
    """Every list of nodes. The caller may change each before its subgraphs are found."""
    waiting: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    while waiting:
        yield (body := waiting.pop())
        waiting += (graph for node in body.node for graph in subgraphs(node))


def tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in bodies(model):
        given = [each for node in body.node for each in node.attribute]
        sparse = [each.sparse_tensor for each in given if each.HasField("sparse_tensor")]
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            sparse += body.sparse_initializer
        yield from (each.t for each in given if each.HasField("t"))
        yield from (tensor for each in given for tensor in each.tensors)
        yield from (tensor for each in sparse for tensor in (each.values, each.indices))


def names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """With those that their subgraphs take from around them."""
    names: set[str] = set()
    for node in nodes:
        names.update(node.input)
        for graph in subgraphs(node):
            own = {x.name for x in graph.input} | {x.name for x in graph.initializer}
            own.update(name for inner in graph.node for name in inner.output)
            names |= (names_read(graph.node) | {x.name for x in graph.output}) - own
    return names - {""}


def copied(proto: _Proto) -> _Proto:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def describe(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or next(iter(node.output), '')!r}"


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _size(tensor: onnx.TensorProto) -> int:
    return -(-math.prod(tensor.dims) * _bits(tensor) // 8)


def _bits(tensor: onnx.TensorProto) -> int:
    dtype = numpy_type(tensor.data_type)
    if dtype.itemsize > 1 or tensor.data_type in PLAIN_TYPES:
        return 8 * dtype.itemsize
    return int((ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo)(dtype).bits)


def _parse(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise Error("there is no such file")
    if path.stat().st_size >= _MAX_FILE_BYTES:
        raise Error("it has 2 GiB or more, which no ONNX file can: larger weights are external")
    content = path.read_bytes()
    if content.startswith(_LFS_POINTER):
        raise Error("it is a Git LFS pointer, not the model; fetch that with `git lfs pull`")
    try:
        return onnx.ModelProto.FromString(content)
    except DecodeError:
        raise Error("it is cut short or damaged, or is no ONNX model") from None


def _sort(body: onnx.GraphProto | onnx.FunctionProto) -> None:
    nodes: Sequence[onnx.NodeProto] = body.node
    made: dict[str, int] = {}
    for place, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in made:
                raise Error(f"the value {name!r} is made twice")
            made[name] = place
    needs = [sorted(made[name] for name in names_read([node]) if name in made) for node in nodes]
    if all(earlier < place for place, each in enumerate(needs) for earlier in each):
        return
    try:
        order = list(graphlib.TopologicalSorter(dict(enumerate(needs))).static_order())
    except graphlib.CycleError as error:
        first = describe(nodes[error.args[1][0]])
        raise Error(f"its graph has a cycle: {first} depends on its own result") from None
    ordered = [copied(nodes[place]) for place in order]
    del body.node[:]
    body.node.extend(ordered)
