"""A PyTorch model's graph, so that it can be compiled and timed apart from its capture."""

from speed.timing import Work
from tilery._frontends.torch.aten.tensors import chip_dtype
from tilery._frontends.torch.one_graph import capture_segment
from tilery._workloads.models.workload import Workload


def capture(workload: Workload) -> Work:
    segment = capture_segment(workload.model, workload.args, workload.kwargs)
    layouts = [port.layout for port in segment.inputs]
    return Work(segment.graph, [(chip_dtype(x.dtype), x.packed_shape) for x in layouts])
