"""The tables. A change to them raises `VERSION`, and comes with a migration and a new sample in the tests."""

from sqlalchemy import Column, Connection, Double, Integer, MetaData, Table, Text, insert, inspect, select

from warmprefix import StorageError

VERSION = 1

_KEY = Text().with_variant(Text(collation="C"), "postgresql")  # So that keys sort by code point on both.
_metadata = MetaData()

versions = Table("warmprefix_schema", _metadata, Column("version", Integer, primary_key=True, autoincrement=False))
leases = Table(
    "warmprefix_leases",
    _metadata,
    Column("key", _KEY, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),  # In seconds since the epoch, by the database's clock.
)
lines = Table(
    "warmprefix_lines",
    _metadata,
    Column("key", _KEY, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("line", Text, nullable=False),  # Not JSONB, which refuses \u0000 and reorders keys.
    Column("generation", Text),  # On line 0: it tells these lines from any that the key had before.
)

_VERSIONS = select(versions.c.version)


def exists(connection: Connection) -> bool:
    return inspect(connection).has_table(versions.name)


def create(connection: Connection) -> None:
    _metadata.create_all(connection)
    connection.execute(insert(versions).values(version=VERSION))


def check_version(connection: Connection, name: str) -> None:
    version = max(connection.scalars(_VERSIONS), default=None)
    if version is None:
        raise StorageError(f"{name} has lost the row of {versions.name}. Restore it.")
    if version > VERSION:
        raise StorageError(
            f"{name} has the newer schema version {version}, and this release reads up to {VERSION}. "
            "Upgrade warmprefix-sql."
        )
