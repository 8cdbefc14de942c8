"""The usage of either API, in the spelling of OpenAI or of a compatible server."""

import re
from typing import Any

from warmprefix import Reply, Usage
from warmprefix.toolkit import ReplyUsage, latest_fields

from ._json import Json, without_nulls

_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens", "cache_n")
_WRITES = ("cache_write_tokens", "cache_creation_input_tokens")
_WRITES_BY_LIFETIME = {1800: "ttl_30m_tokens", 43200: "ttl_12h_tokens"}
# A seller's path, region or maker; a revision or a variant; and a snapshot.
_SPELLING = re.compile(r"^.*/|(?<![^/])([a-z-]+\.)+|(-v\d+)?[:@].*|-(\d{8}|\d{4}(-\d\d-\d\d)?|latest)(?=$|[:@])")


def chat_usage_in(events: list[Json]) -> ReplyUsage:
    return ReplyUsage(read_usage(billing_fields(events)))


def billing_fields(snapshots: list[Json]) -> Json:
    """What `read_usage` reads, as a stream's snapshots last gave it."""
    fields: Json = {name: latest_fields(snapshots, name) for name in ("usage", "timings", "x_groq")}
    for snapshot in snapshots:
        fields |= {
            name: snapshot[name] for name in ("service_tier", "system_fingerprint", "model") if snapshot.get(name)
        }
    return fields


def read_usage(response: Json) -> Usage:
    """Input is the whole prompt, output includes reasoning, and reads plus writes never exceed the input."""
    usage = _section(response, "usage") or _section(_section(response, "x_groq"), "usage")
    details = _section(usage, "input_tokens_details") or _section(usage, "prompt_tokens_details")
    figures = _section(response, "timings") | usage | details

    prompt = _count(figures, "input_tokens", "prompt_tokens")
    output = _count(figures, "output_tokens", "completion_tokens")
    read = _count(figures, *_READS)
    written = _count(figures, *_WRITES)
    cached = (read or 0) + (written or 0)
    output_details = _section(usage, "output_tokens_details") or _section(usage, "completion_tokens_details")
    reasoning = _count(usage | output_details, "reasoning_tokens")

    if prompt is None and cached:
        # A share of an unknown whole says nothing.
        return Usage.model_validate({"output_tokens": output})
    if prompt is not None:
        unexplained = (_count(figures, "total_tokens") or 0) - prompt - (output or 0)
        if max(read or 0, written or 0) > prompt or (unexplained == cached and unexplained != reasoning):
            # The server counts as Anthropic does, with the cached part beside the prompt.
            prompt += cached
            unexplained -= cached
        if output is not None and unexplained > 0:
            # xAI and Gemini count reasoning in the total only.
            output += unexplained
        if read and written and cached > prompt:
            # OpenRouter reports a Gemini cache that this very request made as both written and read.
            read = max(read - written, 0)

    split = _section(details, "cache_write_tokens_details")
    by_lifetime = {seconds: _count(split, name) for seconds, name in _WRITES_BY_LIFETIME.items()}
    return Usage.model_validate(
        {
            "input_tokens": prompt,
            "output_tokens": output,
            "cached_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation_by_ttl": {seconds: tokens for seconds, tokens in by_lifetime.items() if tokens},
            **_terms(response, usage),
        }
    )


def naming_only_another_model(reply: Reply, *asked_for: str) -> Reply:
    """A reply is saved, so its usage names the model only if a fallback or a router's pick answered."""
    answered = reply.usage.model
    if answered is None or _words(answered) not in map(_words, asked_for):
        return reply
    return reply.model_copy(update={"usage": reply.usage.model_copy(update={"model": None})})


def _words(model: str) -> tuple[set[str], list[str]]:
    """Sellers put a name's words before or after its version."""
    name = _SPELLING.sub("", model.lower().removeprefix("ft:"))
    return set(re.findall(r"[a-z]+", name)), re.findall(r"\d+", name)


def _terms(response: Json, usage: Json) -> Json:
    """What decides the rate. A gateway to Claude passes on Anthropic's own fields in the usage."""
    terms = {
        "tier": response.get("service_tier") or usage.get("service_tier"),
        "speed": usage.get("speed"),
        "region": usage.get("inference_geo"),
    }
    if isinstance(response.get("model"), str):
        terms["model"] = response["model"] or None
    match usage.get("iterations"):
        case [*calls] if any(isinstance(call, dict) and call.get("type") != "message" for call in calls):
            terms["tier"] = "mixed"  # Gateways differ in which of these calls their counts include.
    if response.get("system_fingerprint") == "fp_ollama":
        terms["seller"] = "ollama"
    return terms


def _section(fields: Json, name: str) -> Json:
    section = fields.get(name)
    return without_nulls(section) if isinstance(section, dict) else {}


def _count(figures: Json, *names: str) -> int | None:
    """The first count under these names that is above 0, since gateways fill the names they do not use with 0."""
    counts = [count for name in names if (count := _as_count(figures.get(name))) is not None]
    if not counts:
        return None
    return next(filter(None, counts), 0)


def _as_count(value: Any) -> int | None:
    try:
        count = int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return count if count >= 0 else None
