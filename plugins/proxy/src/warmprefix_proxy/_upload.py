"""A request's body, and the client that may leave while it waits."""

import asyncio
from collections.abc import AsyncIterator

import httpx2
from starlette.requests import Request

from ._headers import READABLE_ENCODINGS
from ._refusal import Refusal

MAX_BYTES = 64 * 2**20
STALL_SECONDS = 30


class Upload:
    """Iterate over it once, or `read` it. Either raises Starlette's `ClientDisconnect` if the client goes first."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._has_arrived = asyncio.Event()

    @property
    def has_body(self) -> bool:
        return any(name in self._request.headers for name in ("content-length", "transfer-encoding"))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = self._request.stream()
        while chunk := await _next_chunk(chunks):
            yield chunk
        self._has_arrived.set()

    async def read(self) -> bytes:
        _check_size(int(self._request.headers.get("content-length", 0)))
        chunks, size = [], 0
        async for chunk in self:
            size += len(chunk)
            _check_size(size)
            chunks.append(chunk)
        return b"".join(chunks)

    async def until_client_leaves(self) -> None:
        """Also returns when the reply is complete."""
        await self._has_arrived.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    """Empty at the end."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await anext(chunks)
    except TimeoutError:
        message = f"No more of the request's body came for {STALL_SECONDS} seconds."
        raise Refusal(408, message, {"connection": "close"}) from None


def unpacked(content: bytes, encoding: str) -> bytes | None:
    """None if it is not packed, or not in a way that can be read."""
    if encoding.lower() not in READABLE_ENCODINGS:
        return None
    # httpx has decoders only for responses. They give a megabyte at a time.
    packed = httpx2.Response(200, headers={"content-encoding": encoding}, stream=httpx2.ByteStream(content))
    chunks, size = [], 0
    try:
        for chunk in packed.iter_bytes():
            size += len(chunk)
            _check_size(size)
            chunks.append(chunk)
    except httpx2.DecodingError:
        return None
    return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Refusal(413, f"The request is too large: a model request may have {MAX_BYTES >> 20} MiB, once unpacked.")
