"""One request's way to its upstream, and its reply's way back."""

import asyncio
import logging
from contextlib import ExitStack, aclosing, suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass

import httpx2
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from warmprefix.toolkit import MANAGED_HEADER, Attempt, route_path, stored_cache_format
from warmprefix_optimize import conversation
from warmprefix_record import CacheChange, Call

from ._clients import PACKED, Clients, make_tls
from ._headers import (
    READABLE_ENCODINGS,
    RawHeaders,
    accepting_what_we_read,
    end_to_end,
    for_upstream,
    own_url,
    session_of,
    timeout_of,
)
from ._metrics import Metrics
from ._refusal import Refusal
from ._report import Report
from ._settings import Settings
from ._upload import Upload, unpacked
from ._upstreams import Upstream

logger = logging.getLogger("warmprefix.proxy")

_CLIENT_LEFT = 499  # As nginx counts it.
_UPLOAD_URL = b"x-goog-upload-url"
_OF_A_PACKED_BODY = (b"content-encoding", b"content-length")


@dataclass
class _Outcome:
    upstream: str = ""
    is_model_call: bool = False
    status: int = _CLIENT_LEFT
    is_recorded: bool = False


_outcome: ContextVar[_Outcome] = ContextVar("warmprefix_proxy_outcome")


class Relay:
    """The ASGI app for `/NAME/REST`."""

    def __init__(self, settings: Settings, report: Report, metrics: Metrics) -> None:
        self._upstreams = settings.upstreams
        self._report = report
        self._metrics = metrics
        tls = make_tls()
        self._clients = {
            name: Clients(upstream, settings, tls, self._on_record, report.add_estimate)
            for name, upstream in settings.upstreams.items()
        }

    async def aclose(self) -> None:
        for clients in self._clients.values():
            await clients.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        upload = Upload(request)
        # asyncio can carry one request's context variables into the next on its connection.
        work = asyncio.create_task(self._serve(request, upload, send), context=Context())
        leaving = asyncio.create_task(upload.until_client_leaves())
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            await asyncio.wait([work])
        finally:
            leaving.cancel()
        if not work.cancelled():
            work.result()

    async def _serve(self, request: Request, upload: Upload, send: Send) -> None:
        outcome = _Outcome()
        _outcome.set(outcome)
        try:
            with self._metrics.open_requests.track_inprogress(), suppress(ClientDisconnect):
                await self._relay(request, upload, send, outcome)
        except Refusal as refusal:
            outcome.status = refusal.status
            await refusal.response()(request.scope, request.receive, send)
        finally:
            self._count(outcome)

    async def _relay(self, request: Request, upload: Upload, send: Send, outcome: _Outcome) -> None:
        upstream, url = self._route(request.scope)
        outcome.upstream = upstream.name
        outcome.is_model_call = request.method == "POST" and route_path(url.path) is not None
        _refuse_what_cannot_pass(request)
        clients = self._clients[upstream.name]
        if outcome.is_model_call or stored_cache_format(url.path):
            client = clients.intercepted
            onward = _whole_request(request, url, await upload.read())
        else:
            client = clients.plain
            content = upload if upload.has_body else await upload.read()
            onward = httpx2.Request(request.method, url, headers=for_upstream(request.headers), content=content)

        try:
            with _as_its_caller(request.headers):
                reply = await client.send(onward, stream=True)
        except httpx2.RequestError as error:
            message = f"No reply from the upstream {upstream.name} at {upstream.address} ({_cause(error)})."
            logger.info(message)
            raise Refusal(502, message) from None

        outcome.status = reply.status_code
        try:
            await _pass_back(reply, _headers_of(reply, upstream, request), send)
        except httpx2.RequestError as error:
            # A reply that is left unfinished makes the server drop the connection, so the client sees the cut.
            logger.info("The upstream %s at %s cut a reply (%s).", upstream.name, upstream.address, _cause(error))

    def _route(self, scope: Scope) -> tuple[Upstream, httpx2.URL]:
        path: bytes = scope["raw_path"]
        name, slash, rest = path.removeprefix(b"/").partition(b"/")
        upstream = self._upstreams.get(name.decode("latin-1"))
        if upstream is None:
            routes = ", ".join(f"/{name}" for name in self._upstreams)
            raise Refusal(404, f"There is no such route. A base URL must end in one of {routes}.")
        return upstream, upstream.url_for(slash + rest, scope["query_string"])

    def _on_record(self, record: Call | CacheChange) -> None:
        self._report.add(record)
        _outcome.get().is_recorded = True

    def _count(self, outcome: _Outcome) -> None:
        self._metrics.responses.labels(outcome.upstream, outcome.status).inc()
        if outcome.is_recorded or not outcome.is_model_call:
            return
        if httpx2.codes.is_success(outcome.status):
            self._report.add_unseen("could not be read", may_be_billed=True)
        elif outcome.status != _CLIENT_LEFT:
            self._report.add_unseen(f"failed with {outcome.status}", may_be_billed=False)


def _refuse_what_cannot_pass(request: Request) -> None:
    if request.headers.get("upgrade", "").lower() == "websocket":
        raise Refusal(426, "Websockets are not relayed. Use HTTP.")
    is_signed_in_url = "X-Amz-Signature" in request.query_params
    if is_signed_in_url or request.headers.get("authorization", "").startswith("AWS4-"):
        raise Refusal(
            400, "An AWS signature covers the host, so it cannot pass a proxy. Use an API key, or optimize()."
        )


def _whole_request(request: Request, url: httpx2.URL, content: bytes) -> httpx2.Request:
    """For the interceptors to read."""
    headers = accepting_what_we_read(for_upstream(request.headers))
    as_given = httpx2.Request(request.method, url, headers=headers, content=content)
    as_given.extensions = {"timeout": httpx2.Timeout(timeout_of(request.headers)).as_dict()}
    plain = unpacked(content, request.headers.get("content-encoding", ""))
    if plain is None:
        return as_given
    extensions = {**as_given.extensions, PACKED: (plain, as_given)}
    headers = end_to_end(headers, _OF_A_PACKED_BODY)
    return httpx2.Request(request.method, url, headers=headers, content=plain, extensions=extensions)


def _as_its_caller(headers: Headers) -> ExitStack:
    """What the interceptors would have known in the caller's own process."""
    known = ExitStack()
    if MANAGED_HEADER in headers:
        known.enter_context(Attempt(managed=True))
    if session := session_of(headers):
        known.enter_context(conversation(session))
    return known


async def _pass_back(reply: httpx2.Response, headers: RawHeaders, send: Send) -> None:
    content = reply.content if reply.is_closed else None
    async with aclosing(reply):
        await send({"type": "http.response.start", "status": reply.status_code, "headers": headers})
        if content is None:
            async for chunk in reply.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": content or b""})


def _headers_of(reply: httpx2.Response, upstream: Upstream, request: Request) -> RawHeaders:
    headers = end_to_end(reply.headers.raw)
    # An interceptor has read a refusal, and that unpacked it.
    if reply.is_closed and reply.headers.get("content-encoding", "").lower() in READABLE_ENCODINGS:
        headers = [*end_to_end(headers, _OF_A_PACKED_BODY), (b"content-length", b"%d" % len(reply.content))]
    # Gemini's SDKs put their base URL's host into this address, but not its path.
    return [
        (name, upstream.through(own_url(request), value) if name == _UPLOAD_URL else value) for name, value in headers
    ]


def _cause(error: httpx2.RequestError) -> str:
    """Only an error of connecting is quoted. The others may quote a header."""
    if isinstance(error, httpx2.ConnectError) and str(error):
        return str(error)
    return type(error).__name__
