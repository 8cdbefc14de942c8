"""Recording the traffic of plain clients, by looking on and never taking part."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from warmprefix import ConfigError
from warmprefix.toolkit import WireFormat, find_format, may_have_been_served, route_path, stored_cache_format

from ._credentials import without_credentials
from ._digest import add_response, digest_cache, digest_call, format_for
from ._intercept.clients import intercept, intercept_all
from ._intercept.exchange import HttpRequest, HttpResponse, Json, ReadEvents
from ._intercept.flows import Flow
from ._log import Log, Losses
from ._records import CacheChange, Call

Client = TypeVar("Client")
OnRecord = Callable[[Call | CacheChange], object]

_ACCOUNT_DIGITS = 4


def watch(
    client: Client, path: str | os.PathLike[str] | None, *, bodies: bool = False, on_record: OnRecord | None = None
) -> Client:
    """Append a line to `path` for each model request of this client and its copies, and return the client.

    It takes a client of the Anthropic, OpenAI or Gemini SDK, boto3's for `bedrock-runtime`, or an httpx client. Lines
    hold hashes and counts; with `bodies` they hold the request too, so that `warmprefix explain` can quote a change.
    The credentials of MCP servers and of the providers' own tools, each format's `private_fields`, are left out.

    No byte is changed, and no call fails: a log that cannot be written is warned of. Every call that may be billed is
    logged, also one that times out, is cancelled or gets a 502 or 504, and a stream that is closed, dropped or cut. Its
    missing counts make the whole cost unknown. Calls that get another HTTP error, or cannot connect, are left out.

    Threads and processes may share a file, which is made so that only its owner can read it. An existing file gets that
    mode before a body goes into it. If the mode cannot be changed, lines go without their bodies, with one warning.

    So that a history is hashed only once, up to 4 MiB of recent requests stay in memory. This hooks private methods of
    the SDKs, and logs a warning if a release lacks them.

    `on_record` is given each record too, and `path` may then be None. The garbage collector may be what calls it, so it
    must take no lock.
    """
    if path is None and on_record is None:
        raise ConfigError("watch needs a path for its log, or on_record.")
    log = None if path is None else Log(path, holds_prompts=bodies)
    key = log.path if log else on_record
    intercept(client, _Watcher(log, bodies, on_record), key=key, rewrites=False, verb="watch")
    return client


def watch_all(path: str | os.PathLike[str], *, bodies: bool = False, create: bool = True) -> None:
    """`watch` every SDK, httpx and httpx2 client of this process, whether it is made before or after.

    Each request is logged once, as it was sent. A second call for the same `path` replaces the options.
    With `create=False` lines go only into a file that is there, so removing it ends the recording.
    """
    log = Log(path, holds_prompts=bodies, create=create)
    intercept_all(_Watcher(log, bodies), key=log.path, rewrites=False)


class _Watcher:
    def __init__(self, log: Log | None, bodies: bool, on_record: OnRecord | None = None) -> None:
        self._log = log
        self._losses = log.losses if log else Losses()
        self._on_record = on_record
        self._bodies = bodies

    def __call__(self, request: HttpRequest) -> Flow:
        found = route_path(request.url.path) if request.method == "POST" else None
        if found:
            yield from self._watch_call(request, found.format, found.model)
        elif request.method != "GET" and stored_cache_format(request.url.path):
            yield from self._watch_cache(request)

    def _watch_call(self, request: HttpRequest, api: type[WireFormat], model: str) -> Flow:
        # The garbage collector may be what ends a request, so all that can take a lock is done before it goes.
        call = None
        with self._failing_open():
            call = self._digest_request(request, api, model)
        if call is None:
            return

        record = partial(self._record_call, call, format_for(call.api, call.model), os.getpid())
        try:
            response: HttpResponse = yield request
        except BaseException as error:
            if may_have_been_served(error):
                record(list)
            raise
        if response.ok:
            with self._failing_open():
                response.follow(record)
        elif may_have_been_served(response.as_error()):
            record(list)

    def _digest_request(self, request: HttpRequest, api: type[WireFormat], model: str) -> Call | None:
        started = time.time()
        body = _body_of(request)
        if api.history_field not in body:
            return None
        call = digest_call(api.name, model or body.get(api.model_field, ""), body, [], started)
        call.account = int(request.credential[:_ACCOUNT_DIGITS], 16)
        call.body = self._kept(api.name, body)
        return call

    def _record_call(self, call: Call, wire_format: WireFormat, sender: int, read_events: ReadEvents) -> None:
        if os.getpid() != sender:
            return  # A fork has let go of its copy of an open stream, which is the parent's to record.
        # A response that cannot be read was billed all the same, and its usage stays unknown.
        with suppress(Exception):
            add_response(call, wire_format, read_events())
        with self._failing_open():
            self._record(call)

    def _watch_cache(self, request: HttpRequest) -> Flow:
        started = time.time()
        response: HttpResponse = yield request
        if response.ok:
            with self._failing_open():
                response.follow(partial(self._record_cache, request, started))

    def _record_cache(self, request: HttpRequest, started: float, read_events: ReadEvents) -> None:
        with self._failing_open():
            body = _body_of(request)
            change = digest_cache(request.method, request.url.path, body, next(iter(read_events()), None), started)
            if change is None:
                return
            if change.content:
                change.content.body = self._kept(change.content.api, body)
            self._record(change)

    def _record(self, record: Call | CacheChange) -> None:
        if self._log:
            self._log.write(record.model_dump(exclude_none=True))
        if self._on_record:
            self._on_record(record)

    def _kept(self, api: str, body: Json) -> Json | None:
        return without_credentials(body, find_format(api).private_fields) if self._bodies else None

    @contextmanager
    def _failing_open(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._losses.warn(error)


def _body_of(request: HttpRequest) -> Json:
    return request._snapshot() or {}
