"""What a GenAI span says of its call's tokens, and of what decides their rate."""

from typing import Any

from warmprefix import Usage

from .entries import Json
from .fields import make_usage, other_model, read_count, seller_named, with_terms

_OWN_USAGE = "warmprefix.billing"
"""The whole `Usage`, on those of our own spans whose other attributes do not settle the price."""

_READ_NAMES = ("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
_WRITTEN_NAMES = (
    "cache_creation.input_tokens",
    "cache_write.input_tokens",
    "cache_creation_input_tokens",
    "details.cache_write_tokens",
)
# What was granted, and then what was asked for.
_TIER_NAMES = (
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
    "openai.request.service_tier",
    "gen_ai.openai.request.service_tier",
)
_LIFETIMES = "anthropic.usage.cache_creation."


class SpanUsage:
    def __init__(self) -> None:
        # These report cache figures and leave out those that are zero. Others join once they show one.
        self._reporting_libraries = {"pydantic-ai"}

    def read(self, attributes: Json, library: str) -> Usage:
        counted = self._counts(attributes, library)
        if _OWN_USAGE in attributes:
            return Usage.model_validate_json(attributes[_OWN_USAGE])
        usage = with_terms(
            counted,
            model=other_model(attributes.get("gen_ai.request.model"), attributes.get("gen_ai.response.model")),
            seller=seller_named(_first(attributes, "gen_ai.provider.name", "gen_ai.system")),
            tier=_first(attributes, *_TIER_NAMES),
        )
        return _with_anthropics_betas(usage, attributes) if usage.input_observed else usage

    def _counts(self, attributes: Json, library: str) -> Usage:
        read = _count(attributes, *_READ_NAMES)
        written = _count(attributes, *_WRITTEN_NAMES)
        if read is not None or written is not None:
            self._reporting_libraries.add(library)
        if library in self._reporting_libraries:
            read = read or 0

        input_tokens = _count(attributes, "input_tokens", "prompt_tokens")
        cached = (read or 0) + (written or 0)
        if input_tokens is not None and input_tokens < cached:
            input_tokens += cached  # Against the conventions, it is Anthropic's own figure, which leaves them out.
        output_tokens = _count(attributes, "output_tokens", "completion_tokens")
        lifetimes = {name.removeprefix(_LIFETIMES): value for name, value in attributes.items() if _LIFETIMES in name}
        return make_usage(input_tokens, output_tokens, read, written, lifetimes)


def _with_anthropics_betas(usage: Usage, attributes: Json) -> Usage:
    """The Anthropic SDK's spans say too little of these to price them."""
    betas = str(attributes.get("anthropic.beta"))
    if "fast-mode" in betas:
        usage = with_terms(usage, speed="speed not reported")

    further = []
    if compacted := read_count(attributes.get("anthropic.usage.compaction.input_tokens")):
        summary = read_count(attributes.get("anthropic.usage.compaction.output_tokens")) or 0
        further.append(Usage(input_tokens=compacted, output_tokens=summary, tier="reads not reported"))
    if "advisor-tool" in betas:
        further.append(Usage(model="an unnamed advisor"))
    return usage.with_calls(further)


def _first(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name)), None)


def _count(attributes: Json, *names: str) -> int | None:
    for name in names:
        if f"gen_ai.usage.{name}" in attributes:
            return read_count(attributes[f"gen_ai.usage.{name}"])
    return None
