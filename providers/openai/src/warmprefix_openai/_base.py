"""What the adapters of the two APIs share: cache fields, markers, prices, tool choice and errors."""

import hashlib
import logging
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from warmprefix import Config, Message, PromptCacheHint, Request, Tool
from warmprefix.toolkit import CacheFallback, Overflow, SdkAdapter, Segment

from ._dialects import LESSONS, Dialect, dialect_of
from ._encoding import Encoder
from ._errors import REFUSALS, read_overflow, refuses_reasoning
from ._json import Json
from ._markers import (
    Place,
    count_system_items,
    first_places,
    is_out_of_reach,
    last_place,
    markers_on,
    put_marker,
    with_text_part,
)
from ._mending import Mender, mend_tool, mend_tool_choice, tool_name
from ._models import model_named
from ._segments import Segmenter

TRANSPORT_OPTIONS = ("extra_headers", "extra_query", "timeout")
LEAST_OUTPUT_TOKENS = 16

_MAX_KEY_LENGTH = 64
_MAX_BREAKPOINTS = 3  # The automatic breakpoint is the fourth.
_HOUR = 3600

logger = logging.getLogger("warmprefix")


class OpenAIAdapter(SdkAdapter):
    """The base of both adapters."""

    environment = ("OPENAI_",)
    private_options = (
        *SdkAdapter.private_options,
        "tools.authorization",
        "tools.headers",
        "tools.container.network_policy.domain_secrets",
        "tools.environment.network_policy.domain_secrets",
    )
    reusable = True
    slack_tokens = 128
    request_takes_long_ttl: ClassVar[bool]
    """Whether the lifetime of 12 hours goes in `prompt_cache_options`, rather than on each breakpoint."""
    _mender: ClassVar[type[Mender]]
    _items_field: ClassVar[str]
    _text_type: ClassVar[str]

    class Settings(BaseModel, defer_build=True):
        """The `openai_*` keys of `prompt_cache`."""

        retention: Literal["in_memory", "30m", "12h", "24h"] | None = None
        diagnostics: bool = False

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("openai", self.Settings)
        self._model = model_named(model)
        self._encoders: dict[Dialect, Encoder] = {}
        self._segmenter = Segmenter()

        dialect = dialect_of(model, endpoint="")
        self.min_cache_tokens = dialect.min_cache_tokens
        self.max_input_tokens = self._model.max_input_tokens
        self.cache_read_price = self._model.read_price or dialect.read_price
        if self._settings.retention == "12h" and not self._model.breakpoints:
            logger.warning("openai_retention '12h' is not sent: %s is not known to take it.", model)

    @cached_property
    def endpoint(self) -> str:
        """The client's base URL, or else `OPENAI_BASE_URL`."""
        return str(self.client.base_url if self.client else os.environ.get("OPENAI_BASE_URL", ""))

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        """The SDK's client, as the `OPENAI_*` variables configure it."""
        import openai

        return openai.AsyncOpenAI() if asynchronous else openai.OpenAI()

    # What the server takes.

    @cached_property
    def _dialect(self) -> Dialect:
        return dialect_of(self.model, self.endpoint)

    def _learnt_dialect(self) -> Dialect:
        """The dialect, with what this server's refusals have shown."""
        dialect = self._dialect
        for feature, lesson in LESSONS.items():
            if self.refused(feature):
                dialect = replace(dialect, **lesson.changes)
        return dialect

    def _dialect_for(self, request: Request) -> Dialect:
        return self._learnt_dialect()

    def _encoder(self, dialect: Dialect) -> Encoder:
        encoder = self._encoders.get(dialect)
        if encoder is None:
            mender = self._mender(dialect)
            encoder = self._encoders[dialect] = Encoder(
                encode_tool=lambda tool: self._encode_tool(mend_tool(tool, dialect)),
                encode_message=lambda message, previous: self._encode_after(previous, message, mender),
            )
        return encoder

    @abstractmethod
    def _encode_tool(self, tool: Tool) -> Json: ...

    def _encode_after(self, previous: Message | None, message: Message, mend: Mender) -> list[Json]:
        return self.encode_message(mend(self.replayable(message)))

    def wire_tool_name(self, name: str) -> str:
        """The name in letters, digits, `_` and `-`, and no longer than the server takes."""
        return tool_name(name, self._dialect)

    def mends(self, request: Request) -> bool:
        """Whether a tool or a message of the request is respelled for this server."""
        dialect = self._dialect_for(request)
        mender = self._mender(dialect)
        if any(mend_tool(tool, dialect) is not tool for tool in request.tools):
            return True
        return any(mender(message) is not message for message in map(self.replayable, request.messages))

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """Input, after a reply, on a server that does not continue its own replies."""
        ends_with_reply = bool(history) and history[-1].role == "assistant"
        return "input" if ends_with_reply and not self._dialect.continues_replies else "anything"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """OpenAI's models take a schema, in the prefix. Other servers may ignore one, so they get a note."""
        return "prefix" if self._learnt_dialect().structured_output else "none"

    # Tools.

    def _add_tools(self, body: Json, request: Request, encoder: Encoder) -> None:
        """Declare the tools ahead of any in the options, and say which of them may be called."""
        tools = [*encoder.tools(request.tools), *body.get("tools", ())]
        if tools:
            body["tools"] = tools
        if isinstance(body.get("tool_choice"), dict):
            names = {tool.name: self.wire_tool_name(tool.name) for tool in (*request.tools, *_added_tools(request))}
            body["tool_choice"] = mend_tool_choice(body["tool_choice"], names)

        if request.plain_text:
            self._ask_for_no_calls(body, request)
            return
        allowed = self._allowed_tools(body, request)
        if allowed is None:
            return
        mode = body.get("tool_choice", "auto")
        body["tool_choice"] = self._choice_among(allowed, mode) if allowed else "none"

    def _ask_for_no_calls(self, body: Json, request: Request) -> None:
        if body.get("tool_choice") == "none":
            return
        body.pop("tool_choice", None)
        # Several other servers leave the tools out of the prompt under "none", which loses the prefix.
        keeps_prefix = self._model.first_party and not self.refused("allowed_tools")
        has_tools = body.get("tools") or _added_tools(request)
        if has_tools and (keeps_prefix or request.forbid_calls):
            body["tool_choice"] = "none"

    def _allowed_tools(self, body: Json, request: Request) -> list[str] | None:
        """The tools that may be called, where the others can be masked without touching the prefix."""
        if not request.masked_tools or not self._model.first_party or self.refused("allowed_tools"):
            return None
        if "tools" in request.options or body.get("tool_choice", "auto") not in ("auto", "required"):
            return None
        added = _added_tools(request)
        if added and not self._model.breakpoints:
            return None  # Earlier models refuse a choice that names an appended tool.
        names = [tool.name for tool in (*request.tools, *added)]
        return [self.wire_tool_name(name) for name in names if name not in request.masked_tools]

    @abstractmethod
    def _choice_among(self, names: list[str], mode: str) -> Json: ...

    # Lifetimes and prices.

    def lifetime(self, hint: PromptCacheHint) -> int:
        """The seconds that the model, or the chosen retention, promises."""
        if self._dialect.one_hour_markers:
            chosen = self._anthropic_setting("ttl", default="1h" if hint.ttl_seconds > 300 else "5m")
            return _HOUR if chosen == "1h" else 300
        if self._model.breakpoints:
            return 12 * _HOUR if self._settings.retention == "12h" else self._model.lifetime
        return 24 * _HOUR if self._settings.retention == "24h" else self._model.lifetime

    def longest_retention(self, hint: PromptCacheHint) -> int | None:
        """An hour for OpenAI's `in_memory` entries and a day for its others. Not known elsewhere."""
        if not self._model.first_party:
            return None
        in_memory = self._retention == "in_memory" and not self.refused("prompt_cache_retention")
        return _HOUR if in_memory else 24 * _HOUR

    def write_price(self, hint: PromptCacheHint) -> float | None:
        """OpenAI bills writes from GPT-5.6 on."""
        if self._model.breakpoints:
            return 2.5 if self._settings.retention == "12h" else 1.25
        return 1.0 if self._model.first_party else None

    def renewal_price(self, options: Mapping[str, Any]) -> float | None:
        """The price of a read on OpenAI's models, where a read renews the entry."""
        return self.cache_read_price if self._model.first_party else None

    def _anthropic_setting(self, name: str, default: Any) -> Any:
        """Claude behind a gateway follows the `anthropic_*` keys, whether or not that package is installed."""
        value = (self.config.prompt_cache.model_extra or {}).get(f"anthropic_{name}")
        return default if value is None else value

    # Cache fields.

    @property
    def _retention(self) -> str | None:
        if self._settings.retention in ("in_memory", "24h"):
            return self._settings.retention
        return "in_memory" if self._model.in_memory else None

    def _add_cache_fields(self, body: Json, request: Request, **cache_options: Any) -> None:
        hint = request.prompt_cache
        if not hint.enabled:
            return
        is_repeated_whole = hint.current_end > 0 and hint.current_end >= len(request.messages)
        if self._has_breakpoints and not is_repeated_whole:
            cache_options["mode"] = "explicit"  # The automatic breakpoint would bill a tail that nobody reads.
        if self._model.breakpoints and self._settings.retention == "12h" and self.request_takes_long_ttl:
            cache_options["ttl"] = "12h"

        # What the user's options say stands.
        self._add_routing_key(body, hint)
        if self._retention and not self.refused("prompt_cache_retention"):
            body.setdefault("prompt_cache_retention", self._retention)
        if cache_options and not self.refused("prompt_cache_options"):
            body["prompt_cache_options"] = cache_options | body.get("prompt_cache_options", {})

    def _add_routing_key(self, body: Json, hint: PromptCacheHint) -> None:
        cache = self.config.prompt_cache
        # Conversations that share a prefix must meet on one machine, so a checkpoint's key leaves out the rest.
        key = cache.key or hint.shared_prefix_key or hint.stable_prefix_key
        if cache.key and cache.scope:
            key = _sha256(f"{len(cache.scope)}:{cache.scope}{cache.key}")
        elif len(key) > _MAX_KEY_LENGTH:
            key = _sha256(key)
        if key and not self.refused("prompt_cache_key"):
            body.setdefault("prompt_cache_key", key)

    # Markers.

    @property
    def _has_breakpoints(self) -> bool:
        return self._model.breakpoints and not self.refused("prompt_cache_breakpoint")

    def _marker(self, hint: PromptCacheHint) -> Json | None:
        if not hint.enabled or not self._has_breakpoints:
            return None
        marker = {"mode": "explicit"}
        if self._settings.retention == "12h" and not self.request_takes_long_ttl:
            marker["ttl"] = "12h"
        return {"prompt_cache_breakpoint": marker}

    @property
    def _marker_budget(self) -> int:
        return _MAX_BREAKPOINTS

    def _marked_items(self, system: list[Json], groups: list[list[Json]], request: Request) -> list[Json]:
        """The system items and each message's, with markers on copies of those that end a part worth caching."""
        items = [*system, *chain.from_iterable(groups)]
        hint = request.prompt_cache
        marker = self._marker(hint)
        if marker is None:
            return items

        def item_end(message_end: int) -> int:
            return len(system) + sum(map(len, groups[:message_end])) if message_end else 0

        previous_end = item_end(hint.previous_end)
        if previous_end and hint.current_end and not is_out_of_reach(items, previous_end):
            previous_end = 0
        # The system text is in blocks, as messages or as the parts of one, and any dynamic block comes last.
        blocks = [Place(n, "content", part) for n, item in enumerate(system) for part in range(len(item["content"]))]
        stable_blocks = blocks[: len(request.stable_system_blocks)]
        if hint.shared_end:
            shared = last_place(items, item_end(hint.shared_end))
        else:
            shared = stable_blocks[0] if hint.shared_system_prompt else None

        wanted = [
            last_place(items, item_end(hint.current_end)),
            last_place(items, previous_end),
            shared,
            last_place(items, item_end(hint.branch_end)),
            last_place(items, item_end(hint.stable_end)),
            *reversed(stable_blocks),
        ]
        for place in first_places(wanted, self._marker_budget):
            put_marker(items, place, marker)
        return items

    def mark_body(self, body: Json, hint: PromptCacheHint) -> Json:
        """A copy with a routing key and, where the model needs them, markers. The body's own stand.

        The retention stays as it is, and a body in `explicit` mode gets no markers, since it says what to write.
        """
        if not hint.enabled:
            return body
        marked = dict(body)
        self._add_routing_key(marked, hint)
        if isinstance(body.get(self._items_field), list):
            marked[self._items_field] = self._marked_foreign_items(body, hint)
        return marked

    def _marked_foreign_items(self, body: Json, hint: PromptCacheHint) -> list[Json]:
        items: list[Json] = list(body[self._items_field])
        options = body.get("prompt_cache_options") or {}
        if not self._has_breakpoints or options.get("mode") == "explicit":
            return items
        own = [markers_on(item, "prompt_cache_breakpoint") for item in items]

        # The automatic breakpoint writes the end of the request.
        ends = [count_system_items(items)]
        if hint.previous_end and is_out_of_reach(items, hint.previous_end):
            ends.insert(0, hint.previous_end)
        for end in filter(None, ends):
            items[end - 1] = with_text_part(items[end - 1], self._text_type)
        places = [last_place(items, end) for end in ends]
        free = [place for place in places if place and not own[place.item]]
        for place in first_places(free, _MAX_BREAKPOINTS - sum(map(len, own))):
            put_marker(items, place, {"prompt_cache_breakpoint": {"mode": "explicit"}})
        return items

    def segments(self, body: Json) -> list[Segment]:
        """Cut any body of either API. A string and a list of one text part give the same segment."""
        return self._segmenter(body)

    # Errors.

    def recover(self, error: Exception) -> CacheFallback | None:
        """The feature that the error names, if the request can go without it."""
        if refuses_reasoning(error):
            # That is about this conversation's history, so there is nothing to remember of the server.
            return CacheFallback(feature="provider_blocks", reason="the server cannot verify or find past reasoning")
        return self.refusal(error, REFUSALS)

    def overflow(self, error: Exception) -> Overflow | None:
        """Recognise a full window, in the words of OpenAI or of a compatible server."""
        return read_overflow(error)


def _added_tools(request: Request) -> list[Tool]:
    return [tool for message in request.messages if message.tool_change for tool in message.tool_change.added]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
