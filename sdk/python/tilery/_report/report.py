from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tilery import _native
from tilery._base.causes import at
from tilery._base.settings import Settings, as_texts
from tilery._native import Error


class Report:
    """What ran and what it took. Print it, or read `to_dict`; docs/report.md has the keys."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @property
    def cycles(self) -> int:
        """Of the main programs, without transfers or set-up. Zero on the target `cpu`."""
        return self._native.cycles()

    @property
    def seconds(self) -> float:
        """`cycles` over the chip's clock."""
        return self._native.seconds()

    @property
    def complete(self) -> bool:
        """Whether something ran, and nothing ran on the host or unseen."""
        return self._native.complete()

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, in SI units."""
        return json.loads(self._native.to_json())

    def to_html(self) -> str:
        """A page with the roofline, the time by module and the cost. It works offline."""
        # Plotly and Jinja load only when a page is wanted.
        from tilery._report.html.run import run_page

        return run_page(self.to_dict())

    @staticmethod
    def from_dict(report: Mapping[str, Any]) -> Report:
        """Opens what `to_dict` or `--json` gave, with the price that it had then."""
        try:
            text = json.dumps(report)
        except (TypeError, ValueError) as error:
            raise Error(f"this is not a Tilery report: {error}") from error
        return Report(_native.Report.from_json(text))

    def reprice(self, options: Mapping[str, object] | None = None) -> Report:
        """The same run, with `cost.*` options over those it has: `{"cost.margin": 0.3}`.

        Nothing is simulated again. Raises `Error` if the result would have no price.
        """
        if not isinstance(options, Mapping | None):
            raise Error('options is a dictionary such as {"cost.margin": 0.3}')
        priced = self._native.priced(self._native.cost_settings.replace(as_texts(options or {})))
        with at("there is no price"):
            priced.check_priced()
        return Report(priced)

    def explain_cost(self) -> str:
        """How the price is worked out, line by line. Raises `Error` if there is none."""
        return self._native.explain_cost().rstrip("\n")

    def __getstate__(self) -> str:
        return self._native.to_json()

    def __setstate__(self, state: str) -> None:
        self._native = _native.Report.from_json(state)

    def __str__(self) -> str:
        return self._native.to_text().rstrip("\n")

    __repr__ = __str__


def combine(
    terms: Iterable[tuple[Report, float]],
    settings: Settings | None = None,
    samples: int | None = None,
) -> Report:
    """The report of running each term so many times: see sdk/src/report/weighted_sum.hpp."""
    total = _native.weighted_sum([(report._native, float(weight)) for report, weight in terms])
    if samples is not None:
        total.samples = samples
    return Report(total if settings is None else total.priced(settings.cost))
