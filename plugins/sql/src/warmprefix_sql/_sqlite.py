"""SQLite, for the workers of one machine."""

import os
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Connection, Double, Engine, QueuePool, create_engine, event, literal_column
from sqlalchemy.dialects import sqlite

from warmprefix import ConfigError, StorageError

from ._database import BusyError, Database

_LEAST_PATIENCE = 10  # Writers of all keys take turns, so a short lease says nothing of how long one may have to wait.
_TRIES_TO_CHANGE_MODE = 1000

_engines: WeakSet[Engine] = WeakSet()
_not_forking = threading.Lock()


class Sqlite(Database):
    now = literal_column("(julianday('now') - 2440587.5) * 86400", Double)
    insert = staticmethod(sqlite.insert)

    def __init__(self, url: URL, lease: float) -> None:
        if url.host or url.query or url.database in (None, "", ":memory:"):
            raise ConfigError("Name a file alone: sqlite:///chats.db, or with a fourth slash for an absolute path.")
        self._path = Path(url.database or "").expanduser().absolute()
        name = f"The database {self._path}"
        try:
            with suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)  # It holds prompts.
            self._file = self._path.stat()
        except OSError as error:
            raise StorageError(f"{name} cannot be opened: {error.strerror}. Check its folder.") from None

        patience = max(lease, _LEAST_PATIENCE)
        engine = create_engine(
            URL.create("sqlite", database=str(self._path)),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"timeout": patience},
        )
        event.listen(engine, "connect", _on_connect)
        event.listen(engine, "close", _on_close)
        _engines.add(engine)
        super().__init__(engine, name, patience)

    def prepare(self) -> None:
        """With a write-ahead log, readers never wait. Changing to one does not wait for a lock, but fails."""
        for _ in range(_TRIES_TO_CHANGE_MODE):
            with suppress(BusyError), self.connected() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
                break
        super().prepare()

    def _connect(self) -> Connection:
        with _not_forking:
            return super()._connect()

    def _begin(self, connection: Connection, milliseconds: int) -> None:
        _wait_for_locks(connection, milliseconds)
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _is_busy(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    def _lock_schema(self, connection: Connection) -> None:
        """A transaction locks the whole file."""

    def _check_place(self) -> None:
        """SQLite would go on writing to a file that was moved."""
        with suppress(OSError):
            if os.path.samestat(self._file, self._path.stat()):
                return
        raise StorageError(f"{self.name} was moved, replaced or removed. Put it back, or make a new Store.")

    def scrub(self) -> None:
        """Rows that have moved between pages leave copies, which `secure_delete` misses. The log has old pages too."""
        with self.connected() as connection:
            _wait_for_locks(connection, int(1000 * self._patience))
            connection.exec_driver_sql("VACUUM")
            is_blocked, _, _ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        if is_blocked:
            raise StorageError(f"{self.name} is being read, so its log still holds what was deleted. Delete again.")


def _on_connect(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA secure_delete = ON").close()
    connection.execute("PRAGMA synchronous = FULL")


def _on_close(connection: sqlite3.Connection, _: Any) -> None:
    """Closing alone keeps the lock for as long as an exception holds one of its cursors."""
    with suppress(sqlite3.Error):
        connection.rollback()


def _wait_for_locks(connection: Connection, milliseconds: int) -> None:
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {milliseconds}").close()


def _close_connections() -> None:
    """A child must inherit none: it would take its parent's locks for its own."""
    _not_forking.acquire()
    deadline = time.monotonic() + _LEAST_PATIENCE
    for engine in list(_engines):
        while isinstance(engine.pool, QueuePool) and engine.pool.checkedout() and time.monotonic() < deadline:
            time.sleep(0.001)
        engine.dispose()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_connections, after_in_parent=_not_forking.release, after_in_child=_not_forking.release
    )
