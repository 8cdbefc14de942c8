"""Logs for `warmprefix explain`, from conversations and from plain SDK clients."""

from ._digest import digest_cache, digest_call, route
from ._intercept.clients import intercept, intercept_all
from ._intercept.exchange import HttpRequest, HttpResponse
from ._log import Recorder, read_record
from ._records import CacheChange, Call, Piece, Uncut
from ._watching import watch, watch_all

__all__ = [
    "CacheChange",
    "Call",
    "HttpRequest",
    "HttpResponse",
    "Piece",
    "Recorder",
    "Uncut",
    "digest_cache",
    "digest_call",
    "intercept",
    "intercept_all",
    "read_record",
    "route",
    "watch",
    "watch_all",
]
