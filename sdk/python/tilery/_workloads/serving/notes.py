"""What a reader of a run's figures must know."""

from __future__ import annotations

from tilery._native import amount, number
from tilery._report.formatting import counted
from tilery._workloads.serving.deployment import Deployment
from tilery._workloads.serving.run import Run

# Of the notes on a sample, those that hold for the run.
_KEPT = ("Routing", "The kernel", "Indices choose", "Under the plan", "There is no price")


def notes_on(deployment: Deployment, run: Run, of_samples: list[str]) -> list[str]:
    """The warnings come first."""
    question = deployment.question
    spec, outline = question.spec, question.graphs.outline
    notes = [*_rejected(deployment, run), *_unmet(deployment, run), *question.requests.notes]
    if len(run.requests) > len(question.requests) and spec.requests:
        notes.append(
            f"The trace was repeated to {len(run.requests):,} requests, for a steady load."
        )
    notes += outline.notes
    if outline.positions and deployment.longest > outline.positions:
        notes.append(
            f"{spec.model} is made for {outline.positions:,} positions, not {deployment.longest:,}."
        )
    if outline.windows and (
        run.outcome.preemptions or run.outcome.peak_pages > 0.9 * deployment.pages
    ):
        notes.append(
            "The cache was full, and layers with a sliding window keep all their pages here. "
            "A server that frees those would hold more requests."
        )
    if deployment.packs:
        notes.append(
            "The load leaves room, so a lone sequence reads a packed copy of the matrices."
        )
    if spec.speculate and not spec.draft:
        notes.append(
            "Drafting takes no time, as with a lookup in the prompt; --draft runs a model."
        )
    notes.append(f"The host is assumed to add {amount(spec.host_time, 's')} to each step.")
    return notes + [x for x in dict.fromkeys(of_samples) if x.startswith(_KEPT)]


def _rejected(deployment: Deployment, run: Run) -> list[str]:
    if len(run.served) == len(run.requests):
        return []
    first = next((n for n, i in enumerate(run.served) if n != i), len(run.served))
    positions = run.requests.inputs[first] + run.requests.outputs[first] - 1
    return [
        f"{counted(len(run.requests) - len(run.served), 'request')} can never fit, and so are in "
        f"no figure. The first is number {first + 1:,}, with {positions:,} positions, where "
        f"{deployment.limit}."
    ]


def _unmet(deployment: Deployment, run: Run) -> list[str]:
    targets = deployment.question.spec.slo or {}
    if missed := run.missed(targets):
        figures = " and ".join(f"{key} is {amount(x, 's')}" for key, x in missed.items())
        return [f"No load meets the targets: even on an idle server, {figures} at p99."]
    if not run.is_overloaded:
        return []
    return [
        f"{number(run.offered_rate or 0)} requests arrive a second, and about "
        f"{number(len(run.served) / run.seconds)} are served. The queue grows for as long as "
        "the load lasts, and the latencies with it. --slo finds a load that the server can bear."
    ]
