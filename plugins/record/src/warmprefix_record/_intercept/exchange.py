"""A request and its response, the same on every SDK and HTTP library."""

import hashlib
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit
from weakref import WeakKeyDictionary

from warmprefix.toolkit import WireFormat, route_path

Json = dict[str, Any]
ReadEvents = Callable[[], list[Json]]

REFUSAL_STATUSES = (400, 403, 422)
"""After these, an interceptor that rewrites may send again."""

_NAMES_A_CALLER = re.compile(r"auth|(?<!idempotency-)key|token|secret|organization|project|workspace|tenant", re.I)
_AWS_ACCESS_KEY = re.compile(r"Credential=[^/]+")
_object_names: WeakKeyDictionary[object, str] = WeakKeyDictionary()


class HttpRequest(ABC):
    """A request that an interceptor is given. It is never changed: `with_json` and `with_header` make another."""

    def __init__(self, method: str, url: str) -> None:
        self.method = method.upper()
        """In upper case."""
        self.url = urlsplit(url)
        """As `urllib.parse.urlsplit` gives it."""

    def _event_reader(self) -> Callable[[bytes], list[Json]]:
        """For the body of its response."""
        found = route_path(self.url.path)
        return (found.format if found else WireFormat).read_events

    @property
    @abstractmethod
    def content(self) -> bytes:
        """The body as it stands at this moment. It is empty for a streamed upload."""

    @abstractmethod
    def json(self) -> Any:
        """The parsed body, which must not be changed. Raises `ValueError` if it is not JSON."""

    def _snapshot(self) -> Any:
        """The parsed body as it is sent, which shares nothing with the caller's objects."""
        return json.loads(self.content or "{}")

    @abstractmethod
    def with_json(self, body: Json) -> Self:
        """The same request with another body, which must be plain JSON and not be changed afterwards."""

    @abstractmethod
    def with_header(self, name: str, value: str) -> Self:
        """The same request with a header, named in lower case. It is this very object if it has that one already."""

    @property
    @abstractmethod
    def credential(self) -> str:
        """A hash of whatever tells the server who is calling."""

    @property
    @abstractmethod
    def timeout(self) -> float | None:
        """How many seconds the caller will wait for a response to begin. None if it has set no limit."""

    @property
    def signed(self) -> bool:
        """True if a signature covers the body, and no SDK is at hand to sign another."""
        return False

    def _hash_credential(self, headers: Iterable[tuple[str, str]], authenticator: object | None) -> str:
        """`authenticator` is an object that adds its credential later, so only its identity is known."""
        parts = [self.url.username or "", self.url.password or ""]
        for name, value in sorted([*headers, *parse_qsl(self.url.query)]):
            if not _NAMES_A_CALLER.search(name):
                continue
            # The rest of an AWS signature differs on every request.
            access_key = _AWS_ACCESS_KEY.search(value)
            parts += [name.lower(), access_key.group() if access_key else value]
        if authenticator is not None:
            parts.append(_object_names.setdefault(authenticator, secrets.token_hex()))
        return hashlib.sha256(repr(parts).encode()).hexdigest()


class _StatusError(Exception):
    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code


class HttpResponse(ABC):
    """A response whose headers have arrived. Its body is the caller's to read."""

    status: int
    """The HTTP status."""
    refusal: str = ""
    """The body of a 400, 403 or 422, for an interceptor that rewrites. Otherwise empty."""

    @property
    def ok(self) -> bool:
        """Whether the status is one of success."""
        return 200 <= self.status < 300

    def as_error(self) -> Exception:
        """Its status and refusal as an SDK would raise them, for `WireFormat.refusal` and the like."""
        return _StatusError(self.refusal, self.status)

    @abstractmethod
    def follow(self, on_end: Callable[[ReadEvents], object]) -> ReadEvents:
        """Keep a copy of the body as the caller reads it, without delaying any of it.

        The function that is returned gives the events so far; a body that is not streamed is one event. `on_end` is
        given that function once, when the response is read, closed or collected. It must not raise.
        """

    @abstractmethod
    def _deliver(self) -> Any:
        """What the library's own method would have returned or raised."""
