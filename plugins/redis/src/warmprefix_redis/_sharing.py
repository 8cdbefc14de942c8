"""Turning the sharing on and off, for this process and its forks."""

from warmprefix.toolkit import on_fork, on_reset, share_twins

from ._address import read_address
from ._board import Board

_board: Board | None = None


def share(url: str | None) -> None:
    """Make the twins of this process wait for those of every process that shares the Redis at `url`.

    Call it once in each process, or before they fork. It covers every `Conversation` and `optimize`. `url` is as for
    redis-py: `redis://`, `rediss://` or `unix://`. One that cannot be read raises `ConfigError`. Nothing connects
    until a request would write a prefix.

    Redis holds only digests and counts, each with an expiry. If it fails or hangs, requests lose under a second and
    then go without it until it is back, and one warning is logged.

    A second call replaces the first. None undoes it, as `toolkit.reset_memory` does.
    """
    replaced = _board
    _use(None if url is None else Board(read_address(url)))
    if replaced:
        replaced.close()


def _use(board: Board | None) -> None:
    global _board
    _board = board
    share_twins(board)


def _start_afresh() -> None:
    """The parent's threads are gone, and its connection and claims are still its own."""
    if _board:
        _use(Board(_board.address))


on_reset(lambda: share(None))
on_fork(_start_afresh)
