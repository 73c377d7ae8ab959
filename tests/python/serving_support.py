"""Serving for real: the server's own scheduler and programs, with weights and values on `sim`."""

import numpy as np
import torch

from tilery import _native
from tilery._base.settings import Settings
from tilery._workloads.serving.paged import PagedDecoder
from tilery._workloads.serving.replica import Launch


def as_bytes(tensor):
    return tensor.detach().contiguous().flatten().view(torch.uint8).numpy()


class LiveServer:
    """An engine that appends each token that the chip gives to its request's `tokens`."""

    def __init__(self, deployment, model, prompts):
        question, layout = deployment.question, deployment.layout
        self.graphs, self.ranks, self.pool = question.graphs, layout.ranks, deployment.pages + 1
        self.page, self.tokens = question.spec.page_tokens, [list(x) for x in prompts]
        paged = PagedDecoder(model, self.page, question.spec.kv_dtype)
        tensors = dict(paged.named_parameters(remove_duplicate=False)) | dict(paged.named_buffers())
        shape = Launch((0,), (), 0).shape(self.ranks, self.page, self.pool)
        for number, pool in enumerate(paged.arguments(shape)["pools"]):
            tensors |= {f"pools.{number}.tensors.{name}": x for name, x in pool.tensors.items()}
        plan = layout.plan_of_replica(bool(self.graphs.outline.experts))
        settings = Settings.parse({"compiler.pack_weights": False}, layout.chips, plan)
        self.runtime = settings.open_runtime(question.chip, timing_only=False)
        self.kept = {x: (self.runtime.add_resident(), as_bytes(y)) for x, y in tensors.items()}
        self.programs, self.reports = {}, []

    def __call__(self, step):
        inputs, wanted = zip(*(self._inputs(step, rank) for rank in step.ranks), strict=True)
        contexts, starts = (
            tuple(map(max, zip(*(x[key] for x in inputs), strict=True)))
            for key in ("decode_starts", "prefill_starts")
        )
        shape = Launch(contexts, starts, step.row_tokens).shape(self.ranks, self.page, self.pool)
        masked = [x % self.pool for x in range(shape.width)]  # any pages will do
        for own in inputs:
            for key in ("decode_table", "prefill_table"):
                own[key] = [(x + masked)[: shape.width] for x in own[key]]
        chosen = self._launch(shape, {key: [x[key] for x in inputs] for key in inputs[0]})
        for own, tokens in zip(wanted, chosen, strict=True):
            for pick, request in own.items():
                self.tokens[request].append(int(tokens[pick]))
        return self.reports[-1].end_to_end_seconds()

    def _inputs(self, step, rank):
        """With the request that each pick gives a token to."""
        names = (
            "tokens positions slots picks decode_starts decode_table prefill_starts prefill_table"
        )
        given, wanted = {name: [] for name in names.split()}, {}
        parts = ("decode", rank.decodes, step.decodes, 1)
        for part, spans, count, length in (
            parts,
            ("prefill", rank.chunks, step.rows, step.row_tokens),
        ):
            rows = [(x, x.start + at) for x in spans for at in range(0, x.tokens, length)]
            for span, start in rows + [(None, 0)] * (count - len(rows)):
                pages, real = (span.pages, span.start + span.tokens - start) if span else ([], 0)
                known = self.tokens[span.request] if span else []
                if span and start + real == len(known) and real <= length:
                    wanted[len(given["picks"])] = span.request
                given["picks"].append(len(given["tokens"]) + max(min(real, length) - 1, 0))
                given[f"{part}_starts"].append(start)
                given[f"{part}_table"].append(pages)
                for position in range(start, start + length):
                    is_real = position < start + real
                    page = pages[position // self.page] if is_real else 0
                    given["tokens"].append(known[position] if is_real else position)
                    given["positions"].append(position)
                    given["slots"].append(page * self.page + position % self.page)
        return given, wanted

    def _launch(self, shape, given):
        if shape not in self.programs:
            graph = self.graphs.of(shape)
            names = [name for name, _ in _native.input_shapes(graph)]
            self.programs[shape] = self.runtime.add_graph(graph), names
        program, names = self.programs[shape]
        updates = {x: _native.Update() for x in names if x.startswith("pools.")}
        arguments = [
            (None, np.array(given[x], np.int32).ravel().view(np.uint8), None)
            if x in given
            else (*self.kept[x], updates.get(x))
            for x in names
        ]
        chosen = np.zeros((self.ranks, shape.picks), np.int64)
        outputs = [chosen.ravel().view(np.uint8)]
        self.reports.append(self.runtime.launch(program, arguments, outputs, lambda *_: None))
        for name, update in updates.items():
            update.apply(self.kept[name][1])
        return chosen
