"""Reads an Anthropic Messages request: checks it and lays it out in cache order."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from . import anthropic_effort, anthropic_search
from .claude import Claude, Markers
from .handler import Handler
from .prompt import MEDIA_TOKENS, Prompt, as_blocks, canonical
from .records import Json
from .refusal import CallMatcher, Refusal, require_unique
from .signatures import digest, sign, signed_digests

BINDING_BETA = "thinking-binding-controls-2026-08-01"
CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
INLINE_TOOLS_BETA = "inline-tools-2026-09-15"
THINKING_TYPES = ("thinking", "redacted_thinking")
EMPTY_MESSAGE = "all messages must have non-empty content except for the optional final assistant message"


class Rendered(NamedTuple):
    """A block as the model gets it. The label must match but is free; `tokens` are paid beyond the text."""

    label: Any
    text: str
    tokens: int = 0


def inner_blocks(block: Json) -> list[Json]:
    """The blocks inside a tool result."""
    if block["type"] != "tool_result":
        return []
    return as_blocks(block.get("content") or None)


def all_blocks(messages: list[Json]) -> list[Json]:
    """The blocks of all messages, with those inside tool results."""
    found: list[Json] = []
    for message in messages:
        for block in as_blocks(message.get("content")):
            found += [block, *inner_blocks(block)]
    return found


def output_format(body: Json) -> Json | None:
    """Structured output, under its present name or that of its beta."""
    config = body.get("output_config") or {}
    return config.get("format") or body.get("output_format")


def betas_of(handler: Handler) -> set[str]:
    in_header = handler.exchange.headers.get("anthropic-beta", "").split(",")
    return {beta.strip() for beta in in_header}.union(handler.body.get("anthropic_beta") or ())


def defines_tool(block: Json) -> bool:
    return bool(block["type"] == "tool_addition" and block["tool"]["type"] == "tool_definition")


def is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


class PromptReader:
    """Fills a handler's prompt from its body, and keeps what the reply has to say about it."""

    def __init__(self, handler: Handler, *, bedrock: bool) -> None:
        self._handler = handler
        self._body = handler.body
        self._prompt = handler.prompt
        self.model = Claude(handler.exchange.model)
        self.betas = betas_of(handler)
        self.markers = Markers(merge_runs=not bedrock)
        self.dropped_thinking: list[Json] = []
        self._bedrock = bedrock
        self._tools: dict[str, Json] = {}
        self._referenced: set[str] = set()
        # Thinking is bound to the content before it, without settings, and to the thinking before it.
        self._bound_content = Prompt()
        self._last_signature = ""
        self._drops_unbound_thinking = False
        self._calls = CallMatcher(
            repeated="messages: `tool_use` ids must be unique: {}",
            unanswered="messages: `tool_use` ids were found without `tool_result` blocks immediately "
            "after: {}. Each `tool_use` block must have a `tool_result` block in the next message.",
            unasked="messages: unexpected `tool_use_id` found in `tool_result` blocks: {}. Each "
            "`tool_result` block must have a `tool_use` block in the previous message.",
            # Claude is recorded as taking an id again in a later turn, but only beside deferred tools.
            ids_may_recur=any(tool.get("defer_loading") for tool in self._body.get("tools") or ()),
        )

    def read(self) -> None:
        body = self._body
        thinking = dict(body.get("thinking") or {})
        binding = thinking.pop("block_binding", None)
        if binding is not None:
            self._require_beta("thinking.block_binding", BINDING_BETA)
            self._drops_unbound_thinking = binding.get("prefix_mismatch_behavior") == "drop_block"
        blocks = all_blocks(body["messages"])
        documents = [block for block in blocks if block["type"] == "document"]
        cites = any((document.get("citations") or {}).get("enabled") for document in documents)
        has_images = any(block["type"] == "image" for block in blocks)

        tools = body.get("tools") or []
        if any(map(defines_tool, blocks)) and all(tool.get("defer_loading") for tool in tools):
            # A prompt's first tool changes its start, even when a message brings it.
            self._prompt.add_settings("tools", "inline")
        web_searches = self._read_tools(tools)
        schema = canonical(output_format(body) or {})
        self._prompt.add_settings("system", body.get("speed") or "standard", web_searches, cites, schema)
        for index, block in enumerate(as_blocks(body.get("system") or None)):
            self._add("system", "system", block, f"system.{index}")

        choice = body.get("tool_choice") or {"type": "auto"}
        if choice["type"] == "tool":
            self._require_tool(choice["name"], "tool_choice")
        self._prompt.add_settings("messages", choice, has_images, thinking, body.get("output_config") or {})
        self._read_messages(body["messages"])
        anthropic_effort.check_thinking(body)
        self.markers.finish(body.get("cache_control"))

    def sign_thinking(self, thinking: str) -> str:
        """Sign a thinking block that directly follows what has been read."""
        return sign(thinking, self._handler.exchange.model, self._bound_content.end.key, self._last_signature)

    def search_before(self, called: list[str], call_id: str) -> list[Json]:
        """The server's search for those of the called tools that are not loaded yet, if there are any."""
        deferred = {name for name, tool in self._tools.items() if tool.get("defer_loading")}
        hidden = deferred - self._referenced
        names = [name for name in dict.fromkeys(called) if name in hidden]
        searches = [name for name, tool in self._tools.items() if anthropic_search.is_search(tool)]
        if not names or not searches:
            return []
        return anthropic_search.search_blocks(searches[0], names, call_id)

    def _require_beta(self, path: str, *any_of: str) -> None:
        if self.betas.isdisjoint(any_of):
            raise Refusal(f"{path}: Extra inputs are not permitted (needs anthropic-beta: {any_of[0]})")

    def _require_tool(self, name: str, path: str) -> None:
        if name not in self._tools:
            raise Refusal(f"{path}: Tool '{name}' not found in available tools")

    def _read_tools(self, tools: list[Json]) -> list[str]:
        """Lay out the tools, except web search: it counts as a system setting, and is returned."""
        named = [tool for tool in tools if "name" in tool]
        require_unique((tool["name"] for tool in named), "tools: Tool names must be unique.")
        self._tools = {tool["name"]: tool for tool in named}
        web_searches = []
        for index, tool in enumerate(tools):
            anthropic_search.check_tool(tool, self.model, self._handler.exchange.model, f"tools.{index}")
            if tool.get("defer_loading"):
                continue  # Not confirmed: that a first deferred tool keeps the cache where there is no search tool.
            text = canonical(tool, "cache_control", "defer_loading")
            self._bound_content.add("tools", text)
            if (tool.get("type") or "").startswith("web_search"):
                web_searches.append(text)
            else:
                self._prompt.add("tools", "tool", text)
            self.markers.add_block(self._prompt.end, "tool", tool.get("cache_control"))
        return web_searches

    def _read_messages(self, messages: list[Json]) -> None:
        if all(map(anthropic_effort.is_effort_message, messages)):
            raise Refusal("messages: at least one message is required")
        last_user = turn_start = 0
        for index, message in enumerate(messages):
            if message["role"] == "user":
                last_user = index
            if anthropic_effort.has_new_input(message):
                turn_start = index

        previous_role = ""
        for index, message in enumerate(messages):
            role = message["role"]
            path = f"messages.{index}"
            if role not in ("user", "assistant", "system"):
                raise Refusal(f"{path}.role: Unexpected role '{role}'")
            extra_keys = sorted(message.keys() - {"role", "content"})
            if role == "system":
                self._read_system_message(message, path, superseded=index < last_user)
            elif extra_keys:
                raise Refusal(f"{path}.{extra_keys[0]}: Extra inputs are not permitted")
            elif not message["content"]:
                if role == "user" or index < len(messages) - 1:
                    raise Refusal(f"{path}: {EMPTY_MESSAGE}")
            else:
                if role == "assistant" and previous_role != role:
                    self._calls.require_all_answered()
                show_thinking = self.model.keeps_old_thinking or index > turn_start
                self._read_content(role, as_blocks(message["content"]), path, show_thinking=show_thinking)
            previous_role = role
        self._calls.require_all_answered()
        check_system_placement(messages)

    def _read_content(self, role: str, blocks: list[Json], path: str, *, show_thinking: bool) -> None:
        # Claude itself puts whitespace between its other blocks, and takes it back.
        allow_whitespace = role == "assistant" and not all(is_blank(block) for block in blocks)
        for number, block in enumerate(blocks):
            where = f"{path}.content.{number}"
            if block["type"] in THINKING_TYPES:
                self._read_thinking(block, where, shown=show_thinking)
            else:
                self._match_calls(role, block, where)
                self._add("messages", role, block, where, allow_whitespace=allow_whitespace)

    def _match_calls(self, role: str, block: Json, path: str) -> None:
        kind = block["type"]
        if kind == "tool_use":
            if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                raise Refusal(f"{path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
            if not isinstance(block["input"], dict):
                raise Refusal(f"{path}.tool_use.input: Input should be a valid dictionary")
            self._calls.add_call(block["id"])
        elif kind == "tool_result":
            self._calls.add_result(block["tool_use_id"])
        elif kind in ("tool_addition", "tool_removal"):
            raise Refusal(f"{path}: {kind} is only permitted in system messages")
        elif role == "user":
            self._calls.require_all_answered()

    def _read_thinking(self, block: Json, path: str, *, shown: bool) -> None:
        if block.get("cache_control"):
            raise Refusal(f"{path}.{block['type']}.cache_control: Extra inputs are not permitted")
        signature = block.get("signature") or block.get("data") or ""
        reason = self._reason_to_drop(block, signature, path)
        if reason:
            self.dropped_thinking.append({"type": "thinking_dropped", "path": path, "reason": reason})
            return
        self._last_signature = signature
        if shown:
            end = self._prompt.add("messages", signature, block.get("thinking", ""))
            self.markers.add_block(end, block["type"], markable=False)

    def _reason_to_drop(self, block: Json, signature: str, path: str) -> str | None:
        """Why the API leaves this thinking out, if it does. Raises if it refuses the request instead."""
        if not self._handler.settings.check_signatures:
            return None
        match signed_digests(signature):
            case [text, model, content, thinking_before] if text == digest(block.get("thinking")):
                pass
            case _:
                raise Refusal(f"{path}: Invalid `signature` in `thinking` block")
        if model != digest(self._handler.exchange.model):
            return "model_binding_mismatch"
        # Earlier thinking may be left out from the start, but not from the middle.
        has_gap = self._last_signature and thinking_before != digest(self._last_signature)
        is_intact = not has_gap and content == digest(self._bound_content.end.key)
        if is_intact or not self.model.binds_thinking:
            return None
        if self._drops_unbound_thinking:
            return "prefix_binding_mismatch"
        raise Refusal(
            f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. "
            'Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
        )

    def _read_system_message(self, message: Json, path: str, *, superseded: bool) -> None:
        config = message.get("output_config")
        if config is not None:
            self._read_output_config(config, path)
        if not self.model.takes_system_messages:
            raise Refusal(f"{path}: role 'system' is not supported on this model")
        self._calls.require_all_answered()  # For an effort message, this refusal is not confirmed.
        blocks = as_blocks(message.get("content"))
        if not blocks and not anthropic_effort.effort_of(message):
            raise Refusal(f"{path}: {EMPTY_MESSAGE}")
        if message.get("clear_at"):
            self._require_beta(f"{path}.clear_at", CLEAR_AT_BETA)
        clears = message.get("clear_at") == "next_user_message"
        hidden = self.model.ignores_system_messages or (clears and superseded)
        for number, block in enumerate(blocks):
            where = f"{path}.content.{number}"
            if clears and block.get("cache_control"):
                raise Refusal(f"{where}: cache_control cannot be set in a message with clear_at")
            if block["type"] != "text":
                self._change_tools(block, where)
            self._add("messages", "system", block, where, hidden=hidden, markable=not clears)

    def _read_output_config(self, config: Json, path: str) -> None:
        self._require_beta(f"{path}.output_config", EFFORT_BETA)
        extra_keys = sorted(config.keys() - {"effort"})
        if extra_keys:
            raise Refusal(f"{path}.output_config.{extra_keys[0]}: Extra inputs are not permitted")
        if config.get("effort"):
            anthropic_effort.check_model(self.model, path, bedrock=self._bedrock)
            self._prompt.add_settings("messages", config)
            # Unlike the top-level effort, this one is history, to which later thinking is bound.
            self._bound_content.add_settings("messages", config)

    def _change_tools(self, block: Json, path: str) -> None:
        if block["type"] not in ("tool_addition", "tool_removal") or self.model.ignores_system_messages:
            raise Refusal(f"{path}: {block['type']} is not supported in system messages on this model")
        tool = block["tool"]
        if tool["type"] == "tool_definition":
            self._require_beta(f"{path}.tool.definition", INLINE_TOOLS_BETA)
            self._tools[tool["definition"].get("name")] = tool["definition"]
        else:
            self._require_beta(f"{path}.{block['type']}", TOOL_CHANGES_BETA, INLINE_TOOLS_BETA)
            if tool["type"] == "tool_reference":
                self._require_tool(tool["name"], path)

    def _add(
        self,
        section: str,
        role: str,
        block: Json,
        path: str,
        *,
        hidden: bool = False,
        markable: bool = True,
        allow_whitespace: bool = False,
    ) -> None:
        parts = [block, *inner_blocks(block), *anthropic_search.references_in(block)]
        for part in parts:
            if part["type"] == "text":
                check_text(part, path, allow_whitespace=allow_whitespace)
            label, text, tokens = self._render(part, path)
            self._bound_content.add(section, (role, label, text))
            if not hidden:
                self._prompt.add(section, (role, part is block, label), text, tokens=tokens)
        controls = [part.get("cache_control") for part in parts]
        self.markers.add_block(self._prompt.end, block["type"], *controls, markable=markable)

    def _render(self, block: Json, path: str) -> Rendered:
        match block:
            case {"type": "text", "text": text}:
                return Rendered("text", text)
            case {"type": "tool_result"}:
                return Rendered(("tool_result", bool(block.get("is_error"))), block["tool_use_id"])
            case {"type": "tool_search_tool_result", "content": {"tool_references": _}}:
                return Rendered(block["type"], block["tool_use_id"])
            case {"source": {"type": "base64" | "url" | "file"}}:
                return Rendered(canonical(block, "cache_control"), "", MEDIA_TOKENS)
            case {"type": "tool_reference", "tool_name": name}:
                return Rendered(block["type"], self._definition(name, path))
            case {"type": "tool_addition", "tool": {"type": "tool_reference", "name": name}}:
                return Rendered(block["type"], self._definition(name, path))
        return Rendered(block["type"], canonical(block, "type", "cache_control"))

    def _definition(self, name: str, path: str) -> str:
        """A reference stands for the tool's whole definition, and loads it."""
        if name not in self._tools:
            raise Refusal(f"{path}: Tool reference '{name}' not found in available tools")
        self._referenced.add(name)
        return canonical(self._tools[name], "cache_control", "defer_loading")


def check_system_placement(messages: list[Json]) -> None:
    """Adjacent system messages are placed as one. They may stand anywhere only if none has content."""
    roles = ["start", *(message["role"] for message in messages), "end"]
    start = 0
    for role, group in groupby(messages, key=lambda message: message["role"]):
        run = list(group)
        before, after = roles[start], roles[start + len(run) + 1]
        is_free = role != "system" or all(map(anthropic_effort.is_effort_message, run))
        if not is_free and (before != "user" or after == "user"):
            raise Refusal(
                f"messages.{start}: a system message must follow a user turn, and be last or precede an assistant turn"
            )
        start += len(run)


def check_text(block: Json, path: str, *, allow_whitespace: bool) -> None:
    text = block["text"]
    if not text and block.get("cache_control"):
        raise Refusal(f"{path}.text: cache_control cannot be set for empty text blocks")
    if not text:
        raise Refusal(f"{path}: text content blocks must be non-empty")
    if not text.strip() and not allow_whitespace:
        raise Refusal(f"{path}: text content blocks must contain non-whitespace text")
