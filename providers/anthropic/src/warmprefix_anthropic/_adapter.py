"""The Messages API, on the Claude API, through the SDK's cloud clients, or on a compatible server."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool
from warmprefix.toolkit import (
    Abilities,
    Body,
    Boundaries,
    CacheFallback,
    CacheTerms,
    EventCollector,
    Memo,
    ParameterNames,
    SdkAdapter,
    grammar_schema,
)

from ._blocks import Json, text_block
from ._decoding import decode
from ._encoding import encode_message, encode_tool
from ._format import MessagesFormat
from ._markers import markers_of
from ._mending import legal_name, mend_parts, without_file_urls
from ._options import (
    ask_for_output,
    ask_for_prose,
    body_fields,
    default_max_tokens,
    least_max_tokens,
    name_container,
    prewarm_may_generate,
    respell_tool_choice,
    thinks_adaptively,
)
from ._posting import TRANSPORT_OPTIONS, post
from ._refusals import lost_container
from ._server_tools import Running, ServerTools
from ._settings import Settings
from ._streaming import Collector
from ._system_messages import betas_for, place_system_messages
from ._tool_search import has_search, in_order

_RESERVED_OPTIONS = ("model", "system", "messages", "stream")


class AnthropicAdapter(SdkAdapter):
    """Serves `anthropic:MODEL`. `client` is any client of the `anthropic` SDK, Bedrock's and Vertex's included."""

    name = "anthropic"
    environment = ("ANTHROPIC_",)
    client_method = "messages.create"
    Settings = Settings

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._encode_tools = Memo[Tool, Json](lambda _, tool: self._encode_declared_tool(tool))
        self._encode_system = Memo[str, Json](lambda _, text: text_block(text))
        self._parameter_names = ParameterNames()

    @cached_property
    def wire_format(self) -> MessagesFormat:
        """The format `anthropic`."""
        return MessagesFormat(self.model, config=self.config)

    @cached_property
    def _server_tools(self) -> ServerTools:
        return ServerTools(f"{self.identity}:{self.model}")

    # Building a body.

    def encode_message(self, message: Message) -> list[Json]:
        """The wire message, mended, and after it a system message if it changes tools, effort or instructions."""
        return encode_message(message, self._encode_tool)

    def _encode_tool(self, tool: Tool) -> Json:
        return encode_tool(tool, self._parameter_names)

    def _encode_declared_tool(self, tool: Tool) -> Json:
        return self._encode_tool(tool) | ({"defer_loading": True} if tool.defer else {})

    def encode(self, request: Request) -> Json:
        """The body, with its markers. Raises `ConfigError` for an option that the conversation builds itself."""
        fields, transport = self.split_options(request, TRANSPORT_OPTIONS, _RESERVED_OPTIONS)
        max_tokens = default_max_tokens(fields, self.profile)
        body = Body({"model": request.model, "max_tokens": max_tokens, **fields}, transport)

        tools, plain_tools = in_order(self._encode_tools(request.tools), fields.get("tools", ()))
        if tools:
            body["tools"] = tools
        system = self._encode_system(request.system_parts)
        if system:
            body["system"] = system

        hint = request.prompt_cache
        running = self._running(request)
        history = self._server_tools.paired(request.messages, running)
        if "file_urls" in hint.refused:
            history = [without_file_urls(message) for message in history]
        groups = self.encode_messages(history)
        if max(map(len, groups), default=0) > 1:
            groups = self._with_system_messages(groups, transport, hint)
        body["messages"] = list(chain.from_iterable(groups))
        if running.container:
            name_container(body, running.container)

        self._steer_reply(body, request)
        if hint.enabled and self.wire_format.settings.diagnostics and "diagnostics" not in hint.refused:
            body.setdefault("diagnostics", {"previous_message_id": request.previous_reply_id})
        # Each of the request's messages is a group of wire messages.
        boundaries = Boundaries.of(request, lambda end: sum(map(len, groups[:end])))._replace(tools=plain_tools)
        # A conversation's own content holds no markers, so only those in the options count.
        self.wire_format.place_markers(body, hint, boundaries, markers_of(fields, plain_tools))
        return body

    def _running(self, request: Request) -> Running:
        if "container" in request.prompt_cache.refused:
            return Running()  # Their code cannot go on, so they are given up.
        return self._server_tools.running(request.messages)

    def _with_system_messages(
        self, groups: list[list[Json]], transport: Json, hint: PromptCacheHint
    ) -> list[list[Json]]:
        if not self.abilities(hint.refused, {}).appends_tools:
            return [group[:1] for group in groups]  # Its only system messages are of tools that were masked.
        placed = place_system_messages(groups)
        transport["extra_betas"] = betas_for(placed)
        return placed

    def _steer_reply(self, body: Json, request: Request) -> None:
        respell_tool_choice(body)
        if request.plain_text:
            ask_for_prose(body, request.forbid_calls)
        elif request.output is not None:
            ask_for_output(body, request.output)
        if request.prewarm:
            least = 1 if "prewarm" in request.prompt_cache.refused else 0
            body["max_tokens"] = max(least_max_tokens(body), least)

    # What the API takes.

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """The first tool changes the start of Claude's prompt, wherever it is declared."""
        profile, is_claude, fields = self.profile, self.wire_format.is_claude, body_fields(options)
        appends = is_claude and profile.appends_tools and "tool_changes" not in refused
        defers = is_claude and profile.defers_tools and "defer_loading" not in refused
        appends_effort = appends and profile.appends_effort and thinks_adaptively(fields) and "effort" not in refused
        return Abilities(
            notes_in_results=self.wire_format.strips_thinking,
            appends_tools=appends,
            appends_first_tool=False,
            defers_tools=defers,
            hides_deferred_tools=defers,
            has_own_search=has_search(fields.get("tools") or ()),
            system_notes=appends and profile.note_role == "system",
            effort_option=("output_config", "effort") if appends_effort else None,
        )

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
        return "anything" if self.profile.takes_prefill and not ends_in_whitespace else "input"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """`output_config.format` is part of the prefix. It takes no recursion, free-form object or many unions."""
        if not self.wire_format.is_claude or not self.profile.takes_output_schema:
            return "none"
        return "none" if grammar_schema(schema) is None else "prefix"

    # What the cache costs, and how long it lasts.

    def cache_terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """Unknown for other makers' models. A ping needs a marker, and must not think or summarise."""
        if not self.wire_format.is_claude:
            return CacheTerms()
        entry = self.profile.lifetime(self.lifetime(hint))
        has_markers = self.wire_format.settings.max_markers and "cache_control" not in hint.refused
        renews = has_markers and not prewarm_may_generate(options)
        return CacheTerms(
            entry.write_price, self.profile.read_price if renews else None, entry.longest or entry.seconds
        )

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
        return Collector(self._parameter_names)

    def decode(self, raw: Any) -> Reply:
        """The reply. Raises `ReplyError` for an error body, a declined prompt or a web page."""
        return decode(raw, self.wire_format.may_bind_thinking, self._parameter_names)

    def recover(self, error: Exception) -> CacheFallback | None:
        """The feature that `error` names, if the request can go without it."""
        if lost_container(error):
            return CacheFallback(feature="container", reason="a server tool's container is gone", is_lasting=False)
        return super().recover(error)
