"""Conversations in SQLite or PostgreSQL, for many workers."""

from ._store import Store

__all__ = ["Store"]
