"""What the adapters of the two APIs share: the client, the dialect, tools and their choice."""

import logging
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from warmprefix import Config, Message, PromptCacheHint, Request, Tool
from warmprefix.toolkit import CacheTerms, SdkAdapter

from ._caching import Caching
from ._dialects import LESSONS, Dialect
from ._encoding import Encoder
from ._format import OpenAIFormat
from ._json import Json
from ._mending import Mender, mend_tool, mend_tool_choice, tool_name
from ._settings import Settings

TRANSPORT_OPTIONS = ("extra_headers", "extra_query", "timeout")
LEAST_OUTPUT_TOKENS = 16

logger = logging.getLogger("warmprefix")


class OpenAIAdapter(SdkAdapter):
    """The base of both adapters."""

    environment = ("OPENAI_",)
    Settings = Settings
    _format: ClassVar[type[OpenAIFormat]]
    _mender: ClassVar[type[Mender]]

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._encoders: dict[Dialect, Encoder] = {}

    @cached_property
    def wire_format(self) -> OpenAIFormat:
        """The format of this API, for this model and server."""
        wire_format = self._format(self.model, self.endpoint, self.config)
        if wire_format.caching.settings.retention == "12h" and not wire_format.caching.takes_breakpoints:
            logger.warning("openai_retention '12h' is not sent: %s is not known to take it.", self.model)
        return wire_format

    @property
    def _caching(self) -> Caching:
        return self.wire_format.caching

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

    @property
    def _dialect(self) -> Dialect:
        return self.wire_format.dialect

    def _dialect_for(self, request: Request) -> Dialect:
        """The dialect, with what this server's refusals have shown."""
        dialect = self._dialect
        for feature in LESSONS.keys() & request.prompt_cache.refused:
            dialect = replace(dialect, **LESSONS[feature].changes)
        return dialect

    def _encoder(self, dialect: Dialect) -> Encoder:
        encoder = self._encoders.get(dialect)
        if encoder is None:
            mender = self._mender(dialect)
            encoder = self._encoders[dialect] = Encoder(
                encode_tool=lambda tool: self._encode_declared_tool(mend_tool(tool, dialect)),
                encode_message=lambda message, previous: self._encode_after(previous, message, mender),
            )
        return encoder

    @abstractmethod
    def _encode_tool(self, tool: Tool) -> Json: ...

    def _encode_declared_tool(self, tool: Tool) -> Json:
        return self._encode_tool(tool)

    def _encode_after(self, previous: Message | None, message: Message, mend: Mender) -> list[Json]:
        return self.encode_message(mend(self.replayable(message)))

    def wire_tool_name(self, name: str) -> str:
        """The name in letters, digits, `_` and `-`, and no longer than the server takes."""
        return tool_name(name, self._dialect)

    def expects(self, history: Sequence[Message]) -> Literal["anything", "input", "results"]:
        """Input, after a reply, on a server that does not continue its own replies."""
        ends_with_reply = bool(history) and history[-1].role == "assistant"
        return "input" if ends_with_reply and not self._dialect.continues_replies else "anything"

    def output_support(self, schema: Json, with_tools: bool) -> Literal["none", "prefix", "free"]:
        """OpenAI's models take a schema, in the prefix. Other servers may ignore one, so they get a note."""
        return "prefix" if self._dialect.structured_output else "none"

    def _takes_system_notes(self, refused: frozenset[str]) -> bool:
        return self._dialect.first_party and self.profile.note_role == "system" and "system_notes" not in refused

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

    def _masks_tools(self, request: Request) -> bool:
        return self._dialect.first_party and "allowed_tools" not in request.prompt_cache.refused

    def _ask_for_no_calls(self, body: Json, request: Request) -> None:
        if body.get("tool_choice") == "none":
            return
        body.pop("tool_choice", None)
        # Several other servers leave the tools out of the prompt under "none", which loses the prefix.
        keeps_prefix = self._masks_tools(request)
        has_tools = body.get("tools") or _added_tools(request)
        if has_tools and (keeps_prefix or request.forbid_calls):
            body["tool_choice"] = "none"

    def _allowed_tools(self, body: Json, request: Request) -> list[str] | None:
        """The tools that may be called, where the others can be masked without touching the prefix."""
        if not request.masked_tools or not self._masks_tools(request):
            return None
        if "tools" in request.options or body.get("tool_choice", "auto") not in ("auto", "required"):
            return None
        if any(tool.defer for tool in request.tools):
            return None  # The list would shut out the tool search.
        added = _added_tools(request)
        if added and not self._caching.takes_breakpoints:
            return None  # Earlier models refuse a choice that names an appended tool.
        names = [tool.name for tool in (*request.tools, *added)]
        return [self.wire_tool_name(name) for name in names if name not in request.masked_tools]

    @abstractmethod
    def _choice_among(self, names: list[str], mode: str) -> Json: ...

    def cache_terms(self, hint: PromptCacheHint, options: Mapping[str, Any]) -> CacheTerms:
        """Known for OpenAI's models, and where a `cache_control` marker says what is written."""
        return self._caching.terms(hint, options)


def _added_tools(request: Request) -> list[Tool]:
    return [tool for message in request.messages if message.tool_change for tool in message.tool_change.added]
