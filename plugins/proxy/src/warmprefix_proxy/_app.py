"""The proxy's own paths, who may see them, and the way on to the relay."""

import hashlib
import logging
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from ._headers import own_url
from ._metrics import Metrics
from ._redirection import export_lines
from ._refusal import Refusal
from ._relay import Relay
from ._report import Report
from ._settings import Settings
from ._upstreams import is_loopback

logger = logging.getLogger("warmprefix.proxy")

_PRIVATE = {"cache-control": "no-store", "referrer-policy": "no-referrer", "x-content-type-options": "nosniff"}


class App:
    """`is_local` says that it listens on loopback alone."""

    def __init__(self, settings: Settings, report: Report, *, is_local: bool) -> None:
        self._settings = settings
        self._report = report
        self._is_local = is_local
        self._metrics = Metrics(report)
        self.relay = Relay(settings, report, self._metrics)
        routes = [
            Route("/", self._page),
            Route("/report.json", self._json),
            Route("/metrics", self._prometheus),
            Route("/healthz", PlainTextResponse("ok\n")),
            Route("/favicon.ico", Response(status_code=204)),
        ]
        self._router = Router(routes, redirect_slashes=False, default=self.relay)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check_host(Headers(scope=scope))
            await self._router(scope, receive, send)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)
        except Exception as error:
            logger.warning("A request was dropped on a %s.", type(error).__name__)  # Its text may quote a key.
            raise

    async def _page(self, request: Request) -> Response:
        self._check_token(request)
        page = self._report.page(export_lines(own_url(request)))
        content = page.html.encode(errors="replace")
        tag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'
        headers = _PRIVATE | {"etag": tag, "content-security-policy": page.policy}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        return HTMLResponse(content, headers=headers)

    async def _json(self, request: Request) -> Response:
        self._check_token(request)
        return Response(self._report.json(), headers=_PRIVATE, media_type="application/json")

    async def _prometheus(self, request: Request) -> Response:
        if not self._is_local:
            self._check_token(request)
        return Response(generate_latest(self._metrics.registry), headers=_PRIVATE, media_type=CONTENT_TYPE_LATEST)

    def _check_host(self, headers: Headers) -> None:
        """Any web page can have its own name lead to loopback, and would then be allowed to read the replies."""
        if not self._is_local:
            return
        with suppress(ValueError):
            address = urlsplit(f"//{headers.get('host', 'localhost')}")
            name = address.hostname or ""
            if address.username is None and (is_loopback(name) or name == self._settings.host.lower()):
                return
        raise Refusal(403, "This proxy answers only to localhost. To serve other names, start it with --host.")

    def _check_token(self, request: Request) -> None:
        token = self._settings.token
        if not token and not self._is_local:
            raise Refusal(
                403, "This page is off. To see it on this address, start the proxy with WARMPREFIX_TOKEN set."
            )
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = [request.query_params.get("token", ""), bearer if scheme.lower() == "bearer" else ""]
        if token and not any(secrets.compare_digest(each.encode(), token.encode()) for each in given):
            message = "This page needs the proxy's token, as a bearer token or as ?token=."
            raise Refusal(401, message, {"www-authenticate": "Bearer"})
