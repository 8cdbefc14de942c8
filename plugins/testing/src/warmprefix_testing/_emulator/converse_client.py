"""A boto3 client on the emulator's transport. boto3 is imported only when one is asked for."""

import io
import os
import threading
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import httpx2

# Nothing of the machine's own AWS setup may come in: no profile, no file and no monitor.
NO_SETUP = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
    "csm_enabled": (None, None, False, None),
}

_lock = threading.Lock()  # A session is not safe in threads, though its clients are.


@cache
def shared_session() -> Any:
    """One for the process, since a session reads megabytes of service data."""
    import boto3
    import botocore.session

    return boto3.Session(botocore_session=botocore.session.Session(session_vars=NO_SETUP))


def bedrock_client(transport: httpx2.MockTransport, api_key: str, **given: Any) -> Any:
    from botocore.config import Config

    config = Config(
        retries={"total_max_attempts": 1},
        signature_version="v4",  # Otherwise a bearer token in the environment is sent.
        defaults_mode="legacy",  # "auto" asks the instance's metadata service for its region.
        ignore_configured_endpoint_urls=True,
    )
    options = {"region_name": "us-east-1", "aws_access_key_id": api_key, "aws_secret_access_key": "dummy", **given}
    options["config"] = config.merge(given.get("config") or Config())
    with _lock:
        client = shared_session().client("bedrock-runtime", **options)
    client.meta.events.register_last("before-send.bedrock-runtime", partial(send, transport))
    return client


def send(transport: httpx2.MockTransport, request: Any, **_: Any) -> Any:
    from botocore.awsrequest import AWSResponse

    content = request.body.read() if hasattr(request.body, "read") else request.body
    sent = httpx2.Request(request.method, request.url, headers=dict(request.headers), content=content)
    response = transport.handle_request(sent)
    return AWSResponse(request.url, response.status_code, dict(response.headers), RawBody(response))


class RawBody(io.RawIOBase):
    """What botocore reads of a urllib3 response."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks = response.iter_bytes()
        self._unread = b""

    def stream(self) -> Iterator[bytes]:
        from urllib3.exceptions import ProtocolError

        try:
            yield from self._chunks
        except httpx2.TransportError as error:
            raise ProtocolError("Response ended prematurely") from error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread += b"".join(self.stream())
        piece, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)

    def read(self, size: int | None = -1) -> bytes:
        return super().read(-1 if size is None else size) or b""

    def close(self) -> None:
        self._response.close()
        super().close()
