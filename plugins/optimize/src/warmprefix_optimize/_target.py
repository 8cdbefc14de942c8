"""Where a request is going, and the format that knows that server's rules."""

from typing import Any, NamedTuple

from warmprefix.toolkit import WireFormat, digest, route_path
from warmprefix_record import HttpRequest

Json = dict[str, Any]


class Target(NamedTuple):
    format: WireFormat
    owner: int
    """A digest of the endpoint, credential and model. Nothing that is remembered passes from one owner to another."""


def read_request(request: HttpRequest) -> tuple[Target, Json] | None:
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

    endpoint = f"{request.url.scheme}://{request.url.netloc}{found.path}"
    return Target(found.format(model, endpoint), digest(endpoint, request.credential, model)), body
