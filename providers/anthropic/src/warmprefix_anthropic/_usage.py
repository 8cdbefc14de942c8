"""What anybody's response reports of its tokens, and of what decides their rate."""

from typing import Any

from warmprefix import Usage
from warmprefix.toolkit import ReplyUsage, latest_fields

from ._blocks import SERVER_CALLS, Json

FIRST_USAGE = "first_call_usage"
"""Where a collected stream keeps the usage that it began with, when server tools then added to it."""

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# A refusal that comes before any output reports its tokens, and its category says whether they are billed.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_FREE_REFUSALS = ("cyber", "cryptanalysis", "general_harms", None)


def usage_in(events: list[Json]) -> ReplyUsage:
    """Of a whole response, or of the events of a stream."""
    parts = [part for event in events for part in (event, event.get("message"), event.get("delta"))]
    snapshots = [part for part in parts if isinstance(part, dict)]
    usages = [latest_fields([snapshot], "usage") for snapshot in snapshots if snapshot.get("usage")]
    response: Json = {name: latest_fields(snapshots, name) for name in ("diagnostics", "stop_details")}
    response["usage"] = {}
    for usage in usages:
        response["usage"] = updated_usage(response["usage"], usage)
    if len(usages) > 1:
        response[FIRST_USAGE] = usages[0]

    billed, of_prompt = read_usage(response, _blocks_in(snapshots))
    ids = [snapshot["id"] for snapshot in snapshots if snapshot.get("id")]
    return ReplyUsage(billed, diagnosis_of(response), ids[0] if ids else "", of_prompt)


def _blocks_in(snapshots: list[Json]) -> list[Json]:
    blocks = [snapshot.get("content_block") for snapshot in snapshots]
    for snapshot in snapshots:
        if isinstance(snapshot.get("content"), list):
            blocks += snapshot["content"]
    return [block for block in blocks if isinstance(block, dict) and "type" in block]


def updated_usage(earlier: Json, later: Json) -> Json:
    """A stream's counts are running totals. A gateway's zeros for all input leave the earlier ones alone."""
    if any(later.get(name) for name in _INPUT_COUNTS):
        return earlier | later
    return earlier | later | {name: earlier[name] for name in _INPUT_COUNTS if name in earlier}


def diagnosis_of(response: Json) -> str | None:
    miss_reason = (response.get("diagnostics") or {}).get("cache_miss_reason") or {}
    return miss_reason.get("type")


def read_usage(response: Json, blocks: list[Json]) -> tuple[Usage, Usage | None]:
    """All that is billed; and the share of the call that read the prompt, if there were several."""
    usage = response.get("usage") or {}
    terms = {"speed": usage.get("speed"), "tier": usage.get("service_tier"), "region": usage.get("inference_geo")}
    iterations = usage.get("iterations") or [usage]
    each_terms = [terms | own for own in _own_terms(iterations, terms, blocks)]
    if response.get("stop_details") and iterations[-1].get("output_tokens") == 0:
        each_terms[-1] |= _refusal_terms(response["stop_details"])
    first, *further = map(_call, iterations, each_terms)
    if further:
        return first.with_calls(further), first
    if not _ran_server_tools(blocks):
        return first, None

    # The model reads the prompt again after each server tool. Only a stream tells the first call's share of the sum.
    of_prompt = _call(response.get(FIRST_USAGE, {}) | {"output_tokens": None}, terms)
    return first.model_copy(update={"least_prompt_tokens": of_prompt.input_tokens}), of_prompt


def _ran_server_tools(blocks: list[Json]) -> bool:
    calls = {block.get("id") for block in blocks if block["type"] in SERVER_CALLS}
    return any(block["tool_use_id"] in calls for block in blocks if "tool_use_id" in block)


def _own_terms(iterations: list[Json], terms: Json, blocks: list[Json]) -> list[Json]:
    """What sets the rate of each iteration apart from the request's."""
    fallback = next((each for each in iterations if each.get("type") == "fallback_message"), None)
    triggers = {_declined_by(block): block.get("trigger") for block in blocks if block["type"] == "fallback"}
    found = []
    for iteration in iterations:
        own: Json = {}
        model = iteration.get("model")
        if iteration.get("type") == "advisor_message":
            own["model"] = model or "an unnamed advisor"
            if terms["speed"] == "fast":
                own["speed"] = "speed not reported"  # The reply gives only the speed of the model that it advised.
        elif fallback:
            own["model"] = model
            has_declined = iteration.get("type") == "message" and model != fallback.get("model")
            if has_declined and iteration.get("output_tokens") == 0:
                own |= _refusal_terms(triggers.get(model))
        found.append(own)
    return found


def _declined_by(block: Json) -> Any:
    return (block.get("from") or {}).get("model")


def _refusal_terms(details: Json | None) -> Json:
    """For a refusal before any output."""
    if details and details.get("category") in _BILLED_REFUSALS:
        return {}
    if details and details.get("category") in _FREE_REFUSALS:
        return {"tier": "unbilled"}
    return {"tier": "refused"}  # No list has a rate for that, so its cost is unknown.


def _call(usage: Json, terms: Json) -> Usage:
    read = usage.get("cache_read_input_tokens")
    written = usage.get("cache_creation_input_tokens")
    cached = (read or 0) + (written or 0)

    # `input_tokens` leaves out what was read and written. Gateways differ in that, but their `prompt_tokens` is whole.
    whole = None
    if usage.get("prompt_tokens"):
        whole = max(usage["prompt_tokens"], cached)
    elif usage.get("input_tokens") is not None:
        whole = max(usage["input_tokens"], 0) + cached

    split = usage.get("cache_creation") or {}
    by_ttl = {300: split.get("ephemeral_5m_input_tokens"), 3600: split.get("ephemeral_1h_input_tokens")}
    return Usage.model_validate(
        {
            "input_tokens": whole,
            "output_tokens": usage.get("output_tokens", usage.get("completion_tokens")),
            "cached_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation_by_ttl": {ttl: tokens for ttl, tokens in by_ttl.items() if tokens},
            **terms,
        }
    )
