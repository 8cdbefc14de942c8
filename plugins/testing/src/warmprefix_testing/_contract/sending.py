"""Checks of what reaches the wire."""

from itertools import pairwise
from typing import Any

from warmprefix import Config, ConversationError, Message, Opaque, Text

from .._emulator import Emulator, Turn
from . import samples
from .base import ContractBase, needs, skip
from .samples import say, tool_step

_LONG_TEXT = "A long line of text. " * 2000


class SendingChecks(ContractBase):
    def test_the_whole_prompt_is_sent_in_order(self, emulator: Emulator) -> None:
        """Layers, tools, history, results and notes all arrive, and the messages keep their order."""
        self._run(emulator, self._uncached_chat(emulator))
        history = ["stable-user-text", "first-question", "note-of-turn-1", "first-answer", "second-question"]
        setup = ["stable-system-text", "end-of-system-text"]
        if self.supports_tools:
            history += ["second-argument", "result-0", "result-1"]
            setup.append(samples.TOOL.description)
        else:
            history.append("second-answer")
        history += ["queued-note", "last-question"]

        sent = _require_in_last_request(emulator, [*setup, *history])
        for earlier, later in pairwise(history):
            assert sent.index(earlier) < sent.index(later), f"{later!r} was sent ahead of {earlier!r}."

    def test_the_dynamic_system_block_is_sent(self, emulator: Emulator) -> None:
        """Under `dynamic: system`, volatile layers are a second system block."""
        self._chat(emulator, config=Config(prompt_cache={"dynamic": "system"})).send("Hello")
        _require_in_last_request(emulator, ["note-of-turn-1"])

    def test_messages_are_sent_whole(self, emulator: Emulator) -> None:
        """Nothing is lost of a message's role, parts, length or characters."""
        question = say("user", "a")
        pairs = {
            "who said what": ((question, say("user", "b"), question), (question, say("assistant", "b"), question)),
            "a message's later parts": ((say("user", "a", "b"),), (say("user", "a", "c"),)),
            "the end of a long message": ((say("user", _LONG_TEXT + "a"),), (say("user", _LONG_TEXT + "b"),)),
            "characters outside ASCII": ((say("user", "a 缓"),), (say("user", "a 存"),)),
        }
        for what, (one, other) in pairs.items():
            self._assert_sent(emulator, what, "messages", one, other)

    @needs("supports_tools")
    def test_tool_schemas_are_sent_whole(self, emulator: Emulator) -> None:
        """Every tool arrives, with its nested properties, their descriptions and which are required."""
        self._uncached_chat(emulator, tools=[samples.TOOL, samples.DETAILED_TOOL]).send("Hello")
        _require_in_last_request(emulator, [samples.TOOL.name, *samples.DETAILS])
        optional = samples.TOOL
        required = optional.model_copy(update={"parameters": optional.parameters | {"required": ["term"]}})
        self._assert_sent(emulator, "which parameters are required", "tools", (optional,), (required,))

    @needs("supports_tools")
    def test_tool_steps_are_sent_whole(self, emulator: Emulator) -> None:
        """A past call keeps its name and the text beside it, and a result keeps all of its text."""
        pairs = {
            "the name of a past call": (tool_step(), tool_step(name="other_tool")),
            "the text beside a call": (tool_step(), tool_step(remark="b")),
            "a result's later parts": (tool_step(results=("a", "b")), tool_step(results=("a", "c"))),
            "the end of a long result": (
                tool_step(results=(_LONG_TEXT + "a",)),
                tool_step(results=(_LONG_TEXT + "b",)),
            ),
        }
        for what, (one, other) in pairs.items():
            self._assert_sent(emulator, what, "messages", one, other)

    @needs("supports_tools", "supports_error_flags")
    def test_error_flags_are_sent(self, emulator: Emulator) -> None:
        """The model can tell that a tool failed."""
        self._assert_sent(emulator, "that a tool failed", "messages", tool_step(), tool_step(error=True))

    @needs("supports_files")
    def test_files_are_sent(self, emulator: Emulator) -> None:
        """An image arrives with its type, whether the user or a tool gave it."""
        from_user, from_tool = samples.PICTURES
        chat = self._uncached_chat(emulator)
        try:
            chat.preview(["What is this?", from_user])
        except ConversationError as error:
            skip(f"encode refuses files: {error}")

        emulator.script(Turn("Let me see.", samples.CALLS[:1] if self.supports_tools else ()))
        reply = chat.send(["What is this?", from_user])
        _require_in_last_request(emulator, [from_user.base64, "png"])
        for call in reply.tool_calls:
            chat.send([call.result(["result-text", from_tool])])
            _require_in_last_request(emulator, [from_user.base64, from_tool.base64, "result-text"])

    def test_another_models_blocks_are_left_out(self, emulator: Emulator) -> None:
        """Thinking goes back only to the model that made it."""
        parts = (Opaque(data={"type": "thinking", "thinking": "foreign-block"}), Text(text="Hi."))
        history = [{"role": "user", "content": "Hello"}, Message(role="assistant", parts=parts, origin="other:model")]
        body = self._chat(emulator, history=history).preview("Again")
        assert "foreign-block" not in repr(body), "Pass each message through self.replayable before encoding it."

    @needs("mends_history")
    def test_a_bad_reply_can_be_sent_back(self, emulator: Emulator) -> None:
        """The history is append-only, so a turn that the provider refuses would end the conversation for good."""
        emulator.strict = True
        bad_turns = samples.BAD_REPLIES | (samples.BAD_CALLS if self.supports_tools else {})
        for what, turn in bad_turns.items():
            chat = self._chat(emulator)
            emulator.script(turn)
            calls = chat.send("Hello").tool_calls
            try:
                chat.send([call.result("Try again.", error=True) for call in calls] or "Go on.")
            finally:
                assert not emulator.refusals, f"After {what}, the provider refused: {emulator.refusals[0].response}"

    def _assert_sent(self, emulator: Emulator, what: str, field: str, one: Any, other: Any) -> None:
        """Requests that differ only in `what` must have different bodies, however the protocol spells it."""
        first = self._encode(self._adapter(emulator), **{field: one})
        second = self._encode(self._adapter(emulator), **{field: other})
        assert first != second, f"The body leaves out {what}."


def _require_in_last_request(emulator: Emulator, texts: list[str]) -> str:
    """Gives that request's body as text."""
    sent = emulator.exchanges[-1].content.decode()
    for text in texts:
        assert text in sent, f"The last request lacks {text!r}."
    return sent
