"""Times, counts and calls from the fields of other programs' logs."""

import hashlib
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from warmprefix import Usage
from warmprefix_record import Call, digest_call

from ..providers import format_for, profile_of
from .documents import parse_json
from .entries import Json, Unusable

_TIME = TypeAdapter[float](Annotated[float, Field(ge=0, lt=2**33)])
_COUNT = TypeAdapter[int](Annotated[int, Field(ge=0, lt=2**53)])
_NUMBER = TypeAdapter(float)
_LEAST_MILLISECONDS = 1e11
_APIS_OWN_NAMES = ("anthropic", "openai", "gemini", "gcp.gemini", "bedrock", "bedrock_converse", "aws.bedrock")
_GATEWAYS = ("litellm", "litellm_proxy", "custom_openai", "openai_like", "text-completion-openai")


def read_time(value: Any) -> float | None:
    """Epoch seconds, from seconds, milliseconds or ISO 8601."""
    if value is None:
        return None
    if isinstance(value, str) and not value.replace(".", "").isdigit():
        return _TIME.validate_python(datetime.fromisoformat(value).timestamp())
    number = _NUMBER.validate_python(value)
    return _TIME.validate_python(number / 1000 if number > _LEAST_MILLISECONDS else number)


def read_count(value: Any) -> int | None:
    """Exports from databases hold counts as text."""
    if value is None or value == "":
        return None
    return _COUNT.validate_python(value)


def read_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError("not a string")


def read_nested(value: Any) -> Any:
    """A field that may hold its JSON as a string. One that was cut short stays a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except Unusable:
            return value
    return value


def check_counts(usage: Usage) -> None:
    counts = [usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, usage.cache_creation_input_tokens]
    for count in [*counts, *usage.cache_creation_by_ttl.values()]:
        _COUNT.validate_python(count)
    for call in usage.further_calls:
        check_counts(call)
    read_time(usage.billed_at)


def with_terms(usage: Usage, **terms: Any) -> Usage:
    """Add what decides its rate, by the names of its fields. What it says already is kept."""
    given = Usage.model_validate(terms)
    added = {name: getattr(given, name) for name in terms if getattr(usage, name) is None}
    return usage.model_copy(update=added)


def seller_named(name: Any) -> str | None:
    """A log's provider, unless it is only the name of an API or a gateway, behind which any server may be."""
    name = read_text(name)
    return None if name in _APIS_OWN_NAMES + _GATEWAYS else name


def other_model(asked: Any, answered: Any) -> str | None:
    """The model that answered, if it is a known one and not named as the one that was asked for."""
    name = read_text(answered)
    if asked and name != asked and profile_of(name).maker:
        return name
    return None


def make_usage(
    input_tokens: int | None, output_tokens: int | None, read: int | None, written: int | None, lifetimes: Json
) -> Usage:
    """`input_tokens` is the whole prompt. `lifetimes` is Anthropic's split of the writes, or empty."""
    if (read or 0) + (written or 0) > (input_tokens or 0):
        raise Unusable("it is damaged (more tokens were cached than the prompt has)")
    by_lifetime = {
        300: read_count(lifetimes.get("ephemeral_5m_input_tokens")),
        3600: read_count(lifetimes.get("ephemeral_1h_input_tokens")),
    }
    return Usage.model_validate(
        {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation_by_ttl": {lifetime: tokens for lifetime, tokens in by_lifetime.items() if tokens},
        }
    )


def anthropic_usage(response: Json) -> Usage:
    """As Anthropic's API gives it."""
    found = format_for("anthropic", "").read_usage([response]).usage
    if not found.input_observed:
        raise Unusable("it is damaged (its usage has no count of input tokens)")
    return found


def exchange_id(*parts: Any) -> str:
    """Equal for two copies of an exchange, in a log that gives it no id."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def make_call(api: str, model: str, body: Json, response: Any, time: float | None) -> Call:
    """Digest a request, and keep its body for quoting."""
    format_for(api, model)  # Names the package to install, if it is missing.
    call = digest_call(api, model, body, response, time)
    call.body = body
    return call


def call_with_usage(api: str, body: Json, usage: Usage, time: float | None) -> Call:
    """For logs whose usage is not in the provider's own words."""
    model = read_text(body["model"])
    call = make_call(api, model, body, None, time)
    call.usage = usage
    # Gemini leaves the figure out when it read nothing.
    call.reports_cache = usage.cache_observed or profile_of(model).maker == "google"
    return call
