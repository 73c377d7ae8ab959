"""A PyTorch model's graph, so that it can be compiled and timed apart from its capture."""

from tilery._frontends.torch.one_graph import capture_segment
from tilery._native import Graph
from tilery._workloads.models.workload import Workload


def capture(workload: Workload) -> Graph:
    return capture_segment(workload.model, workload.args, workload.kwargs).graph
