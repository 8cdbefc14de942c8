"""The Converse API of Amazon Bedrock, through boto3."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from warmprefix import Config, ConfigError, Message, PromptCacheHint, Reply, Request, Tool
from warmprefix.toolkit import (
    Abilities,
    Boundaries,
    CacheTerms,
    EventCollector,
    Memo,
    ParameterNames,
    SdkAdapter,
    digest,
    grammar_schema,
    grammar_tool_schema,
    object_schema,
    respell,
    upgraded_schema,
)

from . import _posting
from ._blocks import Json
from ._decoding import decode
from ._encoding import NO_CONTENT, encode_message, without_reasoning, without_tool_blocks
from ._files import with_distinct_documents
from ._format import ConverseFormat
from ._options import limit_output, set_output, thinking_budget, tool_config
from ._streaming import Collector

_RESERVED_OPTIONS = ("modelId", "system", "messages")
_OPENING = {"role": "user", "content": [NO_CONTENT]}
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION")


class BedrockAdapter(SdkAdapter):
    """Serves `bedrock:MODEL`. `client` is a boto3 `bedrock-runtime` client, which async calls use in a thread.

    Tools in the option `toolConfig` follow the conversation's. Web citations are `Opaque` parts.
    """

    name = "bedrock"
    environment = ("AWS_",)
    client_method = "converse"

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        if hasattr(client, "converse") and hasattr(client, "__aenter__"):
            raise ConfigError("Give a boto3 client, not aiobotocore's. asend, aask and astream use it in a thread.")
        super().__init__(model, client, config)
        self._dialect = self.wire_format.dialect
        self._encode_tools = Memo[Tool, Json](lambda _, tool: self._encode_tool(tool))
        self._encode_system = Memo[str, Json](lambda _, text: {"text": text})
        self._without_tool_blocks = Memo[Json, Json](lambda _, message: without_tool_blocks(message))
        self._parameter_names = ParameterNames()

    @cached_property
    def wire_format(self) -> ConverseFormat:
        """Converse's format, for this model."""
        return ConverseFormat(self.model, self.endpoint, self.config)

    # Building a body.

    def encode(self, request: Request) -> Json:
        """The wire's JSON with its cache points, and `modelId`. Raises `ConfigError` for an option that it builds."""
        fields, _ = self.split_options(request, (), _RESERVED_OPTIONS)
        given_tools = fields.pop("toolConfig", {})
        given_tools = given_tools | {"tools": [*given_tools.get("tools", ()), *fields.pop("tools", ())]}
        body = {"modelId": request.model, **fields}

        tools = tool_config(self._encode_tools(request.tools), given_tools, request)
        if tools:
            body["toolConfig"] = tools
        if request.system_parts:
            body["system"] = self._encode_system(request.system_parts)
        body["messages"] = self._messages(request, has_tools=bool(tools))

        set_output(body, request)
        if request.prewarm:
            limit_output(body, self._dialect)
        added = len(body["messages"]) - len(request.messages)  # These go ahead of those that the hint counts.
        ends = Boundaries.of(request, lambda end: end and end + added)
        return self.wire_format.with_points(body, request.prompt_cache, ends)

    def _messages(self, request: Request, has_tools: bool) -> list[Json]:
        messages = [message for [message] in self.encode_messages(request.messages)]
        if request.forbid_calls and request.tools:
            messages = list(map(without_reasoning, messages))  # It may be bound to the tools, which are left out.
        if not has_tools:
            messages = self._without_tool_blocks(messages)
        if not messages or (messages[0]["role"] == "assistant" and not self._dialect.takes_opening_reply):
            messages.insert(0, _OPENING)
        return with_distinct_documents(messages)

    def encode_message(self, message: Message) -> list[Json]:
        """The one wire message, in a form that this model accepts."""
        return [encode_message(message, self._dialect)]

    def _encode_tool(self, tool: Tool) -> Json:
        schema = object_schema(upgraded_schema(tool.parameters))
        if not self._dialect.takes_any_parameter_name:
            schema = self._parameter_names.legal(schema)

        spec: Json = {"name": respell(tool.name)}
        if tool.description.strip():
            spec["description"] = tool.description
        spec["inputSchema"] = {"json": schema}
        if tool.strict and self.profile.takes_output_schema and (enforced := grammar_tool_schema(schema)):
            spec |= {"inputSchema": {"json": enforced}, "strict": True}
        return {"toolSpec": spec}

    # What the API takes.

    def abilities(self, refused: frozenset[str], options: Mapping[str, Any]) -> Abilities:
        """Converse can only withdraw and restore tools that are declared, so none can be appended."""
        return Abilities(notes_in_results=self.wire_format.notes_in_results)

    def wire_tool_name(self, name: str) -> str:
        """The name, renamed unless it is 1 to 64 letters, digits, `_` and `-`."""
        return respell(name)

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """Input, after a reply that this model cannot be made to continue."""
        if not history or history[-1].role == "user":
            return "anything"
        text = history[-1].text
        takes_prefill = self._dialect.takes_prefill and self.profile.takes_prefill
        return "anything" if takes_prefill and text and text == text.rstrip() else "input"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """`outputConfig.textFormat` is part of the prefix. It takes no recursion and no free-form object."""
        return "prefix" if self.profile.takes_output_schema and grammar_schema(schema) else "none"

    def cache_terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """The model's own. A prewarm has no price without cache points, nor where it may think."""
        lifetime = self.profile.lifetime(self.lifetime(hint))
        renews = self.wire_format.takes_points(hint) and not thinking_budget(options)
        return CacheTerms(lifetime.write_price, self.profile.read_price if renews else None, lifetime.longest)

    # Calling boto3.

    @cached_property
    def endpoint(self) -> str:
        """The client's endpoint URL, or else the endpoint or region that the environment names."""
        if hasattr(self.client, "meta"):
            return str(self.client.meta.endpoint_url)
        return next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES)), "")

    @property
    def cache_owner(self) -> Hashable:
        """The endpoint, and a hash of the client's access key or token."""
        return self.identity, self.endpoint, digest(*_posting.fixed_credentials(self.client))

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        """A boto3 client with the usual AWS credentials and region, which waits ten minutes for a reply."""
        return _posting.new_client()

    def sdk_client(self, asynchronous: bool) -> Any:
        """None for async calls, since boto3 has no async client."""
        return None if asynchronous else super().sdk_client(False)

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        """Call `converse` or `converse_stream`."""
        return _posting.post(client, body, stream)

    def collector(self) -> EventCollector:
        """A collector that gives text and reasoning as they come, and the calls with the stop reason."""
        return Collector(self._parameter_names)

    def decode(self, raw: Any) -> Reply:
        """The reply. Raises `ReplyError` if a filter or a malformed call left nothing of it."""
        return decode(raw, self.profile.binds_thinking, self._parameter_names)
