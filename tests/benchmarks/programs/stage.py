"""An emulator and a process that remember nothing, on one clock, and the bill of what is sent there."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import httpx2

from warmprefix.toolkit import reset_memory
from warmprefix_testing import Emulator

from .traffic import BrokenRun, Json

READ_PRICE = 0.1
WRITE_PRICES = {300: 1.25, 1800: 1.25, 3600: 2.0, 43200: 2.5}  # By lifetime in seconds.


def bill(emulator: Emulator) -> float:
    """Of all its requests, in plain input tokens."""
    return sum(bill_of(each.input_tokens, each.cached_tokens, each.written_by_ttl) for each in emulator.exchanges)


def bill_of(input_tokens: int, read: int, written: dict[int, int]) -> float:
    writes = sum(tokens * WRITE_PRICES[lifetime] for lifetime, tokens in written.items())
    return input_tokens - read - sum(written.values()) + read * READ_PRICE + writes


@contextmanager
def fresh_emulator() -> Iterator[Emulator]:
    emulator = Emulator(strict=True)
    offset = time.monotonic() - emulator.now()
    reset_memory()
    try:
        with patch("time.time", emulator.now), patch("time.monotonic", lambda: emulator.now() + offset):
            yield emulator
    finally:
        reset_memory()


def address(path: str) -> tuple[str, dict[str, str]]:
    """The maker's own URL for a path, and a dummy key. Only mock transports are given these."""
    if path.endswith("/messages"):
        return f"https://api.anthropic.com{path}", {"x-api-key": "dummy", "anthropic-version": "2023-06-01"}
    if path.endswith(":generateContent"):
        return f"https://generativelanguage.googleapis.com{path}", {"x-goog-api-key": "dummy"}
    return f"https://api.openai.com{path}", {"authorization": "Bearer dummy"}


def post(client: httpx2.Client, path: str, body: Json, headers: dict[str, str] | None = None) -> httpx2.Response:
    url, key = address(path)
    response = client.post(url, json=body, headers=key | (headers or {}))
    if response.is_error:
        raise BrokenRun(f"The request was refused: {response.text}")
    return response
