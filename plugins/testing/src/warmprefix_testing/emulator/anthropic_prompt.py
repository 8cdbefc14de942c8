"""Reads an Anthropic Messages request: checks it and lays it out in cache order."""

import re
from typing import Any

from .api import Api, Pairing, Refusal, as_blocks, digest, sign, signed, unique
from .claude import Claude, Markers
from .prefix import MEDIA_TOKENS, Prompt, fields
from .records import Json

BINDING_BETA = "thinking-binding-controls-2026-08-01"
CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
TOOL_CHANGES_BETA = "mid-conversation-tool-changes-2026-07-01"
INLINE_TOOLS_BETA = "inline-tools-2026-09-15"


def inner(block: Json) -> list[Json]:
    """The blocks inside a tool result."""
    return as_blocks(block.get("content") or None) if block["type"] == "tool_result" else []


class Reader:
    def __init__(self, api: Api, *, bedrock: bool) -> None:
        self.api, self.body, self.prompt = api, api.body, api.prompt
        self.model = Claude(api.exchange.model)
        self.betas = {beta.strip() for beta in api.exchange.headers.get("anthropic-beta", "").split(",")}
        self.betas.update(self.body.get("anthropic_beta") or ())
        self.markers = Markers(merge_runs=not bedrock)
        self.dropped: list[Json] = []
        self._tools: dict[str, Json] = {}
        # Thinking is bound to the content before it, without settings, and to the thinking before it.
        self._bound = Prompt()
        self._last_signature = ""
        self._drop_unbound = False
        self._pairing = Pairing(
            repeated="messages: `tool_use` ids must be unique: {}",
            unanswered="messages: `tool_use` ids were found without `tool_result` blocks immediately "
            "after: {}. Each `tool_use` block must have a `tool_result` block in the next message.",
            unasked="messages: unexpected `tool_use_id` found in `tool_result` blocks: {}. Each "
            "`tool_result` block must have a `tool_use` block in the previous message.",
        )

    def read(self) -> None:
        body, thinking = self.body, dict(self.body.get("thinking") or {})
        if (binding := thinking.pop("block_binding", None)) is not None:
            self._need("thinking.block_binding", BINDING_BETA)
            self._drop_unbound = binding.get("prefix_mismatch_behavior") == "drop_block"
        blocks = [b for m in body["messages"] for top in as_blocks(m.get("content")) for b in (top, *inner(top))]
        cites = any(b["type"] == "document" and (b.get("citations") or {}).get("enabled") for b in blocks)
        images = any(b["type"] == "image" for b in blocks)

        searches = self._read_tools(body.get("tools") or [])
        self.prompt.setting("system", body.get("speed") or "standard", searches, cites)
        for index, block in enumerate(as_blocks(body.get("system") or None)):
            self._add("system", "system", block, f"system.{index}")
        choice = body.get("tool_choice") or {"type": "auto"}
        if choice["type"] == "tool":
            self._tool(choice["name"], "tool_choice")
        self.prompt.setting("messages", choice, images, thinking, body.get("output_config") or {})
        self._read_messages(body["messages"])

    def signature(self, thinking: str) -> str:
        """Sign a thinking block that directly follows what has been read."""
        return sign(thinking, self.api.exchange.model, self._bound.end.key, self._last_signature)

    def _need(self, path: str, *betas: str) -> None:
        if self.betas.isdisjoint(betas):
            raise Refusal(f"{path}: Extra inputs are not permitted (needs anthropic-beta: {betas[0]})")

    def _tool(self, name: str, path: str) -> Json:
        if name not in self._tools:
            raise Refusal(f"{path}: Tool '{name}' not found in available tools")
        return self._tools[name]

    def _read_tools(self, tools: list[Json]) -> list[str]:
        """Lay out the tools, except web search: it counts as a system setting, and is returned."""
        unique((tool["name"] for tool in tools if "name" in tool), "tools: Tool names must be unique.")
        self._tools = {tool["name"]: tool for tool in tools if "name" in tool}
        searches = []
        for index, tool in enumerate(tools):
            text, control = fields(tool, "cache_control", "defer_loading"), tool.get("cache_control")
            if tool.get("defer_loading"):
                if control:
                    raise Refusal(f"tools.{index}: cache_control cannot be set on a defer_loading tool")
                continue
            self._bound.add("tools", text)
            if (tool.get("type") or "").startswith("web_search"):
                searches.append(text)
            else:
                self.prompt.add("tools", "tool", text)
            self.markers.block(self.prompt.end, "tool", control)
        return searches

    def _read_messages(self, messages: list[Json]) -> None:
        if not messages:
            raise Refusal("messages: at least one message is required")
        users = [(i, as_blocks(m["content"])) for i, m in enumerate(messages) if m["role"] == "user"]
        last_user = users[-1][0] if users else 0
        turn_start = max((i for i, bs in users if any(b["type"] != "tool_result" for b in bs)), default=0)
        previous = ""
        for index, message in enumerate(messages):
            role, path, blocks = message["role"], f"messages.{index}", as_blocks(message.get("content"))
            if role not in ("user", "assistant", "system"):
                raise Refusal(f"{path}.role: Unexpected role '{role}'")
            if (role, previous) in {("system", ""), ("system", "assistant"), ("user", "system")}:
                raise Refusal(
                    f"{path}: a system message must follow a user turn, and be last or precede an assistant turn"
                )
            if role == "system":
                self._read_system_message(message, path, superseded=index < last_user)
            elif extra := sorted(message.keys() - {"role", "content"}):
                raise Refusal(f"{path}.{extra[0]}: Extra inputs are not permitted")
            elif not message["content"]:
                if role == "user" or index < len(messages) - 1:
                    raise Refusal(f"{path}: all messages must have non-empty content")
            else:
                if role == "assistant" and previous != role:
                    self._pairing.settle()
                shown = self.model.keeps_old_thinking or index > turn_start
                for number, block in enumerate(blocks):
                    self._read_block(role, block, f"{path}.content.{number}", show_thinking=shown)
            previous = role
        self._pairing.settle()

    def _read_block(self, role: str, block: Json, path: str, *, show_thinking: bool) -> None:
        kind = block["type"]
        if kind in ("thinking", "redacted_thinking"):
            if block.get("cache_control"):
                raise Refusal(f"{path}.{kind}.cache_control: Extra inputs are not permitted")
            if self._keeps_thinking(block, path) and show_thinking:
                point = self.prompt.add("messages", self._last_signature, block.get("thinking", ""))
                self.markers.block(point, kind, markable=False)
            return
        if kind == "tool_use":
            if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                raise Refusal(f"{path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
            if not isinstance(block["input"], dict):
                raise Refusal(f"{path}.tool_use.input: Input should be a valid dictionary")
            self._pairing.call(block["id"])
        elif kind == "tool_result":
            self._pairing.result(block["tool_use_id"])
        elif kind in ("tool_addition", "tool_removal"):
            raise Refusal(f"{path}: {kind} is only permitted in system messages")
        elif role == "user":
            self._pairing.settle()
        self._add("messages", role, block, path)

    def _keeps_thinking(self, block: Json, path: str) -> bool:
        signature, reason = block.get("signature") or block.get("data") or "", None
        if self.api.state.check_signatures:
            facts = signed(signature)
            if len(facts) != 4 or facts[0] != digest(block.get("thinking")):
                raise Refusal(f"{path}: Invalid `signature` in `thinking` block")
            _, model, prefix, before = facts
            # Earlier thinking may be left out from the start, but not from the middle.
            gap = self._last_signature and before != digest(self._last_signature)
            if model != digest(self.api.exchange.model):
                reason = "model_binding_mismatch"
            elif self.model.binds_thinking and (gap or prefix != digest(self._bound.end.key)):
                if not self._drop_unbound:
                    raise Refusal(
                        f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different "
                        "conversation. Remove the block, or set "
                        '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
                    )
                reason = "prefix_binding_mismatch"
        if reason:
            self.dropped.append({"type": "thinking_dropped", "path": path, "reason": reason})
        else:
            self._last_signature = signature
        return reason is None

    def _read_system_message(self, message: Json, path: str, *, superseded: bool) -> None:
        if not self.model.takes_system_messages:
            raise Refusal(f"{path}: role 'system' is not supported on this model")
        self._pairing.settle()
        blocks, config = as_blocks(message.get("content")), message.get("output_config")
        if not blocks and not config:
            raise Refusal(f"{path}: all messages must have non-empty content")
        if config is not None:
            self._need(f"{path}.output_config", EFFORT_BETA)
            self.prompt.setting("messages", config)
        if message.get("clear_at"):
            self._need(f"{path}.clear_at", CLEAR_AT_BETA)
        fleeting = message.get("clear_at") == "next_user_message"
        for number, block in enumerate(blocks):
            where = f"{path}.content.{number}"
            if fleeting and block.get("cache_control"):
                raise Refusal(f"{where}: cache_control cannot be set in a message with clear_at")
            if block["type"] != "text":
                self._change_tools(block, where)
            hidden = self.model.ignores_system_messages or (fleeting and superseded)
            self._add("messages", "system", block, where, hidden=hidden, markable=not fleeting)

    def _change_tools(self, block: Json, path: str) -> None:
        if block["type"] not in ("tool_addition", "tool_removal") or self.model.ignores_system_messages:
            raise Refusal(f"{path}: {block['type']} is not supported in system messages on this model")
        tool = block["tool"]
        if tool["type"] == "tool_definition":
            self._need(f"{path}.tool.definition", INLINE_TOOLS_BETA)
            self._tools[tool["definition"].get("name")] = tool["definition"]
        else:
            self._need(f"{path}.{block['type']}", TOOL_CHANGES_BETA, INLINE_TOOLS_BETA)
            if tool["type"] == "tool_reference":
                self._tool(tool["name"], path)

    def _add(
        self, section: str, role: str, block: Json, path: str, *, hidden: bool = False, markable: bool = True
    ) -> None:
        parts = [block, *inner(block)]
        for part in parts:
            label, text, tokens = self._render(part, path)
            self._bound.add(section, (role, label, text))
            if not hidden:
                self.prompt.add(section, (role, part is block, label), text, tokens=tokens)
        controls = [part.get("cache_control") for part in parts]
        self.markers.block(self.prompt.end, block["type"], *controls, markable=markable)

    def _render(self, block: Json, path: str) -> tuple[Any, str, int]:
        """A block's label, its text, and any tokens beyond that text."""
        match block:
            case {"type": "text", "text": text}:
                if not text and block.get("cache_control"):
                    raise Refusal(f"{path}.text: cache_control cannot be set for empty text blocks")
                if not text.strip():
                    need = "contain non-whitespace text" if text else "be non-empty"
                    raise Refusal(f"{path}: text content blocks must {need}")
                return "text", text, 0
            case {"type": "tool_result"}:
                return ("tool_result", bool(block.get("is_error"))), block["tool_use_id"], 0
            case {"source": {"type": "base64" | "url" | "file"}}:
                return fields(block, "cache_control"), "", MEDIA_TOKENS
            case {"type": "tool_reference", "tool_name": name} | {
                "type": "tool_addition",
                "tool": {"type": "tool_reference", "name": name},
            }:
                return block["type"], fields(self._tool(name, path), "cache_control", "defer_loading"), 0
        return block["type"], fields(block, "type", "cache_control"), 0
