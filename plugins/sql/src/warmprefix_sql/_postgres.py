"""PostgreSQL, through psycopg 3."""

from weakref import WeakSet

from sqlalchemy import URL, Connection, Double, Engine, create_engine, literal_column
from sqlalchemy.dialects import postgresql

from warmprefix import ConfigError
from warmprefix.toolkit import on_fork

from ._database import Database

_LOCK_NOT_AVAILABLE = "55P03"
_SCHEMA_LOCK = int.from_bytes(b"warmpref")
# Without these, a server that has gone without a word is waited for until the kernel gives up. The URL's own win.
_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "5", "tcp_user_timeout": "30000"}

_engines: WeakSet[Engine] = WeakSet()


class Postgres(Database):
    now = literal_column("date_part('epoch', clock_timestamp())", Double)
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: URL, lease: float) -> None:
        if "@" in (url.host or "") or "@" in (url.database or ""):
            raise ConfigError("The database's URL has a password with an @ or a /. Write those as %40 and %2F.")
        url = url.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **url.query})
        try:
            engine = create_engine(url, isolation_level="AUTOCOMMIT", pool_pre_ping=True, hide_parameters=True)
        except ImportError:
            raise ConfigError(
                'PostgreSQL needs psycopg. From the root of warmprefix\'s clone: pip install "./plugins/sql[postgres]"'
            ) from None
        _engines.add(engine)
        place = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        super().__init__(engine, f"The database {place}", patience=lease)

    def _begin(self, connection: Connection, milliseconds: int) -> None:
        """A holder that freezes inside a transaction loses its connection, and so its locks, with its lease."""
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {milliseconds}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {int(1000 * self._patience)}"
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
