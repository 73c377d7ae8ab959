"""A PyTorch model's graph, so that it can be compiled and timed apart from its capture."""

from speed.figures import MeasurementError
from speed.timing import Work
from tilery import Chip, _native
from tilery._models.workload import Workload
from tilery._torch.runtime import Runtime
from tilery._torch.segment import Segment
from tilery._torch.stages import Values
from tilery._torch.tensors import chip_dtype
from tilery._torch.whole_model import run_call


class _Recorder(Runtime):
    """Keeps the graphs that `tilery.estimate` would launch."""

    def __init__(self) -> None:
        super().__init__(Chip.load("tiny"), "sim", timing_only=True)  # graphs know no chip
        self.launched: list[Work] = []

    def launch(self, segment: Segment, values: Values) -> _native.Report:
        layouts = [port.layout for port in segment.inputs]
        arguments = [(chip_dtype(layout.dtype), list(layout.packed_shape)) for layout in layouts]
        self.launched.append(Work(segment.graph, arguments))
        for port in [*segment.outputs, *segment.updates.values()]:
            values[port.node] = port.layout.empty()
        return self.device.empty_report()


def capture(workload: Workload) -> Work:
    """Refuses a model that is not one launch, or that leaves an operator to the host."""
    recorder = _Recorder()
    run_call(workload.model, workload.args, workload.kwargs, recorder, strict=True)
    if len(recorder.launched) != 1:
        raise MeasurementError(f"the model takes {len(recorder.launched)} launches, not one")
    return recorder.launched[0]
