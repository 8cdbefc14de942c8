"""Turning the rewriting on, for one client or for all."""

from functools import partial
from typing import TypeVar

from warmprefix_record import intercept, intercept_all

from ._flow import flow

Client = TypeVar("Client")

_KEY = "warmprefix_optimize"


def optimize(client: Client, *, pin_system: bool = False) -> Client:
    """Make the requests of this client and its later copies cache well, and return the client.

    It takes a client of the Anthropic, OpenAI or Gemini SDK, boto3's for `bedrock-runtime`, or an httpx client, and
    raises `ConfigError` for anything else.

    Tools keep the order first seen, cache markers and keys are added, and requests that would write the same
    prefix wait for the first. With `pin_system`, a conversation keeps its first system prompt, and each change is sent
    as a note. A request that cannot be rewritten is sent as it came. A second call replaces the options.
    """
    intercept(client, partial(flow, pin_system=pin_system), key=_KEY, rewrites=True, verb="optimize")
    return client


def optimize_all(*, pin_system: bool = False) -> None:
    """`optimize` every SDK, httpx and httpx2 client of this process, whether it is made before or after.

    A client that was given to `optimize` keeps its own options. A second call replaces these.
    """
    intercept_all(partial(flow, pin_system=pin_system), key=_KEY, rewrites=True)
