"""Every operation in any order, with faults and hostile input: no undeclared break, no refused request, no lost note.

WARMPREFIX_EXAMPLES sets how many sequences each model gets, and WARMPREFIX_SEED draws other ones.
"""

import asyncio
import json
import os
import re
import tempfile
import time
from itertools import count, islice, product
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydantic import BaseModel, Field

import drives
import hostile
from interrupting import interrupted
from runs import TOO_LONG, asks_for_summary
from support import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    MODELS,
    RESPONSES,
    RULES,
    breaks,
    calling,
    events,
    requests,
    results,
)
from warmprefix import Config, Conversation, ConversationError, Layer, Message, Text, Tool, ToolCall
from warmprefix.toolkit import reset_memory
from warmprefix_autopilot import Autopilot
from warmprefix_gemini import close_caches
from warmprefix_testing import Emulator, Turn

GPT_6 = "openai:gpt-6-sol"
NOVA = "bedrock:us.amazon.nova-2-lite-v1:0"
OTHER_MODELS = [
    "anthropic:claude-haiku-4-5",
    "anthropic:claude-sonnet-4-6",
    "openai:gpt-5.4",
    GPT_6,
    "openai-chat:anthropic/claude-sonnet-4.6",
    "openai-chat:deepseek-v4",
    "openai-chat:kimi-k2.5",
    "openai-chat:mistral-large",
    "openai-chat:mistralai/Devstral-Small",
    "openai-chat:Qwen/Qwen3.5-9B",
    "openai-chat:model.gguf",
    "gemini:gemini-2.5-pro",
    BEDROCK,
    "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    NOVA,
]
# These keep all of a prompt, so the emulator's count of new tokens shows any rewrite.
KEEP_WHOLE_PROMPT = (ANTHROPIC, RESPONSES, GPT_6, CHAT)
APPEND_TOOLS = (ANTHROPIC, RESPONSES, GPT_6)
APPEND_EFFORT = (ANTHROPIC, GPT_6)
EFFORT_OPTIONS = {"anthropic": "output_config", "openai": "reasoning"}
TWO_DAYS = 2 * 24 * 3600
WINDOW = 40_000
PARTS = ("keep_warm", "clear_results", "compact")


class Report(BaseModel):
    title: str = Field(min_length=1)
    score: int = Field(0, ge=0)


class Tree(BaseModel):
    children: list["Tree"]


outputs = st.sampled_from([None, None, None, Report, Tree, list[int], dict[str, int]])
sizes = st.sampled_from([10, 3000, WINDOW // 3, WINDOW * 3 // 4, WINDOW, 5 * WINDOW])
ways = st.sampled_from([drives.send, drives.asend, drives.stream, drives.astream])


def has_claude_image(exchange):
    return '"type": "image"' in json.dumps(exchange.body)


class BaseMachine(RuleBasedStateMachine):
    """The changes that make no request."""

    def __init__(self, model, strategy, monkeypatch):
        super().__init__()
        self.first_model = model
        self.config = Config(prompt_cache={"gemini_strategy": strategy})
        self.emulator = Emulator()
        monkeypatch.setattr(time, "time", self.emulator.now)
        self.clients = {}
        self.folder = tempfile.TemporaryDirectory()
        self.journal = Path(self.folder.name, "journal")
        self.serials = count(1)
        self.layer_texts = {"rules": "rules-0;", "git": "git-0;", "todo": "todo-0;"}
        self.queued_notes = []
        self.efforts = {}
        self.last_send = None
        self.may_break = False
        self.chat = None

    @initialize(tools=hostile.tool_sets, output=outputs, checkpoint=st.booleans())
    def open(self, tools, output, checkpoint):
        self.tools = tools
        self.output = output
        self.checkpoint = checkpoint
        model = self.first_model
        self.chat = Conversation(model, journal=self.journal, config=self.config, **self.arguments(model))

    def client(self, model):
        if model not in self.clients:
            is_compatible = model.startswith("openai-chat") and model != CHAT
            host = "api.deepseek.com" if "deepseek" in model else "compatible.invalid"  # Only its name is used.
            where = {"base_url": f"http://{host}/v1"} if is_compatible else {}
            self.clients[model] = self.emulator.client(model, **where)
        return self.clients[model]

    def arguments(self, model):
        layers = [Layer(id="long", priority=100, render=RULES, checkpoint=self.checkpoint)]
        for id, priority in (("rules", 500), ("git", 800), ("todo", 900)):
            layers.append(Layer(id=id, priority=priority, render=lambda _, id=id: self.layer_texts[id]))
        return {"layers": layers, "tools": self.tools, "output": self.output, "client": self.client(model)}

    def unique(self, stem):
        return f"{stem}-{next(self.serials)};"

    def reply_with(self, turn):
        self.emulator.respond = lambda _: turn

    @rule(turns=st.integers(1, 2))
    def rewind(self, turns):
        before = self.chat.dumps()
        try:
            self.chat.rewind(turns)
        except ConversationError:
            assert self.chat.dumps() == before
        else:
            self.last_send = None

    @rule(keep=st.integers(0, 2))
    def clear_results(self, keep):
        self.chat.clear_results(keep=keep)
        self.may_break = True

    @rule()
    def note(self):
        self.queued_notes.append(self.unique("note"))
        self.chat.note(self.queued_notes[-1])

    @rule(id=st.sampled_from(["rules", "git", "todo"]), empty=st.booleans())
    def change_layer(self, id, empty):
        self.layer_texts[id] = "" if empty else self.unique(id)

    @rule(rebuild=st.booleans())
    def render_again(self, rebuild):
        if rebuild:
            self.chat.rebuild()
            self.may_break = True
        else:
            self.chat.refresh()

    @rule(tools=hostile.tool_sets)
    def set_tools(self, tools):
        redefines = any(tool in hostile.REDEFINED_TOOLS for tool in tools)
        self.may_break |= redefines or self.chat.model not in APPEND_TOOLS or self.last_send is None
        self.tools = tools
        self.chat.set_tools(tools)

    @rule()
    def add_deferred_tool(self):
        self.may_break |= self.chat.model not in APPEND_TOOLS or self.last_send is None
        self.tools = [*self.tools, Tool(name=f"deferred{next(self.serials)}", defer=True)]
        self.chat.set_tools(self.tools)

    @property
    def api(self):
        return self.chat.model.partition(":")[0]

    @precondition(lambda self: self.api in EFFORT_OPTIONS)
    @rule(level=st.sampled_from(["low", "high", None]))
    def change_effort(self, level):
        self.may_break |= self.chat.model not in APPEND_EFFORT or level is None or self.last_send is None
        self.efforts[self.api] = level
        self.chat.switch_model(self.chat.model, options={EFFORT_OPTIONS[self.api]: level and {"effort": level}})

    @rule(model=st.sampled_from(MODELS) | st.sampled_from(OTHER_MODELS))
    def switch_model(self, model):
        self.chat.switch_model(model, client=self.client(model))
        self.may_break = True

    @rule(way=st.sampled_from(["journal", "loads", "fork"]))
    def reopen(self, way):
        old = self.chat
        given = [*results(old), "Next?"]  # A load cannot know that an open call never began, and says so.
        next_body = old.preview(given)
        old.close()
        if way == "journal":
            if self.journal.read_text(encoding="utf-8") != old.dumps():
                self.journal.write_text(old.dumps(), encoding="utf-8")  # A fork or a loaded copy has no journal.
            self.chat = Conversation(old.model, journal=self.journal, **self.arguments(old.model))
        elif way == "loads":
            self.chat = Conversation.loads(old.dumps(), **self.arguments(old.model))
        else:
            self.chat = old.fork()
        assert self.chat.messages == old.messages
        if way != "fork":  # A fork makes a message of what was added, so that it can be shared.
            assert self.chat.preview(given) == next_body

    @rule(back=st.integers(1, 4))
    def fork_earlier(self, back):
        old = self.chat
        old.close()
        self.chat = old.fork(max(len(old.messages) - back, 0))
        self.last_send = None

    @rule(seconds=st.sampled_from([200, 4000, TWO_DAYS]), drop=st.booleans())
    def wait(self, seconds, drop):
        self.emulator.advance(seconds)
        self.may_break = True  # Any wait may be the one that ends the entry's life.
        if drop:
            self.emulator.drop_caches()

    @invariant()
    def nothing_is_refused(self):
        for exchange in self.emulator.refusals:
            assert self.is_expected(exchange), f"{exchange.model}: {exchange.response}"

    def is_expected(self, refusal):
        """A cache that the provider has lost is refused once, and so is a search that found a tool which has gone."""
        if re.search("Tool reference .* not found", str(refusal.response)):
            return True
        return (refusal.api == "gemini.caches" or "cachedContent" in refusal.body) and refusal.status == 403

    @invariant()
    def every_break_is_declared(self):
        for event in events(self.chat, "ctx.prefix.break"):
            assert event.declared, event

    def teardown(self):
        if self.chat:
            self.chat.close()
        close_caches()
        reset_memory()
        self.folder.cleanup()
        assert not self.emulator.gemini_caches


class Machine(BaseMachine):
    """Hostile input in a window that never fills, with the prefix checked at each send."""

    @rule(
        turn=hostile.turns,
        question=hostile.questions,
        content=hostile.result_contents,
        failed=st.booleans(),
        interrupt=st.booleans(),
        way=st.sampled_from(["send", "stream", "asend", "stop"]),
        stop_after=st.integers(0, 5),
        output=outputs,
    )
    def send(self, turn, question, content, failed, interrupt, way, stop_after, output):
        self.reply_with(turn)
        answers = [] if interrupt else [call.result(content, error=failed) for call in self.chat.pending_calls]
        given = answers or question
        overrides = self.output is not None and output not in (None, self.output)
        self.may_break |= overrides
        breaks_before = breaks(self.chat)

        if way == "send":
            self.chat.send(given, output=output)
        elif way == "asend":
            asyncio.run(self.chat.asend(given, output=output))
        else:
            with self.chat.stream(given, output=output) as stream:
                if way == "stop":
                    list(islice(stream.events(), stop_after))
                    stream.stop()
                assert stream.reply

        assert requests(self.emulator)[-1].effort == self.efforts.get(self.api)
        self.check_delivery(["todo"] if answers else self.layer_texts)
        self.check_prefix(broke=breaks(self.chat) != breaks_before)
        self.may_break = overrides  # The next request goes back to the conversation's own type.

    @precondition(lambda self: any(tool.defer for tool in self.chat.tools))
    @rule(drive=ways)
    def call_deferred_tool(self, drive):
        self.reply_with(Turn(tool_calls=[(next(tool.name for tool in self.chat.tools if tool.defer), {})]))
        drive(self.chat, results(self.chat) or "Go on.")
        self.last_send = None
        self.queued_notes = []

    def check_delivery(self, layer_ids):
        """Each queued note is in the last request once, and these layers' present texts are the last of their kind."""
        body = requests(self.emulator)[-1].body
        caches = [cache.body for cache in self.emulator.all_gemini_caches if cache.name == body.get("cachedContent")]
        history = body.get("messages") or body.get("input") or body["contents"]
        wire = json.dumps(
            [caches, body.get("system"), body.get("systemInstruction"), body.get("instructions"), history]
        )
        for note in self.queued_notes:
            assert wire.count(note) == 1
        self.queued_notes = []
        for id in layer_ids:
            if self.layer_texts[id]:
                assert wire.rindex(f"{id}-") == wire.rindex(self.layer_texts[id])

    def check_prefix(self, broke):
        """A break needs an operation that asks for one. Without it, the emulator must still see the last request."""
        exchange = requests(self.emulator)[-1]
        if self.last_send and not self.may_break:
            assert not broke, f"Nothing asked for {breaks(self.chat)[-1]}"
        # Claude loses its cached messages at the first image, whatever the client does.
        adds_images = self.last_send and has_claude_image(exchange) != has_claude_image(self.last_send)
        if self.last_send and not broke and not adds_images and self.chat.model in KEEP_WHOLE_PROMPT:
            assert exchange.input_tokens - exchange.new_tokens >= self.last_send.input_tokens
        self.last_send = exchange

    @rule(fault=st.sampled_from(["error", "error in a 200", "cut", "abandon", "cancel"]))
    def fail_to_send(self, fault):
        async def cancel():
            task = asyncio.create_task(self.chat.asend(given))
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])

        before = self.chat.messages
        given = results(self.chat) or "Go on."
        path = "enerateContent" if self.chat.model.startswith("gemini") else ""
        self.reply_with("A reply in several pieces.")
        if fault == "cancel":
            asyncio.run(cancel())
        elif fault == "abandon":
            with self.chat.stream(given) as stream:
                next(iter(stream))
        elif fault == "error in a 200":
            self.emulator.fail(200, "Down", path=path)
            with pytest.raises(Exception, match=r"Down|status 200"):
                self.chat.send(given)
        else:
            if fault == "error":
                self.emulator.fail(500, "Down", path=path)
            else:
                self.emulator.cut_stream(1)
            with (
                pytest.raises(Exception, match=r"(?i)down|connection|peer|stream|ended"),
                self.chat.stream(given) as stream,
            ):
                assert stream.reply
        assert self.chat.messages == before

    @rule(moment=st.integers(1, 600), action=st.sampled_from(["send", "add", "dumps"]))
    def interrupt(self, moment, action):
        self.reply_with("A reply.")
        arguments = [] if action == "dumps" else [results(self.chat) or "Go on."]
        interrupted(lambda: getattr(self.chat, action)(*arguments), moment if action == "send" else moment % 20)
        if action == "send":  # It may have been kept or not.
            self.last_send = None
            self.queued_notes = [note for note in self.queued_notes if note not in str(self.chat.messages)]
        assert Conversation.loads(self.chat.dumps()).messages == self.chat.messages

    @rule(model=st.sampled_from(MODELS))
    def fail_over_and_back(self, model):
        first = self.chat.model
        self.reply_with("A reply.")
        self.chat.switch_model(model, client=self.client(model))
        self.chat.send(results(self.chat) or "Go on.")
        self.chat.switch_model(first)
        self.chat.send("And now?")
        assert requests(self.emulator)[-1].model in first
        self.last_send = None
        self.queued_notes = []

    @rule(turn=hostile.turns, output=outputs)
    def ask(self, turn, output):
        self.reply_with(turn)
        before = self.chat.messages
        self.chat.ask("Aside?", output=output)
        assert self.chat.messages == before

    @rule()
    def prewarm(self):
        breaks_before = breaks(self.chat)
        self.chat.prewarm()
        if breaks(self.chat) != breaks_before:
            self.last_send = None

    @rule(keep=st.integers(0, 2))
    def compact(self, keep):
        self.reply_with("A summary.")
        self.may_break |= self.chat.compact(keep=keep) is not None

    @precondition(lambda self: self.chat.pending_calls)
    @rule(index=st.integers(0, 11), content=hostile.result_contents, run=st.booleans())
    def add_result(self, index, content, run):
        calls = self.chat.pending_calls
        call = calls[index % len(calls)]
        is_declared = call.name in map(hostile.name_of, self.tools)
        can_run = call.name == "read" or not is_declared
        self.chat.add(self.chat.run_tool(call) if run and can_run else call.result(content))
        assert len(self.chat.pending_calls) == len(calls) - 1

    @rule(question=hostile.questions)
    def add_question(self, question):
        self.chat.add(question)

    @precondition(lambda self: not self.chat.pending_calls)
    @rule(calls=st.booleans())
    def add_reply(self, calls):
        part = ToolCall(id="twin", name="a", arguments={}) if calls else Text(text="Said elsewhere.")
        self.chat.add(Message(role="assistant", parts=(part,)))


class PilotedMachine(BaseMachine):
    """Sizes up to several windows, under the autopilot."""

    def __init__(self, model, parts, monkeypatch):
        super().__init__(model, "auto", monkeypatch)
        self.emulator.context_window = WINDOW
        self.parts = parts
        self.wholes = {}

    def arguments(self, model):
        return super().arguments(model) | {"plugins": [Autopilot(**self.parts)]}

    def reply_with(self, turn):
        self.emulator.respond = lambda exchange: "A summary." if asks_for_summary(exchange) else turn

    def try_to_send(self, drive, given):
        """False if it is refused as too long, which must change nothing."""
        before = self.chat.messages
        try:
            drive(self.chat, given)
        except Exception as error:
            if not re.search(TOO_LONG, str(error)):
                raise
            assert self.chat.messages == before
            return False
        return True

    @rule(sizes=st.lists(sizes, min_size=1, max_size=3), drive=ways, add=st.booleans(), keep=st.booleans())
    def run_tools(self, sizes, drive, add, keep):
        self.reply_with(calling(*["grep"] * len(sizes)))
        is_sent = self.try_to_send(drive, results(self.chat) or "Go on.")
        texts = [self.unique("result") + "word" * size for size in sizes]
        given = [call.result(text, keep=keep) for call, text in zip(self.chat.pending_calls, texts, strict=False)]
        if is_sent and given:
            if add:
                self.chat.add(given)
            is_sent = self.try_to_send(drive, None if add else given)
        assert is_sent or not self.parts["compact"]
        assert not is_sent or all(result.text in self.chat.dumps() for result in given)
        if is_sent:
            self.wholes |= {result.wire_id: result.text for result in given}

    def recall(self, **arguments):
        return self.chat.run_tool(ToolCall(id="aside", name="recall", arguments=arguments))

    def forget_what_goes(self, edit):
        """Whatever a rewind or a fork takes back can no longer be recalled."""
        before = {result.wire_id for message in self.chat.messages for result in message.tool_results}
        edit()
        after = {result.wire_id for message in self.chat.messages for result in message.tool_results}
        for id in before - after:
            self.wholes.pop(id, None)
            assert not self.parts["recall"] or self.recall(id=id).error
        if not self.chat.messages:
            self.wholes.clear()

    @rule(turns=st.integers(1, 2))
    def rewind(self, turns):
        self.forget_what_goes(lambda: BaseMachine.rewind(self, turns))

    @rule(back=st.integers(1, 4))
    def fork_earlier(self, back):
        self.forget_what_goes(lambda: BaseMachine.fork_earlier(self, back))

    @precondition(lambda self: self.chat and self.parts["recall"])
    @invariant()
    def every_result_can_be_recalled_to_its_end(self):
        for id, text in list(self.wholes.items())[-4:]:
            assert self.recall(id=id).text[:20] == text[:20]
            assert self.recall(id=id, offset=len(text) - 10).text == text[-10:]

    @rule(size=sizes, drive=ways)
    def paste(self, size, drive):
        self.reply_with("Noted.")
        since = len(requests(self.emulator))
        is_sent = self.try_to_send(drive, "word" * size)
        assert is_sent or size > WINDOW / 2 or not self.parts["compact"]
        if size > 4 * WINDOW:
            assert not any(map(asks_for_summary, requests(self.emulator)[since:]))

    @rule(moment=st.integers(1, 1500), size=sizes)
    def interrupt(self, moment, size):
        self.reply_with(calling())
        given = results(self.chat, "word" * size) or "Go on."
        interrupted(lambda: self.try_to_send(drives.send, given), moment)
        assert Conversation.loads(self.chat.dumps()).messages == self.chat.messages

    @rule(model=st.sampled_from(MODELS))
    def fail_over_and_back(self, model):
        first = self.chat.model
        self.reply_with("A reply.")
        for target, client in ((model, self.client(model)), (first, None)):
            self.chat.switch_model(target, client=client)
            assert self.try_to_send(drives.send, results(self.chat) or "Go on.") or not self.parts["compact"]
            assert requests(self.emulator)[-1].model in target

    def is_expected(self, refusal):
        return super().is_expected(refusal) or re.search(TOO_LONG, str(refusal.response))


def explore(make_machine, name, examples, steps):
    # A seed for each case, or all of them would draw the same sequences.
    @seed(f"{os.environ.get('WARMPREFIX_SEED', 0)} {name}")
    def machine():
        return make_machine()

    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=int(os.environ.get("WARMPREFIX_EXAMPLES", examples)),
            stateful_step_count=steps,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.mark.parametrize(
    ("model", "strategy"), [*((model, "auto") for model in (*MODELS, GPT_6, BEDROCK, NOVA)), (GEMINI, "explicit")]
)
def test_any_sequence_of_operations(model, strategy, monkeypatch):
    explore(lambda: Machine(model, strategy, monkeypatch), f"{model} {strategy}", examples=12, steps=40)


@pytest.mark.parametrize("is_on", list(product([True, False], repeat=len(PARTS))), ids=str)
@pytest.mark.parametrize("model", [*MODELS, BEDROCK])
def test_any_sequence_of_sizes_under_the_autopilot(model, is_on, monkeypatch):
    parts = dict(zip(PARTS, is_on, strict=True))
    parts["recall"] = sum(is_on) % 2 == 1  # Each part meets it both on and off, in half of the cases.
    explore(lambda: PilotedMachine(model, parts, monkeypatch), f"{model} {is_on}", examples=2, steps=20)
