"""Clients under `pin_system` in processes of their own, whose requests all reach one emulator."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import httpx2

from warmprefix_optimize import optimize
from warmprefix_testing import Emulator

from .stage import fresh_emulator


@contextmanager
def worker(emulator: Emulator) -> Iterator[httpx2.Client]:
    """A client that has another process optimize and send each request."""
    context = multiprocessing.get_context("spawn")  # A fork would inherit this process's memory.
    pipe, far_end = context.Pipe()
    process = context.Process(target=work, args=(far_end,), daemon=True)
    process.start()
    far_end.close()

    def delegate(request: httpx2.Request) -> httpx2.Response:
        pipe.send((emulator.now(), request))
        message = pipe.recv()
        while isinstance(message, httpx2.Request):
            response = emulator.transport.handle_request(message)
            response.read()
            pipe.send(portable(response))
            message = pipe.recv()
        return rebuilt(*message)

    try:
        yield httpx2.Client(transport=httpx2.MockTransport(delegate))
    finally:
        process.terminate()
        process.join()


def work(pipe: Connection) -> None:
    def send_back(request: httpx2.Request) -> httpx2.Response:
        pipe.send(request)
        return rebuilt(*pipe.recv())

    with fresh_emulator() as clock:
        client = optimize(httpx2.Client(transport=httpx2.MockTransport(send_back)), pin_system=True)
        while True:
            now, request = pipe.recv()
            clock.advance(max(now - clock.now(), 0))
            response = client.post(request.url, headers=request.headers, content=request.content)
            pipe.send(portable(response))


def portable(response: httpx2.Response) -> tuple[int, bytes]:
    return response.status_code, response.content


def rebuilt(status: int, content: bytes) -> httpx2.Response:
    return httpx2.Response(status, headers={"content-type": "application/json"}, stream=httpx2.ByteStream(content))
