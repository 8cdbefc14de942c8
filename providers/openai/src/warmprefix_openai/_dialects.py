"""What each server wants spelt differently. Every difference between compatible servers belongs in this table."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ._models import model_named

_OPENAI_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


class IdRule(NamedTuple):
    """The call ids that a server takes."""

    pattern: re.Pattern[str]
    length: int
    """Of the letters and digits that stand in for an id that does not fit."""


_NINE_CHARACTERS = IdRule(re.compile(r"[A-Za-z0-9]{9}"), 9)


@dataclass(frozen=True)
class Dialect:
    """The defaults suit a server that is not known, and vLLM, SGLang, llama.cpp and Ollama."""

    min_cache_tokens: int = 0
    """The shortest prompt that is cached; 0 where it is not known."""
    cache_control: bool = False
    """It caches only at `cache_control` markers."""
    one_hour_markers: bool = False
    """Those markers may last an hour, and the `anthropic_*` settings apply to them."""
    binds_reasoning: bool = False
    """Its reasoning is valid only behind the prefix that it was made with."""
    read_price: float | None = None

    one_system_message: bool = True
    """Many chat templates allow no second one."""
    user_after_tool: bool = True
    """A user message may follow a tool message directly."""
    empty_turns: bool = True
    """An assistant message may have neither text nor calls."""
    empty_text_parts: bool = True
    parses_arguments: bool = True
    """It parses the arguments of past calls, so malformed ones would fail every later request."""
    continues_replies: bool = True
    """A request may end with an assistant message."""
    calls_need_reasoning_field: bool = False
    """A past call must have `reasoning_content`, which may be empty."""
    calls_need_reasoning: bool = False
    """A past call must have reasoning that is not empty."""
    calls_need_signature: bool = False
    """A past call must have a Gemini thought signature."""
    reasoning_by_id: bool = True
    """It takes a reasoning item that has an id and no content."""

    max_tool_name: int = 64
    chat_call_ids: IdRule | None = None
    responses_call_ids: IdRule | None = None
    arrays_need_items: bool = False
    strict_needs_closed: bool = False
    """Each object of a strict tool must require all of its properties, and allow no other."""
    refused_in_strict: tuple[str, ...] = ()
    """If set, a strict tool says these and non-standard keywords in words, but for the pairs in `taken_in_strict`."""
    taken_in_strict: tuple[tuple[str, Any], ...] = ()
    refused_at_schema_root: tuple[str, ...] = ()
    """Keywords besides the combinators."""
    output_limit: str = "max_tokens"
    """The field of Chat Completions that caps the output."""
    structured_output: bool = False
    """It is known to obey a `json_schema` format."""

    image_types: frozenset[str] | None = None
    """None where any may be tried."""
    documents: bool = True
    only_known_documents: bool = False
    """It takes only the types and sources of document that OpenAI lists for each API."""


_OPENAI = Dialect(
    min_cache_tokens=1024,
    one_system_message=False,
    parses_arguments=False,
    reasoning_by_id=False,
    chat_call_ids=IdRule(re.compile(r".{1,40}"), 32),
    responses_call_ids=IdRule(re.compile(r".{1,64}"), 32),
    arrays_need_items=True,
    strict_needs_closed=True,
    refused_at_schema_root=("enum", "not"),
    output_limit="max_completion_tokens",
    structured_output=True,
    image_types=_OPENAI_IMAGES,
    only_known_documents=True,
)
_OPENAI_FROM_5_6 = replace(_OPENAI, chat_call_ids=_OPENAI.responses_call_ids)
_CLAUDE_IDS = IdRule(re.compile(r"[A-Za-z0-9_-]+"), 32)
_NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# Behind OpenRouter, LiteLLM or another gateway.
_CLAUDE = Dialect(
    min_cache_tokens=1024,
    cache_control=True,
    one_hour_markers=True,
    binds_reasoning=True,
    read_price=0.1,  # The most that any Claude charges.
    one_system_message=False,
    empty_turns=False,
    empty_text_parts=False,
    continues_replies=False,
    max_tool_name=128,
    chat_call_ids=_CLAUDE_IDS,
    responses_call_ids=_CLAUDE_IDS,
    refused_in_strict=(*_NUMBER_BOUNDS, "minLength", "maxLength", "minItems", "maxItems"),
    taken_in_strict=(("minItems", 0), ("minItems", 1), ("format", "uri")),
    image_types=_OPENAI_IMAGES,
)
_MISTRAL = Dialect(empty_turns=False, continues_replies=False, chat_call_ids=_NINE_CHARACTERS)

# By the name of the model. The first match holds.
_MODELS = {
    r"claude-(3|4|[a-z]+-4([.-][015])?(-\d{8}|[:@]|$))": replace(_CLAUDE, continues_replies=True),
    r"claude": _CLAUDE,
    r"(mi|magi|mini|dev|code)stral": replace(_MISTRAL, user_after_tool=False),
    r"mixtral|pixtral": _MISTRAL,
    r"deepseek": Dialect(calls_need_reasoning_field=True),
    r"kimi-(.*thinking|k2[.p][5-9]|k[3-9]|for-coding)": Dialect(empty_turns=False, calls_need_reasoning=True),
    r"kimi|moonshot": Dialect(empty_turns=False),
    r"gemini-(3\.[6-9]|3\.5-flash-lite|[4-9])": Dialect(continues_replies=False),
    # Alibaba's hosted models under a gateway's name. At Alibaba itself they also cache without markers.
    r"(qwen|alibaba)/qwen.*-(plus|max|flash)": Dialect(
        min_cache_tokens=1024, cache_control=True, read_price=0.1, empty_text_parts=False
    ),
    # OpenAI's models under a gateway's name, and those that came after our table of them.
    r"(^|/)(gpt-(?!oss)|o\d)": Dialect(
        chat_call_ids=_OPENAI.chat_call_ids,
        responses_call_ids=_OPENAI.responses_call_ids,
        arrays_need_items=True,
        strict_needs_closed=True,
        refused_at_schema_root=_OPENAI.refused_at_schema_root,
        structured_output=True,
    ),
}

# By the base URL: what a host changes for every model that it serves.
_HOSTS: dict[str, dict[str, Any]] = {
    # They refuse any field of a message that they do not know.
    r"//api\.(groq\.com|cerebras\.ai)\b": {"calls_need_reasoning_field": False, "calls_need_reasoning": False},
    r"//api\.openai\.com\b|\.openai\.azure\.com\b": {"output_limit": "max_completion_tokens"},
}


class Lesson(NamedTuple):
    """What an error says of a server that neither its model's name nor its URL gave away."""

    error: str
    changes: dict[str, Any]


# By the feature that the fallback's event names.
LESSONS = {
    "user_after_tool": Lesson(r"role \W*user\W* after role \W*tool", {"user_after_tool": False}),
    "empty_turns": Lesson(
        r"role \W*assistant\W* must not be empty|assistant message must have either content", {"empty_turns": False}
    ),
    "call_ids": Lesson(
        r"tool call id.{0,200}length (of )?9|(tool_calls\[\d+\]\.id|call_id)\W+string too long",
        {"chat_call_ids": _NINE_CHARACTERS, "responses_call_ids": _NINE_CHARACTERS},
    ),
    "calls_without_reasoning": Lesson(
        r"reasoning_content\W* is missing|missing \W*reasoning_content", {"calls_need_reasoning": True}
    ),
    "calls_without_signature": Lesson(r"missing a \W*thought_signature", {"calls_need_signature": True}),
    "structured_output": Lesson(r"of type \W*json_schema\W* is not supported", {"structured_output": False}),
    "max_tokens": Lesson(r"use \W*max_completion_tokens\W* instead", {"output_limit": "max_completion_tokens"}),
    "images": Lesson(
        r"unknown variant \W*image_url|image input is not supported|is not a multimodal model"
        r"|no endpoints found that support image|image_url is only supported by certain models",
        {"image_types": frozenset()},
    ),
    "documents": Lesson(r"unknown variant \W*file\b|unknown part type: file\b", {"documents": False}),
}


def dialect_of(model_name: str, endpoint: str) -> Dialect:
    """The dialect that the names of a model and its server give away."""
    dialect = _dialect_of_model(model_name)
    for pattern, changes in _HOSTS.items():
        if re.search(pattern, endpoint):
            return replace(dialect, **changes)
    return dialect


def _dialect_of_model(name: str) -> Dialect:
    model = model_named(name)
    if model.first_party:
        return _OPENAI_FROM_5_6 if model.breakpoints else _OPENAI
    for pattern, dialect in _MODELS.items():
        if re.search(pattern, name.lower()):
            return dialect
    return Dialect()
