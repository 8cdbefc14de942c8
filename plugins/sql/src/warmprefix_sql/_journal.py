"""One key's lines, as a conversation's journal."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select

from warmprefix import ConflictError

from ._database import Database, FailedError
from ._leases import Leases
from ._schema import lines as table

_FROM_START = (table.c.key == bindparam("our_key")) & (table.c.number >= bindparam("start"))
_READ = select(table.c.line).where(_FROM_START).order_by(table.c.number)
_DROP = delete(table).where(_FROM_START)
_ADD = insert(table)
_GENERATION = select(table.c.generation).where(table.c.key == bindparam("our_key"), table.c.number == 0)
_SECONDS_TO_RETRY = 5.0  # A step may hold a reply that is paid for, so it outlasts a restart or a failover.
_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class SqlJournal:
    database: Database
    leases: Leases
    key: str
    wait: float

    @property
    def name(self) -> str:
        return f"The conversation {self.key!r}"

    def open(self) -> "OpenSqlJournal":
        return OpenSqlJournal(self)


class OpenSqlJournal:
    def __init__(self, journal: SqlJournal) -> None:
        lease = journal.leases.take(journal.key, owner=self)
        if lease is None:
            raise ConflictError(f"{journal.name} is in use by another writer. Try again, or give a longer wait.")
        self._journal = journal
        self._database = journal.database
        self._lease = lease
        self._written_end = 0
        """No line of this writer's lies behind it, whichever of its appends took effect."""

    @cached_property
    def generation(self) -> str:
        with self._database.connected() as connection:
            stored: str | None = connection.scalar(_GENERATION, {"our_key": self._journal.key})
        return stored or secrets.token_hex(16)

    def read(self, start: int) -> list[str]:
        with self._database.connected() as connection:
            return read_lines(connection, self._journal.key, start)

    def append(self, start: int, lines: Sequence[str]) -> None:
        rows = [
            {
                "key": self._journal.key,
                "number": number,
                "line": line,
                "generation": None if number else self.generation,
            }
            for number, line in enumerate(lines, start)
        ]
        deadline = time.monotonic() + _SECONDS_TO_RETRY
        while True:
            try:
                return self._write(start, rows)
            except FailedError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_PAUSE_SECONDS)

    def _write(self, start: int, rows: list[dict[str, Any]]) -> None:
        """It may be done twice, where the answer to its commit was lost."""
        with self._database.writing() as connection:
            self._journal.leases.renew(connection, self._lease, self._journal.name)
            self._drop_own_lines(connection, start)
            self._written_end = max(self._written_end, start + len(rows))
            if rows:
                connection.execute(_ADD, rows)

    def check(self) -> None:
        self._write(self._written_end, [])

    def close(self, length: int | None) -> None:
        leases = self._journal.leases
        try:
            with self._database.writing() as connection:
                leases.release(connection, self._lease, self._journal.name)
                if length is not None:
                    self._drop_own_lines(connection, length)
        except BaseException:
            leases.release_later(self._lease)
            raise
        leases.stop_renewing(self._lease)

    def _drop_own_lines(self, connection: Connection, start: int) -> None:
        if start < self._written_end:
            drop_lines(connection, self._journal.key, start)


def read_lines(connection: Connection, key: str, start: int = 0) -> list[str]:
    return list(connection.scalars(_READ, {"our_key": key, "start": start}))


def drop_lines(connection: Connection, key: str, start: int = 0) -> int:
    return connection.execute(_DROP, {"our_key": key, "start": start}).rowcount
