"""A look into Redis, and an emulator whose replies wait for the test."""

import threading
from contextlib import contextmanager

from redis import Redis

from servers import PATIENCE
from warmprefix_testing import Emulator


def held(server):
    """Each key's value and milliseconds to live."""
    with Redis.from_url(server.url, decode_responses=True) as client:
        found = {key: (client.get(key), client.pttl(key)) for key in client.scan_iter()}
    return {key: (value, left) for key, (value, left) in found.items() if value is not None and left != -2}


def claimed(server):
    return {value for value, _ in held(server).values()} - {"0"}


def is_warm(server):
    return {value for value, _ in held(server).values()} == {"0"}


def calls(server, command):
    with Redis.from_url(server.url) as client:
        return client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


@contextmanager
def gated():
    """Nothing is answered or cached until `emulator.gate` is set."""
    emulator = Emulator(latency=0.001, respond=lambda _: emulator.gate.wait(PATIENCE) and "OK.")
    emulator.gate = threading.Event()
    with emulator.serve() as emulator.url:
        try:
            yield emulator
        finally:
            emulator.gate.set()
