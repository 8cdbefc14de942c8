"""Message threads, in which Anthropic holds a conversation's system text, tools and history."""

from .handler import Context
from .records import Json
from .refusal import Refusal

BETA = "message-threads-2026-08-12"
SET_AT_CREATION = ("system", "tools")


class Thread:
    """One request's part in a thread."""

    def __init__(self, context: Context, betas: set[str], *, bedrock: bool) -> None:
        self._memory = context.memory
        self._credential = context.credential
        self._previous: tuple[str, str] | None = None
        self.body: Json = context.exchange.body
        """The request, with all that the server holds for it."""

        if bedrock:
            raise Refusal("thread: Extra inputs are not permitted")
        if BETA not in betas:
            raise Refusal(f"thread: Extra inputs are not permitted (needs anthropic-beta: {BETA})")
        thread = self.body["thread"]
        if thread["type"] == "continue":
            self._continue_from(thread["previous_message_id"])
        elif thread["type"] != "create":
            raise Refusal("thread.type: Input should be 'create' or 'continue'")

    def _continue_from(self, message_id: str) -> None:
        for name in SET_AT_CREATION:
            if self.body.get(name) is not None:
                raise Refusal(f"{name}: cannot be set when continuing a thread, which keeps its own.")
        self._previous = self._credential, message_id
        held = self._memory.threads.get(self._previous)
        if held is None:
            raise replayable(404, "not_found_error", "thread_not_found", f"No thread holds '{message_id}'.")
        if self._previous in self._memory.continued_threads:
            message = f"The thread was already continued from '{message_id}'."
            raise replayable(400, "invalid_request_error", "thread_already_continued", message)
        if self.body.get("cache_control") != held.get("cache_control"):
            raise Refusal("cache_control: the top-level cache_control must not change within a thread.")
        kept = {name: held[name] for name in SET_AT_CREATION if name in held}
        self.body = self.body | kept | {"messages": held["messages"] + self.body["messages"]}

    def take_turn(self) -> None:
        """The request is accepted, so no other may continue from the same reply."""
        if self._previous:
            self._memory.continued_threads.add(self._previous)

    def hold(self, reply: Json) -> None:
        """A marker on a message serves one request. Those on the system text and the tools stay."""
        messages = [unmarked(message) for message in self.body["messages"]]
        if reply["content"]:
            messages.append({"role": "assistant", "content": reply["content"]})
        self._memory.threads[self._credential, reply["id"]] = self.body | {"messages": messages}


def unmarked(holder: Json) -> Json:
    """A message or a block, without a marker on it or on the blocks inside it."""
    copy = {key: value for key, value in holder.items() if key != "cache_control"}
    if isinstance(copy.get("content"), list):
        copy["content"] = [unmarked(block) for block in copy["content"]]
    return copy


def replayable(status: int, kind: str, code: str, message: str) -> Refusal:
    """The SDK answers these codes by sending the whole history in a new thread."""
    error = {"type": kind, "message": message, "details": {"error_code": code}}
    return Refusal(message, status, body={"type": "error", "error": error})
