"""Turning the rewriting on, for one client or for all."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import TypeVar

from warmprefix import Config, ConfigError
from warmprefix_record import intercept, intercept_all

from ._estimate import Estimate, estimate
from ._flow import flow
from ._target import Options

Client = TypeVar("Client")

_KEY = "warmprefix_optimize"


def optimize(client: Client, pin_system: bool = False, config: Config | str | PathLike[str] | None = None) -> Client:
    """Make the requests of this client and its later copies cache well, and return the client.

    It takes a client of the Anthropic, OpenAI or Gemini SDK, boto3's for `bedrock-runtime`, or an httpx client, and
    raises `ConfigError` for anything else.

    Markers go where requests have been seen to repeat, for as long as they have been seen to wait. Tools keep the
    order first seen, and requests that would write the same prefix wait for the first. With `pin_system`, the lines
    of the system prompt that change follow the history as notes. `config` is as a conversation's, for lifetimes,
    waits and models. A request that cannot be rewritten is sent as it came. A second call replaces the options.
    """
    intercept(client, partial(flow, options=_options(pin_system, config)), key=_KEY, rewrites=True, verb="optimize")
    return client


def optimize_all(pin_system: bool = False, config: Config | str | PathLike[str] | None = None) -> None:
    """`optimize` every SDK, httpx and httpx2 client of this process, whether it is made before or after.

    A client that was given to `optimize` keeps its own options. A second call replaces these.
    """
    intercept_all(partial(flow, options=_options(pin_system, config)), key=_KEY, rewrites=True)


def estimate_all(
    on_estimate: Callable[[Estimate], object],
    pin_system: bool = False,
    config: Config | str | PathLike[str] | None = None,
) -> None:
    """Change no request, and say of each what it would have used under `optimize_all` with these options.

    `on_estimate` is called when a reply has been read, perhaps by the garbage collector, so it must take no lock.
    Call this before `optimize_all`, to see requests as they were given.
    """
    options = _options(pin_system, config)._replace(is_estimate=True)
    intercept_all(partial(estimate, options=options, on_estimate=on_estimate), key=(_KEY, pin_system), rewrites=True)


def _options(pin_system: bool, config: Config | str | PathLike[str] | None) -> Options:
    if isinstance(config, str | PathLike):
        config = Config.from_file(config)
    if not isinstance(config, Config | None):
        raise ConfigError(f"config must be a warmprefix.Config or a file's path, not a {type(config).__name__}.")
    return Options(pin_system, config or Config())
