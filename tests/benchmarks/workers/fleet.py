"""Processes that share nothing but the servers, and call functions for their parent."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

PATIENCE_SECONDS = 120


class Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # A fork would inherit this process's memory and hash seed.
        self._pipe, far_end = context.Pipe()
        self.process = context.Process(target=work, args=(far_end,), daemon=True)
        self.process.start()
        far_end.close()

    def begin(self, function: Callable[..., Any], *arguments: Any) -> None:
        """`function` must be importable."""
        self._pipe.send((function, arguments))

    def result(self) -> Any:
        if not self._pipe.poll(PATIENCE_SECONDS):
            raise TimeoutError("A worker gave no answer.")
        return self._pipe.recv()


def work(pipe: Connection) -> None:
    while True:
        function, arguments = pipe.recv()
        pipe.send(function(*arguments))


@contextmanager
def fleet(size: int) -> Iterator[list[Worker]]:
    workers = [Worker() for _ in range(size)]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()


def on_each(workers: list[Worker], function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """All at once."""
    for worker in workers:
        worker.begin(function, *arguments)
    return [worker.result() for worker in workers]
