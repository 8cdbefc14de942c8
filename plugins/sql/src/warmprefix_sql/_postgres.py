"""PostgreSQL, through psycopg 3."""

from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Connection, Double, Engine, create_engine, event, literal_column
from sqlalchemy.dialects import postgresql

from warmprefix import ConfigError, StorageError
from warmprefix.toolkit import on_fork

from ._database import Database

_LOCK_NOT_AVAILABLE = "55P03"
_SCHEMA_LOCK = int.from_bytes(b"warmpref")
_LOCK_SECONDS = 5  # Less than a connection may be silent.
_SETTINGS: dict[str, Any] = {"connect_timeout": "5", "client_encoding": "utf8"}

_engines: WeakSet[Engine] = WeakSet()


class Postgres(Database):
    now = literal_column("date_part('epoch', clock_timestamp())", Double)
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: URL, lease: float) -> None:
        if "@" in (url.host or "") or "@" in (url.database or ""):
            raise ConfigError("The database's URL has a password with an @ or a /. Write those as %40 and %2F.")
        try:
            from . import _psycopg
        except ImportError:
            raise ConfigError(
                'PostgreSQL needs psycopg. From the root of warmprefix\'s clone: pip install "./plugins/sql[postgres]"'
            ) from None

        def connect(_dialect: object, _record: object, arguments: list[Any], keywords: dict[str, Any]) -> Any:
            return _psycopg.Connection.connect(*arguments, **_SETTINGS | keywords)

        url = url.set(drivername="postgresql+psycopg")
        engine = create_engine(url, isolation_level="AUTOCOMMIT", pool_pre_ping=True, hide_parameters=True)
        event.listen(engine, "do_connect", connect)
        self._lease_milliseconds = max(int(1000 * lease), 1)
        _engines.add(engine)
        place = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        super().__init__(engine, f"The database {place}", patience=_LOCK_SECONDS)

    def prepare(self) -> None:
        with self.connected() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StorageError(f"{self.name} has the encoding {encoding}, which lacks some text. Make one in UTF8.")
        super().prepare()

    def _begin(self, connection: Connection, milliseconds: int) -> None:
        """A holder that freezes inside a transaction loses its connection, and so its locks, with its lease."""
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {self._lease_milliseconds}"
        )

    def _is_busy(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE

    def _lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def _check_place(self) -> None:
        """A server that has gone gives an error by itself."""

    def scrub(self) -> None:
        """Its log and its backups are the administrator's."""


def _leave_parents_connections() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


on_fork(_leave_parents_connections)
