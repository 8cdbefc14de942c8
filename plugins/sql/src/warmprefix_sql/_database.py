"""What the two engines share: transactions, and errors that name the database but never its password."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, Connection, Engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from warmprefix import StorageError

from . import _schema


class BusyError(StorageError):
    """Another transaction has held a lock for too long."""


class FailedError(StorageError):
    """The database gave an error, or could not be reached."""


class Database(ABC):
    now: ClassVar[ColumnElement[float]]
    """Its own clock, in seconds since the epoch. Workers' clocks may differ."""
    insert: ClassVar[Callable[..., Any]]
    """The dialect's, which has `on_conflict_do_update`."""

    def __init__(self, engine: Engine, name: str, patience: float) -> None:
        self.name = name
        self.engine = engine
        self._patience = patience
        self._of_thread = threading.local()

    def prepare(self) -> None:
        """Workers race to make the tables. Where they exist, no right to make any is needed."""
        with self.connected() as connection:
            is_ready = _schema.exists(connection)
        if not is_ready:
            with self.writing() as connection:
                self._lock_schema(connection)
                if not _schema.exists(connection):
                    _schema.create(connection)
        with self.connected() as connection:
            _schema.check_version(connection, self.name)

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        """Each statement stands alone, so a process that freezes here holds no lock."""
        try:
            self._check_place()
            self._end_abandoned_transaction()
            with self._connect() as connection:
                self._of_thread.connection = connection
                yield connection
        except SQLAlchemyError as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            problem = " ".join(str(cause).partition("\n")[0].split())  # Later lines may quote a row.
            kind = BusyError if self._is_busy(cause) else FailedError
            raise kind(f"{self.name} failed: {problem.rstrip('.')}. Check the database, and try again.") from None

    def _connect(self) -> Connection:
        return self.engine.connect()

    def _end_abandoned_transaction(self) -> None:
        """An interrupt can come where no `finally` sees it, and this thread would then wait for its own lock."""
        last = vars(self._of_thread).pop("connection", None)
        if last is not None and not last.closed:
            last.invalidate()
            last.close()

    @contextmanager
    def writing(self, patience: float | None = None) -> Iterator[Connection]:
        """One transaction, which waits so many seconds for a lock."""
        with self.connected() as connection:
            try:
                self._begin(connection, milliseconds=max(int(1000 * (patience or self._patience)), 1))
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                if not connection.closed:
                    connection.invalidate()  # That rolls back, whatever state an interrupt has left it in.
                raise

    @abstractmethod
    def _begin(self, connection: Connection, milliseconds: int) -> None: ...

    @abstractmethod
    def _is_busy(self, error: BaseException | None) -> bool: ...

    @abstractmethod
    def _lock_schema(self, connection: Connection) -> None: ...

    @abstractmethod
    def _check_place(self) -> None:
        """Raise if what is written would not be found by the next to open the same URL."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what deleted rows have left in the files, where that can be done."""
