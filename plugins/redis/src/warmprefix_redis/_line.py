"""The connection to Redis, with one deadline for each exchange, and what is done while Redis is away."""

import _thread
import logging
import math
import time
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

from redis import Redis

from ._address import Address
from ._commands import Command, probe

_ANSWER_SECONDS = 0.8
_ANSWER_STEPS = 8
_SECONDS_LEFT_ALONE = 5

logger = logging.getLogger("warmprefix.redis")


class Line:
    """One thread uses it. The I/O is in another, since no socket's timeout covers a name's lookup or a handshake."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._calls: SimpleQueue[tuple[list[Command], Future[list[Any]]] | None] = SimpleQueue()
        self.probe_at = math.inf
        """While Redis is away: when to try it again, by the monotonic clock."""

    @property
    def is_down(self) -> bool:
        return self.probe_at < math.inf

    def open(self) -> None:
        _thread.start_new_thread(self._serve, ())

    def close(self) -> None:
        self._calls.put(None)

    def exchange(self, commands: list[Command]) -> list[Any] | None:
        """The answers, in one round trip. None if Redis is away."""
        if self.is_down:
            return None
        return self._ask(commands) if commands else []

    def probe_if_due(self) -> None:
        """So no request has to find out whether Redis is back."""
        if time.monotonic() >= self.probe_at and self._ask([probe()]) is not None:
            self.probe_at = math.inf
            logger.info("Redis at %s answers again.", self._address.name)

    def _ask(self, commands: list[Command]) -> list[Any] | None:
        answers: Future[list[Any]] = Future()
        self._calls.put((commands, answers))
        for _ in range(_ANSWER_STEPS):  # In steps, so that a pause of this process is not taken for one of Redis.
            wait([answers], _ANSWER_SECONDS / _ANSWER_STEPS)
        try:
            return answers.result(timeout=0)
        except Exception as error:
            answers.cancel()
            self._leave_alone(error)
            return None

    def _leave_alone(self, error: Exception) -> None:
        if not self.is_down:
            logger.warning(
                "Redis at %s cannot be used (%s). Until it can, twins wait only within this process.",
                self._address.name,
                type(error).__name__,  # Its text may quote a command, and so the password.
            )
        self.probe_at = time.monotonic() + _SECONDS_LEFT_ALONE

    def _serve(self) -> None:
        pool = self._address.new_pool()
        client = Redis(connection_pool=pool)
        for commands, answers in iter(self._calls.get, None):
            if not answers.set_running_or_notify_cancel():
                continue
            try:
                answers.set_result(_pipelined(client, commands))
            except Exception as error:
                answers.set_exception(error)
                pool.disconnect()  # After a failover, the name leads to another server.
        pool.disconnect()


def _pipelined(client: Redis, commands: list[Command]) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
    return pipeline.execute()
