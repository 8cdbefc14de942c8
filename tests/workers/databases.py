"""Reaching a test's database as its administrator."""

import sqlite3
from contextlib import closing, contextmanager
from itertools import count

import psycopg

_numbers = count()


def new_database(server):
    name = f"chats_{next(_numbers)}"
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server.url.rpartition('/')[0]}/{name}"


@contextmanager
def administrator(url):
    """A connection of another program's, on which each statement is committed."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None, check_same_thread=False)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        yield connection


def rows(url, table):
    with administrator(url) as connection:
        return connection.execute(f"SELECT * FROM warmprefix_{table}").fetchall()
