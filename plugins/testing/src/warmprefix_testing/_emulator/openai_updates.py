"""Responses' `configuration_update` items: who takes them, and from which reply their effort acts."""

from itertools import pairwise

from .openai_common import base_name, gpt_version
from .records import Json
from .refusal import Refusal


def is_update(item: Json) -> bool:
    return item.get("type") == "configuration_update"


def effort_of(holder: Json) -> str | None:
    """The effort that a request or an update states."""
    reasoning: Json = holder.get("reasoning") or {}
    return reasoning.get("effort")


def check_support(body: Json, items: list[Json]) -> None:
    if not any(map(is_update, items)):
        return
    model = base_name(body["model"])
    conflicts = {
        "this model": gpt_version(model) < (6, 0),
        "pro or tournament models": "-pro" in model or (body.get("reasoning") or {}).get("mode") == "pro",
        "automatic truncation": body.get("truncation") == "auto",
        "automatic compaction": body.get("context_management"),
    }
    for feature, used in conflicts.items():
        if used:
            message = f"The 'configuration_update' item type is not supported with {feature}."
            raise Refusal(message, param="input", code="unsupported_value")


def check_none_adjacent(items: list[Json]) -> None:
    """It is not confirmed that the real API still refuses these."""
    for index, (before, item) in enumerate(pairwise(items), start=1):
        if is_update(before) and is_update(item):
            message = "Consecutive 'configuration_update' items are not allowed."
            raise Refusal(message, param=f"input[{index}].type", code="unsupported_value")


def effort_in_force(body: Json, items: list[Json]) -> str | None:
    """Only an update before a user message is known to act, so any other waits for the next one."""
    latest = acting = effort_of(body)
    for item in items:
        if is_update(item):
            latest = effort_of(item) or latest
        elif item.get("role") == "user":
            acting = latest
    return acting
