"""A PyTorch model's graph, so that it can be compiled and timed apart from its capture."""

from speed.timing import Work
from tilery._models.workload import Workload
from tilery._torch.one_graph import capture_segment
from tilery._torch.tensors import chip_dtype


def capture(workload: Workload) -> Work:
    segment = capture_segment(workload.model, workload.args, workload.kwargs)
    layouts = [port.layout for port in segment.inputs]
    return Work(segment.graph, [(chip_dtype(x.dtype), x.packed_shape) for x in layouts])
