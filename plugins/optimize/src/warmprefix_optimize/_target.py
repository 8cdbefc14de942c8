"""Where a request is going, and the format that knows that server's rules."""

from typing import Any, NamedTuple

from warmprefix import Config, PromptCacheHint
from warmprefix.toolkit import WireFormat, digest, route_path
from warmprefix_record import HttpRequest

Json = dict[str, Any]


class Options(NamedTuple):
    pin_system: bool
    config: Config
    is_estimate: bool = False
    as_given: bool = False
    """Plan with the caller's own prompt and markers alone."""


class Target(NamedTuple):
    format: WireFormat
    account: int
    """A digest of the endpoint and credential. Nothing that is remembered passes from one account to another."""
    owner: int
    """The same with the model."""


def usual_seconds(api: WireFormat) -> int:
    """The lifetime of a marker that states none."""
    lifetimes = api.profile.lifetimes
    return lifetimes[0].seconds if lifetimes else api.lifetime(PromptCacheHint())


def read_request(request: HttpRequest, options: Options) -> tuple[Target, Json] | None:
    """None for anything but a model request whose body may be changed."""
    found = route_path(request.url.path) if request.method == "POST" else None
    if found is None or request.signed:
        return None
    try:
        body = request.json()
    except ValueError:
        return None
    if not isinstance(body, dict) or not body.get(found.format.history_field):
        return None
    model = found.model or body.get(found.format.model_field, "")
    if not model or not isinstance(model, str):
        return None

    server = f"{request.url.scheme}://{request.url.netloc}"
    # An estimate learns apart from whatever really rewrites the request, and from an estimate with other options.
    learner = options.pin_system if options.is_estimate else None
    account = digest(server, found.format.name, request.credential, options.config.prompt_cache.scope, learner)
    api = found.format(model, server + found.path, options.config)
    return Target(api, account, digest(account, found.path, model)), body
