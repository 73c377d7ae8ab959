"""A sweep's folder and its database. docs/formats.md describes the tables."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilery._base.identity import digest
from tilery._native import Error
from tilery._sweep.capture import Capture
from tilery._sweep.job import Job, Outcome

FORMAT_VERSION = 1
DATABASE = "results.sqlite"
POINTS_CSV, CHIPS_CSV, BEST_CHIP = EXPORTS = "points.csv", "chips.csv", "best-chip.toml"

_APPLICATION_ID = int.from_bytes(b"Tily")
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE captures (key TEXT PRIMARY KEY, capture TEXT NOT NULL);
CREATE TABLE results (key TEXT PRIMARY KEY, status TEXT NOT NULL, reason TEXT NOT NULL,
                      measures TEXT, job TEXT, report TEXT, hash TEXT NOT NULL);
CREATE TABLE sweeps (key TEXT PRIMARY KEY, turn INTEGER NOT NULL, plan TEXT NOT NULL,
                     study TEXT NOT NULL);
CREATE TABLE chips (sweep TEXT NOT NULL, number INTEGER NOT NULL, chip TEXT NOT NULL,
                    hash TEXT NOT NULL, PRIMARY KEY (sweep, number));
CREATE TABLE points (sweep TEXT NOT NULL, chip INTEGER NOT NULL, workload INTEGER NOT NULL,
                     result TEXT NOT NULL, PRIMARY KEY (sweep, chip, workload));
COMMIT;
"""


@dataclass(frozen=True)
class Candidate:
    """A chip of a sweep."""

    number: int
    settings: dict[str, Any]  # the keys of the space, as typed
    quantities: dict[str, float]  # those of them with a unit, in SI
    values: dict[str, str]  # by axis
    chip_file: str | None  # None if there can be no such chip
    extrapolated: list[str]
    results: list[str]  # for each workload, its key


class Store:
    """Each change is whole once its call returns, and absent if the process dies before."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def begin(self, plan: dict[str, Any], study: str, captures: Iterable[Capture]) -> str:
        """Makes this the folder's latest sweep, and gives its key."""
        key = digest(plan)
        with self._db:
            rows = [(capture.key, capture.text) for capture in captures]
            self._db.executemany("INSERT OR IGNORE INTO captures VALUES (?, ?)", rows)
            self._db.execute(
                "INSERT OR REPLACE INTO sweeps"
                " SELECT ?, IFNULL(MAX(turn), 0) + 1, ?, ? FROM sweeps",
                (key, json.dumps(plan), study),
            )
        return key

    def latest(self) -> tuple[str, dict[str, Any]]:
        """The key and plan of the sweep that was last started."""
        row = self._db.execute("SELECT key, plan FROM sweeps ORDER BY turn DESC").fetchone()
        if row is None:
            raise Error("no sweep has started in this folder")
        return row[0], _checked(json.loads(row[1]), row[0])

    def add_chips(
        self, sweep: str, chips: Sequence[Candidate], impossible: dict[str, Outcome]
    ) -> None:
        """With the outcomes that are known without a job."""
        with self._db:
            for chip in chips:
                fields = dataclasses.asdict(chip)
                place = sweep, fields.pop("number")
                rows = [(*place, n, key) for n, key in enumerate(fields.pop("results"), start=1)]
                self._db.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?)", rows)
                row = *place, json.dumps(fields), digest(fields)
                self._db.execute("INSERT OR REPLACE INTO chips VALUES (?, ?, ?, ?)", row)
            for key, outcome in impossible.items():
                if self.outcome(key).status == "pending":
                    self._insert(key, None, outcome)

    def chips(self, sweep: str, workloads: int) -> list[Candidate]:
        rows = self._db.execute(
            "SELECT number, chips.chip, hash, result FROM chips JOIN points"
            " ON points.sweep = chips.sweep AND points.chip = number"
            " WHERE chips.sweep = ? ORDER BY number, workload",
            (sweep,),
        )
        chips: dict[int, Candidate] = {}
        for number, text, expected, key in rows:
            fields = _checked(json.loads(text), expected)
            chips.setdefault(number, Candidate(number, results=[], **fields)).results.append(key)
        if any(len(chip.results) != workloads for chip in chips.values()):
            raise sqlite3.DatabaseError("some of a chip's points are missing")
        return list(chips.values())

    def record(self, job: Job, outcome: Outcome) -> None:
        with self._db:
            self._insert(job.key, json.dumps(dataclasses.asdict(job)), outcome)

    def _insert(self, key: str, job: str | None, outcome: Outcome) -> None:
        measures = outcome.measures and json.dumps(outcome.measures)
        summary = digest([outcome.status, outcome.reason, outcome.measures])
        row = key, outcome.status, outcome.reason, measures, job, outcome.report, summary
        self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def outcome(self, key: str) -> Outcome:
        """Without its report."""
        query = "SELECT status, reason, measures, hash FROM results WHERE key = ?"
        if (row := self._db.execute(query, (key,)).fetchone()) is None:
            return Outcome("pending", "it has not run yet")
        return Outcome(*_checked([row[0], row[1], row[2] and json.loads(row[2])], row[3]))

    def report(self, key: str) -> dict[str, Any] | None:
        return self._json("SELECT report FROM results WHERE key = ?", key)

    def job(self, key: str) -> Job | None:
        fields = self._json("SELECT job FROM results WHERE key = ?", key)
        return None if fields is None else Job(**_checked(fields, key))

    def capture(self, key: str) -> Capture:
        row = self._db.execute("SELECT capture FROM captures WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"it lacks the capture {key}")
        return Capture(_checked(row[0], key))

    def _json(self, query: str, key: str) -> Any:
        row = self._db.execute(query, (key,)).fetchone()
        return row and row[0] and json.loads(row[0])


def _checked(data: Any, expected: str) -> Any:
    if digest(data) != expected:
        raise sqlite3.DatabaseError("a row has been damaged or edited")
    return data


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[Store]:
    """Works while a sweep is running there."""
    if not os.path.isfile(folder / DATABASE):
        raise Error(f"'{folder}' is not the folder of a sweep: it has no {DATABASE}")
    with _connected(folder / DATABASE, may_create=False) as store:
        yield store


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """Makes the folder, and keeps other sweeps out of it."""
    check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Error(f"cannot make the folder '{folder}': {error.strerror}; give --out") from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another sweep is running in '{folder}'") from None
        except OSError:
            pass  # some network file systems cannot lock a folder; SQLite still keeps rows whole
        with _connected(folder / DATABASE, may_create=True) as store:
            yield store
    finally:
        os.close(lock)


def remove_exports(folder: Path) -> None:
    try:
        for name in EXPORTS:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot replace '{error.filename}': {error.strerror}") from error


def check_folder(folder: Path) -> None:
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise Error(f"'{folder}' is not a folder")
    theirs = [name for name in EXPORTS if os.path.lexists(folder / name)]
    if theirs and not os.path.exists(folder / DATABASE):
        raise Error(f"'{folder}' is no sweep's folder, and its {theirs[0]} would be overwritten")


@contextlib.contextmanager
def _connected(path: Path, may_create: bool) -> Iterator[Store]:
    address = f"{path.absolute().as_uri()}?mode={'rwc' if may_create else 'rw'}"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=60)) as connection:
            if may_create and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(_SCHEMA)
            application, version = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            if application != _APPLICATION_ID:
                raise Error(f"'{path}' is not the database of a Tilery sweep")
            if version != FORMAT_VERSION:
                raise Error(
                    f"'{path}' has format version {version}, and this Tilery reads {FORMAT_VERSION}"
                )
            yield Store(connection)
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise Error(f"cannot use the database '{path}': {error}") from error
