"""The Messages API, on the Claude API, through the SDK's cloud clients, or on a compatible server."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool
from warmprefix.toolkit import Body, CacheFallback, EventCollector, Memo, Overflow, SdkAdapter, Segment, current_attempt

from ._blocks import Json, as_blocks, text_block
from ._decoding import decode
from ._encoding import encode_message, encode_tool
from ._markers import Boundaries, Checkpoint, Slot, Ttl, markers_of, place_markers
from ._mending import legal_name, mend_parts, mend_tool, respelled_parameters
from ._models import rules_for
from ._options import (
    ask_for_output,
    ask_for_prose,
    default_max_tokens,
    least_max_tokens,
    name_container,
    prewarm_may_generate,
    respell_tool_choice,
)
from ._posting import TRANSPORT_OPTIONS, post
from ._refusals import REFUSED_FEATURES, lost_container, overflow_in
from ._schemas import enforceable_schema
from ._segments import Segmenter
from ._server_tools import Running, ServerTools
from ._streaming import Collector
from ._tool_changes import betas_for, place_tool_changes

_RESERVED_OPTIONS = ("model", "system", "messages", "stream")
_SECONDS = {"5m": 300, "1h": 3600}
_WRITE_PRICES = {"5m": 1.25, "1h": 2.0}


class AnthropicAdapter(SdkAdapter):
    """Serves `anthropic:MODEL`. `client` is any client of the `anthropic` SDK, Bedrock's and Vertex's included."""

    name = "anthropic"
    environment = ("ANTHROPIC_",)
    client_method = "messages.create"
    private_options = (*SdkAdapter.private_options, "mcp_servers.authorization_token")
    reusable = True

    class Settings(BaseModel, defer_build=True):
        """The `prompt_cache` keys that begin with `anthropic_`."""

        ttl: Literal["5m", "1h"] | None = None
        """The markers' lifetime. By default, the shorter one that covers the conversation's."""
        max_markers: int = Field(default=4, ge=0, le=4, strict=True)
        """The most markers in a request. Lower it behind a gateway that adds its own."""
        diagnostics: bool = False
        """Ask the Claude API why a request missed, for `reply.diagnosis`."""

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("anthropic", self.Settings)
        self._rules = rules_for(model)
        self.min_cache_tokens = self._rules.minimum
        self.max_input_tokens = self._rules.window
        self.cache_read_price = self._rules.read_price
        self._encode_tools = Memo[Tool, Json](lambda _, tool: self._encode_tool(tool))
        self._encode_system = Memo[str, Json](lambda _, text: text_block(text))
        self._segmenter = Segmenter(model)
        # A wire name holds a hash of the own name, so an entry is true for every request.
        self._own_parameters: dict[str, str] = {}

    @cached_property
    def _server_tools(self) -> ServerTools:
        return ServerTools(self.origin)

    # Building a body.

    def encode_message(self, message: Message) -> list[Json]:
        """The wire message, mended, and after it a system message if it changes the tools."""
        return encode_message(message, self._encode_tool)

    def _encode_tool(self, tool: Tool) -> Json:
        for name, wire_name in respelled_parameters(tool.parameters).items():
            self._own_parameters[wire_name] = name
        return encode_tool(tool)

    def encode(self, request: Request) -> Json:
        """The body, with its markers. Raises `ConfigError` for an option that the conversation builds itself."""
        fields, transport = self.split_options(request, TRANSPORT_OPTIONS, _RESERVED_OPTIONS)
        max_tokens = default_max_tokens(fields, self._rules)
        body = Body({"model": request.model, "max_tokens": max_tokens, **fields}, transport)

        tools = [*self._encode_tools(request.tools), *fields.get("tools", ())]
        if tools:
            body["tools"] = tools
        _, dynamic_system = request.system_blocks
        system = self._encode_system([text for text in (*request.stable_system_blocks, dynamic_system) if text])
        if system:
            body["system"] = system

        running = self._running(request.messages)
        groups = self.encode_messages(self._server_tools.paired(request.messages, running))
        if max(map(len, groups), default=0) > 1:
            groups = self._with_tool_changes(groups, transport)
        body["messages"] = list(chain.from_iterable(groups))
        if running.container:
            name_container(body, running.container)

        self._steer_reply(body, request)
        hint = request.prompt_cache
        if hint.enabled and self._settings.diagnostics and not self.refused("diagnostics"):
            body.setdefault("diagnostics", {"previous_message_id": request.previous_reply_id})
        # A conversation's own content holds no markers, so only those in the options count.
        self._place_markers(body, hint, _boundaries(request, groups), markers_of(body, in_content=False))
        return body

    def _running(self, history: Sequence[Message]) -> Running:
        if "container" in current_attempt().dropped:
            return Running()  # Their code cannot go on, so they are given up.
        return self._server_tools.running(history)

    def _with_tool_changes(self, groups: list[list[Json]], transport: Json) -> list[list[Json]]:
        if not self.appends_tools:
            return [group[:1] for group in groups]
        placed = place_tool_changes(groups)
        transport["extra_betas"] = betas_for(placed)
        return placed

    def _steer_reply(self, body: Json, request: Request) -> None:
        respell_tool_choice(body)
        if request.plain_text:
            ask_for_prose(body, request.forbid_calls)
        elif request.output is not None:
            ask_for_output(body, request.output)
        if request.prewarm:
            least = 1 if self.refused("prewarm") else 0
            body["max_tokens"] = max(least_max_tokens(body), least)

    def mark_body(self, body: Json, hint: PromptCacheHint) -> Json:
        """A copy of any Messages body with markers added. Its own stay, and count against the four allowed."""
        marked = dict(body)
        at = Boundaries(
            tools=len(body.get("tools") or ()),
            system=len(as_blocks(body.get("system"))),
            previous_end=hint.previous_end,
            current_end=hint.current_end,
        )
        self._place_markers(marked, hint, at, markers_of(body, in_content=True))
        return marked

    def _place_markers(self, body: Json, hint: PromptCacheHint, at: Boundaries, theirs: dict[Slot, list[Json]]) -> None:
        if hint.enabled and not self.refused("cache_control"):
            place_markers(body, at, theirs, self._ttl(hint), self._settings.max_markers)

    def segments(self, body: Json) -> list[Segment]:
        """Cut any Messages body in cache order. Markers, and spellings of the same prompt, leave hashes alone."""
        return self._segmenter(body)

    # What the API takes.

    @property
    def notes_in_results(self) -> bool:
        """True for models on which a user message strips earlier thinking, and the cache behind it."""
        return not self._rules.keeps_thinking

    @property
    def appends_tools(self) -> bool:
        """True for models that take tool changes in mid-conversation, unless this endpoint has refused them."""
        return self._rules.changes_tools and not self.refused("tool_changes")

    def wire_tool_name(self, name: str) -> str:
        """The name, respelled unless it is 1 to 128 letters, digits, `_` and `-`."""
        return legal_name(name)

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """Only results while a server tool runs; input after a reply that this model cannot be made to continue."""
        if self._server_tools.running(history).ids:
            return "results"
        if not history or history[-1].role == "user":
            return "anything"
        last = mend_parts(self.replayable(history[-1]))[-1]
        if last.type == "opaque":
            return "anything"  # The provider paused between two steps of its own.
        ends_in_whitespace = last.type == "text" and last.text != last.text.rstrip()
        return "anything" if self._rules.takes_prefill and not ends_in_whitespace else "input"

    def mends(self, request: Request) -> bool:
        """Whether a tool, a file or a block of this request goes out in another form than it is kept in."""
        history = request.messages
        if self._server_tools.paired(history, self._running(history)) is not history:
            return True
        added = [tool for message in history if message.tool_change for tool in message.tool_change.added]
        if any(mend_tool(tool) is not tool for tool in (*request.tools, *added)):
            return True
        return any(mend_parts(message) is not message.parts for message in map(self.replayable, history))

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """`output_config.format` is part of the prefix. It takes no recursion, free-form object or many unions."""
        if not self._rules.takes_output_format or self.refused("output_format"):
            return "none"
        return "none" if enforceable_schema(schema) is None else "prefix"

    # What the cache costs, and how long it lasts.

    def _ttl(self, hint: PromptCacheHint) -> Ttl:
        wanted = self._settings.ttl or ("1h" if hint.ttl_seconds > _SECONDS["5m"] else "5m")
        return "1h" if wanted == "1h" and not self.refused("ttl") else "5m"

    def lifetime(self, hint: PromptCacheHint) -> int:
        """The seconds that the markers ask for: 300 or 3,600."""
        return _SECONDS[self._ttl(hint)]

    def reports_cache(self, reply: Reply) -> bool:
        """False too where server tools added to the figures, and the prompt's own share is not known."""
        return (reply.prompt_usage or reply.usage).cache_observed

    def longest_retention(self, hint: PromptCacheHint) -> int | None:
        """The lifetime that the markers ask for. None for other makers' models, whose servers ignore it."""
        return self.lifetime(hint) if self._rules.follows_markers else None

    def write_price(self, hint: PromptCacheHint) -> float | None:
        """1.25 for a five-minute entry and 2 for an hour's. None for other makers' models."""
        return _WRITE_PRICES[self._ttl(hint)] if self._rules.follows_markers else None

    def renewal_price(self, options: Mapping[str, Any]) -> float | None:
        """The price of a read. None without markers, and where a prewarm may think or summarise."""
        if not self._settings.max_markers or self.refused("cache_control") or prewarm_may_generate(options):
            return None
        return self.cache_read_price

    @property
    def cache_owner(self) -> Hashable:
        """The endpoint and credential, and on Vertex the project."""
        return super().cache_owner, getattr(self.client, "project_id", None)

    # Calling the SDK.

    @cached_property
    def endpoint(self) -> str:
        """The client's base URL, or else `ANTHROPIC_BASE_URL`."""
        return str(self.client.base_url if self.client else os.environ.get("ANTHROPIC_BASE_URL", ""))

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        """The SDK's client for the Claude API, configured by the environment."""
        import anthropic

        return anthropic.AsyncAnthropic() if asynchronous else anthropic.Anthropic()

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        """Call `messages.create`. Any `max_tokens` works without a stream, since the timeout grows with it."""
        return post(client, body, stream)

    def collector(self) -> EventCollector:
        """A collector that gives text and thinking as they come, and the calls with the stop reason."""
        return Collector(self._own_parameters)

    def decode(self, raw: Any) -> Reply:
        """The reply. Raises `ReplyError` for an error body, a declined prompt or a web page."""
        return decode(raw, self._rules.binds_thinking, self._own_parameters)

    def recover(self, error: Exception) -> CacheFallback | None:
        """The feature that `error` names, if the request can go without it."""
        if overflow_in(error):
            return None
        if lost_container(error):
            current_attempt().dropped.add("container")  # It says nothing of other requests, so it is not remembered.
            return CacheFallback(feature="container", reason="a server tool's container is gone")
        return self.refusal(error, REFUSED_FEATURES)

    def overflow(self, error: Exception) -> Overflow | None:
        """Reads the wording of the Claude API, Bedrock, Vertex, llama.cpp and vLLM."""
        return overflow_in(error)


def _boundaries(request: Request, groups: list[list[Json]]) -> Boundaries:
    """The hint's ends count neutral messages, and each of those is a group of wire messages."""
    hint = request.prompt_cache

    def on_wire(end: int) -> int:
        return sum(map(len, groups[:end]))

    checkpoint = None
    if hint.shared_prefix_key or hint.shared_system_prompt or hint.shared_end:
        checkpoint = Checkpoint(system=1 if hint.shared_system_prompt else 0, messages=on_wire(hint.shared_end))
    return Boundaries(
        tools=len(request.tools),
        system=len(request.stable_system_blocks),
        previous_end=on_wire(hint.previous_end),
        current_end=on_wire(hint.current_end),
        stable_end=on_wire(hint.stable_end),
        branch_end=on_wire(hint.branch_end),
        checkpoint=checkpoint,
    )
