"""Conversations in a database, by key."""

import math
from contextlib import suppress
from typing import Self

from sqlalchemy import bindparam, make_url, select
from sqlalchemy.exc import ArgumentError

from warmprefix import ConfigError, ConflictError, StorageError
from warmprefix.toolkit import Journal, forget_conversations, journal_lines

from ._database import Database
from ._journal import SqlJournal, drop_lines, read_lines
from ._leases import Leases
from ._postgres import Postgres
from ._schema import check_version, lines
from ._sqlite import Sqlite

_ENGINES: dict[str, type[Sqlite | Postgres]] = {"sqlite": Sqlite, "postgresql": Postgres, "postgres": Postgres}
_LONGEST_KEY = 500  # Of four bytes each, so many characters still fit PostgreSQL's index.
_LONGEST_LEASE = 86_400
_LAST_CHARACTER = "\U0010ffff"
# No statement holds a key itself, since SQLAlchemy would keep that in its cache after an erasure.
_KEYS = select(lines.c.key).where(
    lines.c.key >= bindparam("first"), lines.c.key <= bindparam("last"), lines.c.number == 0
)


class Store:
    """Make one in each process, or before a fork. Threads and tasks may share it.

    Its own methods block. A database that fails raises `StorageError`, and so does a key that is not a string of 1 to
    500 characters.
    """

    def __init__(self, url: str, *, lease: float = 30) -> None:
        """Connect to "sqlite:///FILE" or "postgresql://USER:PASSWORD@HOST/DATABASE", and make any missing tables.

        `lease` is for how many seconds a conversation stays locked once its process is killed or frozen.
        """
        if not _is_number(lease) or not 0 < lease <= _LONGEST_LEASE:
            raise ConfigError(f"lease cannot be {lease!r}. Give a number of seconds above 0, and at most a day.")
        self._database = _database_at(url, lease)
        self._database.prepare()
        self._leases = Leases(self._database, lease)

    def journal(self, key: str, *, wait: float = 10) -> Journal:
        """For `Conversation(journal=...)`, which waits so many seconds for another writer, and then raises."""
        if not _is_number(wait) or wait < 0:
            raise ConfigError(f"wait cannot be {wait!r}. Give a number of seconds, 0 or more.")
        return SqlJournal(self._database, self._leases, _checked(key), wait)

    def keys(self, prefix: str = "") -> list[str]:
        """Those that begin with exactly this text, sorted."""
        if prefix != "":
            _checked(prefix)
        bounds = {"first": prefix, "last": prefix + _LAST_CHARACTER * _LONGEST_KEY}
        with self._database.connected() as connection:
            check_version(connection, self._database.name)
            return sorted(connection.scalars(_KEYS, bounds))

    def dumps(self, key: str) -> str:
        """What `Conversation.dumps` would give. It needs no lease. A key that is not there raises `StorageError`."""
        with self._database.connected() as connection:
            check_version(connection, self._database.name)
            found = read_lines(connection, _checked(key))
        if not found:
            raise StorageError(f"There is no conversation {key!r}. keys() lists those that there are.")
        return "\n".join([*found, ""])

    def put(self, key: str, text: str | bytes) -> None:
        """Bring in a dump, or a journal's text. A key that is taken raises `ConflictError`."""
        new_lines = journal_lines(text)
        journal = self.journal(key).open()
        try:
            if journal.read(0):
                raise ConflictError(f"There is a conversation {key!r} already. Delete it, or use another key.")
            journal.append(0, new_lines)
        finally:
            with suppress(StorageError):  # The lease lapses.
                journal.close(None)

    def delete(self, *keys: str) -> int:
        """Erase conversations at once, and say how many there were. A writer that has one open loses its lease.

        On SQLite it rewrites the whole file while other writers wait, so give many keys in one call.
        """
        in_order = sorted(set(map(_checked, keys)))  # So that two calls cannot wait for each other.
        if not in_order:
            return 0
        count = 0
        with self._database.writing() as connection:
            check_version(connection, self._database.name)
            for key in in_order:
                self._leases.revoke(connection, key)
                count += drop_lines(connection, key) > 0
        forget_conversations()
        self._database.scrub()
        return count

    def close(self) -> None:
        """Release its leases, and close its connections. That also happens at exit."""
        self._leases.release_all()
        self._database.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _database_at(url: str, lease: float) -> Database:
    try:
        parsed = make_url(url)
        engine = _ENGINES[parsed.get_backend_name()]
    except (ArgumentError, KeyError, ValueError):  # These quote the URL, and so its password.
        raise ConfigError(
            "Give the database as sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with any odd character of the password percent-encoded."
        ) from None
    return engine(parsed, lease)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def _checked(key: str) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= _LONGEST_KEY:
        raise StorageError(f"A key must be a string of 1 to {_LONGEST_KEY} characters, not {key!r:.60}.")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in key):
        raise StorageError(f"The key {key!r:.60} holds a NUL or a lone surrogate, which no database can. Remove it.")
    return key
