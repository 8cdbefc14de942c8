"""The contract suite: adapters that must pass it, and wrong ones that must not."""

import importlib.util
import json
import time

import httpx2
import pytest

from support import ROOT
from warmprefix import Adapter, Message, Opaque, Reply, Text, ToolCall, Usage, hookimpl
from warmprefix.toolkit import Segment
from warmprefix_testing import AdapterContract

spec = importlib.util.spec_from_file_location("plain_adapter", ROOT / "docs/examples/plain-adapter/plain_adapter.py")
plain_adapter = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plain_adapter)


class Ours(AdapterContract):
    min_hit_ratio = 0.7

    def async_client(self, emulator):
        return emulator.client(self.model, asynchronous=True)


class TestAnthropic(Ours):
    model = "anthropic:claude-opus-5-5"


class TestResponses(Ours):
    model = "openai:gpt-5.6"


class TestChatCompletions(Ours):
    model = "openai-chat:gpt-5.2"


class TestGemini(Ours):
    model = "gemini:gemini-3-pro"


class TestExample(AdapterContract):
    model = "plain:local-model"
    plugins = [plain_adapter]
    min_hit_ratio = 0.7

    def client(self, emulator):
        return httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")


class Announce:
    def __init__(self, adapter):
        self.adapter = adapter

    @hookimpl
    def register_adapters(self):
        return [self.adapter]


class Acme(Adapter):
    """Three methods, on a protocol that the emulator does not speak."""

    name = "acme"

    def encode(self, request):
        turns = [{"by": message.role, "items": self.items(message)} for message in request.messages]
        return {"turns": turns, "preamble": request.system, "tools": [tool.model_dump() for tool in request.tools]}

    def items(self, message):
        return [part.model_dump(exclude={"native"}) for part in message.parts if not isinstance(part, Opaque)]

    def call(self, body):
        return self.client(body)

    def decode(self, raw):
        parts = [Text(text=raw["say"])] * bool(raw["say"]) + [ToolCall.parse(*call) for call in raw["calls"]]
        return Reply(
            message=Message(role="assistant", parts=parts),
            usage=Usage(
                input_tokens=raw["fresh"] + (raw["read"] or 0),
                output_tokens=raw["out"],
                cached_input_tokens=raw["read"],
            ),
            stop_reason="tool_calls" if raw["calls"] else "stop",
        )


class TestOwnProtocol(AdapterContract):
    model = "acme:one"
    plugins = [Announce(Acme)]

    def client(self, emulator):
        def server(body):
            reply = self.answer(emulator, body)
            usage = reply.usage
            return {
                "say": reply.text,
                "calls": [(call.id, call.name, call.arguments_json) for call in reply.tool_calls],
                "fresh": usage.input_tokens - usage.cached_input_tokens,
                "read": usage.cached_input_tokens if usage.cache_observed else None,
                "out": usage.output_tokens,
            }

        return server


class OneString(Acme):
    def encode(self, request):
        turns = (f"{m.role}: {' '.join(p.text for p in m.parts if isinstance(p, Text))}\n" for m in request.messages)
        return {"prompt": f"{request.system}\n{''.join(turns)}assistant:"}


class TestTextCompletionWithoutTools(TestOwnProtocol):
    plugins = [Announce(OneString)]
    supports_tools = False


class StampsTheTime(Acme):
    def encode(self, request):
        return super().encode(request) | {"preamble": f"{time.time() // 3600} {request.system}"}


class DropsNotes(Acme):
    def items(self, message):
        return [item for item in super().items(message) if not item.get("note")]


class NotesBeforeResults(Acme):
    def items(self, message):
        return sorted(super().items(message), key=lambda item: item["type"] == "tool_result")


class ShortensOldTurns(Acme):
    def encode(self, request):
        body = super().encode(request)
        for turn in body["turns"][:-1]:
            turn["items"] = [item for item in turn["items"] if not item.get("layer")]
        return body


class CountsOnlyFreshInput(Acme):
    def decode(self, raw):
        return super().decode(raw | {"fresh": raw["fresh"] - (raw["read"] or 0)})


class TakesUnknownForZero(Acme):
    def decode(self, raw):
        return super().decode(raw | {"read": raw["read"] or 0})


class LosesParallelCalls(Acme):
    def decode(self, raw):
        return super().decode(raw | {"calls": raw["calls"][:1]})


class ParsesArgumentsItself(Acme):
    def decode(self, raw):
        return super().decode(raw | {"calls": [(id, name, json.loads(text)) for id, name, text in raw["calls"]]})


class ManglesText(Acme):
    def decode(self, raw):
        return super().decode(raw | {"say": raw["say"].encode().decode("latin-1")})


class HidesErrors(Acme):
    def call(self, body):
        try:
            return super().call(body)
        except httpx2.HTTPError:
            return {"say": "Sorry.", "calls": [], "fresh": 0, "read": 0, "out": 0}


class StreamsWithoutUsage(Acme):
    def stream(self, body):
        reply = self.decode(self.call(body))
        yield from (reply.text, reply.model_copy(update={"usage": Usage()}))


class HashesOnlyToolNames(Acme):
    def segments(self, body):
        tools = Segment.of("tools", 0, [tool["name"] for tool in body["tools"]])
        turns = [Segment.of("messages", n, turn) for n, turn in enumerate(body["turns"])]
        return [tools, Segment.of("system", 0, body["preamble"]), *turns]


class HashesHistoryAsOne(Acme):
    def segments(self, body):
        return [Segment.of("messages", 0, body)]


class ReplaysForeignBlocks(Acme):
    def items(self, message):
        return [part.model_dump() for part in message.parts]


class KeepsItsOwnMemory(Acme):
    session = None

    def encode(self, request):
        return super().encode(request) | {"session": self.session}

    def decode(self, raw):
        self.session = "s1"
        return super().decode(raw)


@pytest.mark.parametrize(
    ("adapter", "check", "message"),
    [
        (StampsTheTime, "encode_is_pure", r"differ at body\['preamble'\]"),
        (DropsNotes, "the_whole_prompt_is_sent_in_order", "lacks 'note-of-turn-1'"),
        (NotesBeforeResults, "the_whole_prompt_is_sent_in_order", "'queued-note' was sent ahead of 'result-1'"),
        (ShortensOldTurns, "each_body_extends_the_one_before", r"Request 2 rewrote body\['turns'\]\[1\]"),
        (CountsOnlyFreshInput, "usage_is_the_providers", "input_tokens is the whole prompt"),
        (TakesUnknownForZero, "unreported_cache_figures_are_not_zero", "Pass None"),
        (LosesParallelCalls, "tool_calls_are_decoded", "decode gave the calls"),
        (ParsesArgumentsItself, "malformed_arguments_do_not_raise", "Expecting value"),
        (ManglesText, "text_is_decoded", "decode gave"),
        (HidesErrors, "an_error_reaches_the_caller", "hid it"),
        (StreamsWithoutUsage, "async_and_streams_agree_with_send", "stream gave"),
        (HashesOnlyToolNames, "segments_show_a_change", "request's tools"),
        (HashesHistoryAsOne, "the_prefix_holds_with_caching_on", r"request 2: a break at messages\[0\]"),
        (ReplaysForeignBlocks, "another_models_blocks_are_left_out", "replayable"),
        (KeepsItsOwnMemory, "a_saved_conversation_sends_the_same_body", r"differs at body\['session'\]"),
    ],
)
def test_a_wrong_adapter_fails(emulator, adapter, check, message):
    suite = TestOwnProtocol()
    suite.plugins = [Announce(adapter)]
    test = getattr(suite, f"test_{check}")
    with pytest.raises((AssertionError, json.JSONDecodeError), match=message):
        test() if adapter is TakesUnknownForZero else test(emulator)


def test_an_adapter_that_closes_the_client_fails(emulator):
    class Closes(plain_adapter.PlainAdapter):
        def close(self):
            self.client.close()

    suite = TestExample()
    suite.plugins = [Announce(Closes)]
    with pytest.raises(RuntimeError, match="has been closed"):
        suite.test_close_leaves_the_users_client_open(emulator)


def test_an_adapter_that_sets_no_markers_misses_the_floor(emulator):
    suite = TestExample()
    suite.model = "plain:anthropic/claude-opus-5-5"  # Behind a gateway, Claude caches only at markers.
    with pytest.raises(AssertionError, match="provider_miss"):
        suite.test_the_prefix_holds_with_caching_on(emulator)
