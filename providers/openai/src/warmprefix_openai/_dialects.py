"""What each server wants spelt differently. Every difference between compatible servers belongs in this table."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from warmprefix.toolkit import ModelProfile, session_header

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

    first_party: bool = False
    """It is OpenAI's own model under its own name: it takes `allowed_tools`, `additional_tools` and a retention."""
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
    asks_for_reasoning: bool = False
    """It gives its encrypted reasoning only when `include` asks for that."""

    takes_salt: bool = False
    """It may be a server of the user's own, such as vLLM, where `cache_salt` keeps scopes apart."""

    max_tool_name: int = 64
    chat_call_ids: IdRule | None = None
    responses_call_ids: IdRule | None = None
    arrays_need_items: bool = False
    strict_needs_closed: bool = False
    """Each object of a strict tool must require all of its properties, and allow no other."""
    strict_needs_grammar: bool = False
    """It compiles a strict tool's schema, as Claude does."""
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
    first_party=True,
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
# Behind OpenRouter, LiteLLM or another gateway.
_CLAUDE = Dialect(
    one_system_message=False,
    empty_turns=False,
    empty_text_parts=False,
    max_tool_name=128,
    chat_call_ids=_CLAUDE_IDS,
    responses_call_ids=_CLAUDE_IDS,
    strict_needs_grammar=True,
    image_types=_OPENAI_IMAGES,
)
_MISTRAL = Dialect(empty_turns=False, continues_replies=False, chat_call_ids=_NINE_CHARACTERS)

_GPT_ELSEWHERE = Dialect(
    chat_call_ids=_OPENAI.chat_call_ids,
    responses_call_ids=_OPENAI.responses_call_ids,
    arrays_need_items=True,
    strict_needs_closed=True,
    refused_at_schema_root=_OPENAI.refused_at_schema_root,
    structured_output=True,
)
_MAKERS = {"anthropic": _CLAUDE, "alibaba": Dialect(empty_text_parts=False)}

# By the name of the model, for other makers. The first match holds.
_MODELS = {
    r"(mi|magi|mini|dev|code)stral": replace(_MISTRAL, user_after_tool=False),
    r"mixtral|pixtral": _MISTRAL,
    r"deepseek": Dialect(calls_need_reasoning_field=True),
    r"kimi-(.*thinking|k2[.p][5-9]|k[3-9]|for-coding)": Dialect(empty_turns=False, calls_need_reasoning=True),
    r"kimi|moonshot": Dialect(empty_turns=False),
    r"grok": Dialect(asks_for_reasoning=True, reasoning_by_id=False),
}

# By the base URL, a space and the model's name: what a host changes. The first match holds.
_HOSTS: dict[str, dict[str, Any]] = {
    # They refuse any field of a message that they do not know.
    r"//api\.(groq\.com|cerebras\.ai)\b": {"calls_need_reasoning_field": False, "calls_need_reasoning": False},
    r"//api\.deepseek\.com\b.* .*(vision|v4\.[1-9])": {"documents": False},
    r"//api\.deepseek\.com\b": {"documents": False, "image_types": frozenset()},
    r"//api\.x\.ai\b": {"asks_for_reasoning": True, "reasoning_by_id": False},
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
    "calls_without_signature": Lesson(r"thought.?signature", {"calls_need_signature": True}),
    "include": Lesson(r"\Winclude\W(?!\w)|reasoning\.encrypted_content", {"asks_for_reasoning": False}),
    "max_tokens": Lesson(r"use \W*max_completion_tokens\W* instead", {"output_limit": "max_completion_tokens"}),
    "images": Lesson(
        r"unknown variant \W*image_url|image input is not supported|is not a multimodal model"
        r"|no endpoints found that support image|image_url is only supported by certain models",
        {"image_types": frozenset()},
    ),
    "documents": Lesson(r"unknown variant \W*file\b|unknown part type: file\b", {"documents": False}),
}


def dialect_of(profile: ModelProfile, endpoint: str) -> Dialect:
    """The dialect that a model and the name of its server give away."""
    dialect = _dialect_of_model(profile)
    if not profile.takes_prefill:
        dialect = replace(dialect, continues_replies=False)
    # Gateways that put a maker before the name carry signatures in fields of their own.
    if profile.needs_signatures and (not re.match(r"(?!models/)[\w-]+/", profile.name) or "googleapis" in endpoint):
        dialect = replace(dialect, calls_need_signature=True)
    for pattern, changes in _HOSTS.items():
        if re.search(pattern, f"{endpoint} {profile.name}"):
            return replace(dialect, **changes)
    is_unnamed_host = session_header(endpoint) == "x-session-id"
    return replace(dialect, takes_salt=is_unnamed_host and profile.maker != "openai")


def _dialect_of_model(profile: ModelProfile) -> Dialect:
    name = profile.name.lower()
    has_breakpoints = profile.caching == "breakpoints"
    if profile.maker == "openai" and re.match(r"(ft:)?(gpt-|o\d)", name):
        return _OPENAI_FROM_5_6 if has_breakpoints else _OPENAI
    if profile.maker == "openai" or re.search(r"(^|/)gpt-(?!oss)", name):  # The table begins with GPT-4o.
        # Each system block may need its own breakpoint, and only a gateway converts other documents.
        return replace(_GPT_ELSEWHERE, one_system_message=not has_breakpoints, only_known_documents="/" not in name)
    if profile.maker in _MAKERS:
        return _MAKERS[profile.maker]
    return next((dialect for pattern, dialect in _MODELS.items() if re.search(pattern, name)), Dialect())
