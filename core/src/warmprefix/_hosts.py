"""Telling a router which requests belong together, so that they meet the replica that has their prefix."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from ._memory import digest

# They route by the prompt, or by a field of the body.
_MAKERS_HOSTS = re.compile(
    r"api\.anthropic\.com|([\w-]+\.)?api\.openai\.com|.+\.googleapis\.com|bedrock[\w.-]+\.(amazonaws\.com|api\.aws)"
)
_USUAL_HEADER = "x-session-id"
_OTHER_HEADERS = {"api.fireworks.ai": "x-session-affinity", "api.deepinfra.com": "x-session-affinity"}


@lru_cache(maxsize=256)
def session_header(host: str) -> str | None:
    """The header by which a host, or a URL's, keeps a conversation on one replica. None for a maker's own."""
    host = (urlsplit(host).hostname or "") if "/" in host else host.lower()
    if not host or _MAKERS_HOSTS.fullmatch(host):
        return None
    return _OTHER_HEADERS.get(host, _USUAL_HEADER)


def session_id(key: object) -> str:
    """The value of that header. It is a hash, since a key may name a person."""
    return f"{digest('session', key):032x}"
