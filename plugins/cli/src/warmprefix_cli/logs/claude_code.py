"""Claude Code's session files. They hold the turns and their usage, and never a whole request.

Each reply counts once, however many lines or files repeat it. Each subagent is a conversation of its own.
"""

from .entries import Json, LeftOut, LogFormat, LoggedCall, Record
from .fields import anthropic_usage, call_with_usage, read_text, read_time

# Lines of these types name no session, and may come before any that does.
_LEADING_TYPES = ("summary", "file-history-snapshot")
_BLIND_SPOT = (
    "Claude Code logs no system prompt, tools or markers, so it shows misses, expiry and changes of model, "
    "but never where a prefix broke."
)


class ClaudeCode(LogFormat):
    name = "claude-code"

    def __init__(self) -> None:
        self._recognised = False
        self._chains: dict[str, str] = {}
        """The first line of the side chain that each line is in, where no agentId says so."""
        self._asked_at: dict[str, float | None] = {}
        self._compacted: set[str] = set()

    def recognises(self, value: Json) -> bool:
        if "type" not in value:
            return False
        if "sessionId" in value and "uuid" in value and "parentUuid" in value:
            self._recognised = True
        return self._recognised or "sessionId" in value or value["type"] in _LEADING_TYPES

    def read(self, item: Json) -> Record | None:
        conversation = self._conversation(item)
        if item["type"] == "user":
            self._asked_at[conversation] = read_time(item.get("timestamp"))
        elif item.get("subtype") == "compact_boundary":
            self._compacted.add(conversation)
        elif item["type"] == "assistant":
            return self._reply(item, conversation)
        return None

    def _conversation(self, item: Json) -> str:
        session = read_text(item.get("sessionId"))
        if not item.get("isSidechain"):
            return session
        if item.get("agentId"):
            return f"{session} {item['agentId']}"
        line = read_text(item.get("uuid"))
        self._chains[line] = self._chains.get(read_text(item.get("parentUuid")), line)
        return f"{session} {self._chains[line]}"

    def _reply(self, item: Json, conversation: str) -> Record:
        message = item["message"]
        if message["model"] == "<synthetic>":
            return LeftOut("had a reply made up by Claude Code itself")
        # The line's own time is the reply's, but an entry's lifetime counts from the request.
        time = self._asked_at.pop(conversation, None) or read_time(item["timestamp"])
        body = {"model": message["model"], "messages": []}
        after_compaction = conversation in self._compacted
        self._compacted.discard(conversation)
        # Each block of a reply has a line of its own, which repeats the id and the usage so far.
        reply_id = message.get("id") or item.get("requestId") or item["uuid"]
        return LoggedCall(
            call_with_usage("anthropic", body, anthropic_usage(message), time),
            shows="usage",
            blind_spot=_BLIND_SPOT,
            id=f"claude-code {reply_id}",
            may_be_replay=bool(item.get("isSidechain")),
            conversation=conversation,
            after_compaction=after_compaction,
        )
