"""The Messages API, on the Claude API or through the SDK's cloud clients."""

import os
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel

from warmprefix import Config, Message, PromptCacheHint, Reply, Request, Tool
from warmprefix.toolkit import Body, CacheFallback, Memo, SdkAdapter, Segment

from .cutting import Cutter
from .decoding import Collector, decode
from .encoding import Json, encode_message, encode_tool
from .markers import Boundaries, place_markers
from .models import rules_for

_DEFAULT_MAX_TOKENS = 8192
_TRANSPORT = ("betas", "extra_headers", "extra_query", "timeout", "user_profile_id", "workspace_id")
_TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
_INLINE_TOOLS_BETA = "inline-tools-2026-09-15"

# What a refusal's message mentions, from the narrowest feature to the widest.
_REFUSALS = {
    "bound_blocks": r"bound to a different conversation",
    "diagnostics": r"\bdiagnostics\b|previous_message_id",
    "tool_changes": r"tool_addition|tool_removal|tool_definition|inline-tools|tool-changes|role\W+system",
    "prewarm": r"max_tokens\W.{0,60}\b(0|1|zero)\b",
    "ttl": r"\bttl\b",
    "cache_control": r"cache_control|prompt caching",
}


class _PlainJson(RootModel[list[Any]]):
    """The SDK copies a list item by item in Python, but takes a model's dump as it is."""

    def model_dump(self, **_: Any) -> Any:
        return self.root


class AnthropicAdapter(SdkAdapter):
    name = "anthropic"
    environment = ("ANTHROPIC_",)

    class Settings(BaseModel, defer_build=True):
        ttl: Literal["5m", "1h"] | None = None
        max_markers: int = Field(default=4, ge=0, le=4, strict=True)
        diagnostics: bool = False

    def __init__(self, model: str, client: Any = None, config: Config | None = None) -> None:
        super().__init__(model, client, config)
        self._settings = self.config.prompt_cache.settings("anthropic", self.Settings)
        self._rules = rules_for(model)
        self.min_cache_tokens = self._rules.minimum
        self._tools = Memo[Tool, Json](lambda _, tool: encode_tool(tool))
        self._system = Memo[str, Json](lambda _, text: {"type": "text", "text": text})
        self._cut = Cutter(model)

    @cached_property
    def endpoint(self) -> str:
        return str(self.client.base_url if self.client else os.environ.get("ANTHROPIC_BASE_URL", ""))

    @property
    def notes_in_results(self) -> bool:
        return not self._rules.keeps_thinking

    @property
    def appends_tools(self) -> bool:
        return self._rules.changes_tools and not self.refused("tool_changes")

    def lifetime(self, hint: PromptCacheHint) -> int:
        long = self._settings.ttl == "1h" if self._settings.ttl else hint.ttl_seconds > 300
        return 3600 if long and not self.refused("ttl") else 300

    def encode_message(self, message: Message) -> list[Json]:
        return encode_message(message)

    def encode(self, request: Request) -> Json:
        fields, transport = self.split_options(request, _TRANSPORT, ("model", "system", "messages", "stream"))
        groups, hint = self.encode_messages(request.messages), request.prompt_cache
        if max(map(len, groups), default=0) > 1:
            groups, betas = _with_tool_changes(groups) if self.appends_tools else ([g[:1] for g in groups], [])
            transport["extra_betas"] = betas
        body = Body({"model": request.model, "max_tokens": _DEFAULT_MAX_TOKENS, **fields}, transport)
        if tools := [*self._tools(request.tools), *fields.get("tools", ())]:
            body["tools"] = tools
        if system := self._system([text for text in request.system_blocks if text]):
            body["system"] = system
        body["messages"] = list(chain.from_iterable(groups))
        if request.prewarm:
            body["max_tokens"] = self._least_output(body)
        if hint.enabled and self._settings.diagnostics and not self.refused("diagnostics"):
            body.setdefault("diagnostics", {"previous_message_id": request.previous_reply_id})
        if hint.enabled and not self.refused("cache_control"):
            ends = (sum(map(len, groups[:end])) for end in (hint.stable_end, hint.previous_end, hint.current_end))
            at = Boundaries(len(request.tools), bool(request.system_blocks[0]), *ends)
            place_markers(body, at, "1h" if self.lifetime(hint) == 3600 else "5m", self._settings.max_markers)
        return body

    def _least_output(self, body: Json) -> int:
        """0 only writes the entry, but some settings refuse it, and changing those would lose the entry."""
        thinking = body.get("thinking", {})
        if thinking.get("type") == "enabled":
            return int(thinking["budget_tokens"]) + 1
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        return int(forced or "format" in body.get("output_config", {}) or self.refused("prewarm"))

    def segments(self, body: Json) -> list[Segment]:
        return self._cut(body)

    @staticmethod
    def new_client(asynchronous: bool) -> Any:
        import anthropic

        return anthropic.AsyncAnthropic() if asynchronous else anthropic.Anthropic()

    def post(self, client: Any, body: Json, stream: bool) -> Any:
        arguments = dict(getattr(body, "transport", {}))
        if betas := [*arguments.pop("extra_betas", ()), *arguments.pop("betas", ())]:
            headers = {name.lower(): value for name, value in arguments.get("extra_headers", {}).items()}
            given = headers.get("anthropic-beta") or client.default_headers.get("anthropic-beta")
            arguments["extra_headers"] = headers | {"anthropic-beta": ",".join(filter(None, [given, *betas]))}
        typed = {key: body[key] for key in ("model", "max_tokens", "messages")}
        extra = {key: value for key, value in body.items() if key not in typed}
        if getattr(client, "middleware", None) == ():  # Middleware may edit what it is given, so it needs the copy.
            extra |= {key: _PlainJson.model_construct(body[key]) for key in ("tools", "messages") if key in body}
        return client.messages.create(**typed, **arguments, **({"stream": True} if stream else {}), extra_body=extra)

    def collector(self) -> Collector:
        return Collector()

    def decode(self, raw: Any) -> Reply:
        return decode(raw, self._rules.binds_thinking)

    def recover(self, error: Exception) -> CacheFallback | None:
        return self.refusal(error, _REFUSALS)


def _with_tool_changes(groups: list[list[Json]]) -> tuple[list[list[Json]], list[str]]:
    """A system message may only stand last or before an assistant turn, so it moves past user turns."""
    placed: list[list[Json]] = []
    held: list[Json] = []
    for group, following in zip(groups, [*groups[1:], None], strict=True):
        held += (block for item in group[1:] for block in item["content"])
        if held and (following is None or following[0]["role"] == "assistant"):
            unmoved = group[1:] and held == group[1]["content"]
            placed.append(group if unmoved else [group[0], {"role": "system", "content": held}])
            held = []
        else:
            placed.append(group[:1])
    changes = (block for group in placed for item in group[1:] for block in item["content"])
    inline = any(block["tool"]["type"] == "tool_definition" for block in changes)
    return placed, [_TOOL_CHANGES_BETA, _INLINE_TOOLS_BETA] if inline else [_TOOL_CHANGES_BETA]
