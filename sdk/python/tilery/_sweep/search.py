"""Choosing which chips to try."""

from __future__ import annotations

import importlib.metadata
import math
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tilery._native import Error
from tilery._sweep.goals import costs
from tilery._sweep.ranking import Standing
from tilery._sweep.space import Position
from tilery._sweep.study import Study

# Optuna may propose a chip that has been tried. After so many in a row, one is drawn at random.
_MAX_REPEATS = 8
# Worse than the logarithm of any figure.
_RULED_OUT = 1000.0

# Runs chips that have not been tried, and gives their standings in the same order.
TryChips = Callable[[Sequence[Position]], list[Standing]]


class Grid:
    """Tries every chip, all at once."""

    name = "grid"

    def __init__(self, study: Study) -> None:
        self._space = study.space

    def explore(self, try_chips: TryChips) -> None:
        try_chips([self._space.position(index) for index in range(self._space.size)])


class Optuna:
    """Its multi-objective TPE, in rounds of a fixed size so that timing cannot steer it."""

    def __init__(self, study: Study) -> None:
        try:
            import optuna
        except ImportError as error:
            raise Error('method = "optuna" needs Optuna: pip install optuna') from error
        self._study, search = study, study.search
        self.name = (
            f"Optuna {importlib.metadata.version('optuna')}, "
            f"seed {search.seed}, {search.at_once} at once"
        )
        self._failed = optuna.trial.TrialState.FAIL
        self._axes: dict[str, Any] = {
            axis.name: optuna.distributions.IntDistribution(0, len(axis.labels) - 1)
            if all(label[0].isdigit() for label in axis.labels)
            else optuna.distributions.CategoricalDistribution(range(len(axis.labels)))
            for axis in study.space.axes
        }
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # some releases call these experimental
            sampler = optuna.samplers.TPESampler(seed=search.seed, multivariate=True)
        self._optuna = optuna.create_study(
            sampler=sampler, directions=["minimize"] * len(study.objectives)
        )
        optuna.logging.set_verbosity(verbosity)
        self._random = random.Random(search.seed)
        self._tried: set[Position] = set()

    def explore(self, try_chips: TryChips) -> None:
        """Given the same standings it tries the same chips, so resuming is running it again."""
        while count := min(self._study.search.at_once, self._study.chips - len(self._tried)):
            trials = [self._ask_for_new() for _ in range(count)]
            standings = try_chips([self._position(trial) for trial in trials])
            for trial, standing in zip(trials, standings, strict=True):
                self._optuna.tell(trial, self._scores(standing))

    def _scores(self, standing: Standing) -> list[float]:
        """Any chip within the constraints beats any outside, and a near miss beats a far one."""
        if standing.status != "ok":
            return [_RULED_OUT * (1 + standing.excess)] * len(self._study.objectives)
        turned = costs(self._study.objectives, standing.figures)
        return [math.log(x) if x > 0 else -math.log(-x) if x else 0 for x in turned]

    def _position(self, trial: Any) -> Position:
        return tuple(int(trial.params[name]) for name in self._axes)

    def _ask_for_new(self) -> Any:
        repeats = 0
        while self._position(trial := self._optuna.ask(self._axes)) in self._tried:
            self._optuna.tell(trial, state=self._failed)
            if (repeats := repeats + 1) == _MAX_REPEATS:
                self._optuna.enqueue_trial(dict(zip(self._axes, self._draw(), strict=True)))
        self._tried.add(self._position(trial))
        return trial

    def _draw(self) -> Position:
        space = self._study.space
        while (position := space.position(self._random.randrange(space.size))) in self._tried:
            pass
        return position
