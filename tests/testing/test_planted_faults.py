"""Adapters with one fault each, which the contract suite must catch."""

import json
import re
import time

import httpx2
import pytest

from testing.acme import Acme, AcmeContract, Announce, Marking
from testing.plain import PlainAdapter, PlainContract
from warmprefix import File, Text, ToolCall, ToolResult, Usage
from warmprefix.toolkit import CacheFallback, Overflow, ReplyUsage, Segment, WireFormat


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
            return {"say": "Sorry.", "calls": [], "stop": "stop", "fresh": 0, "read": 0, "written": 0, "out": 0}


class StreamsWithoutUsage(Acme):
    def stream(self, body):
        reply = self.decode(self.call(body))
        yield from (reply.text, reply.model_copy(update={"usage": Usage()}))


class AcmeFormat(WireFormat):
    def read_usage(self, events):
        return ReplyUsage(Usage())


class OnlyToolNames(AcmeFormat):
    def segments(self, body):
        tools = Segment.of("tools", 0, [tool["name"] for tool in body["tools"]])
        turns = [Segment.of("messages", n, turn) for n, turn in enumerate(body["turns"])]
        return [tools, Segment.of("system", 0, body["preamble"]), *turns]


class HashesOnlyToolNames(Acme):
    wire_format = OnlyToolNames("one")


class HistoryAsOne(AcmeFormat):
    def segments(self, body):
        return [Segment.of("messages", 0, body)]


class HashesHistoryAsOne(Acme):
    wire_format = HistoryAsOne("one")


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


class DropsSchemas(Acme):
    def encode(self, request):
        return super().encode(request) | {"tools": [[tool.name, tool.description] for tool in request.tools]}


class FlattensSchemas(Acme):
    def encode(self, request):
        tools = [[tool.name, tool.description, list(tool.parameters["properties"])] for tool in request.tools]
        return super().encode(request) | {"tools": tools}


class DropsRequired(Acme):
    def encode(self, request):
        tools = [[tool.name, tool.description, tool.parameters["properties"]] for tool in request.tools]
        return super().encode(request) | {"tools": tools}


class SendsOneTool(Acme):
    def encode(self, request):
        return super().encode(request.model_copy(update={"tools": request.tools[:1]}))


class DropsTheDynamicBlock(Acme):
    def encode(self, request):
        return super().encode(request) | {"preamble": request.system_parts[0]}


class CutsTheSystemText(Acme):
    def encode(self, request):
        return super().encode(request) | {"preamble": request.system[:8192]}


class DropsRoles(Acme):
    def encode(self, request):
        return super().encode(request) | {"turns": [self.items(message) for message in request.messages]}


class SendsOnePart(Acme):
    def items(self, message):
        return super().items(message)[:1]


class CutsLongText(Acme):
    def item(self, part):
        return {"text": part.text[:30_000]} if isinstance(part, Text) else super().item(part)


class DropsWhatIsNotAscii(Acme):
    def item(self, part):
        return {"text": part.text.encode("ascii", "ignore").decode()} if isinstance(part, Text) else super().item(part)


class DropsTheNamesOfPastCalls(Acme):
    def item(self, part):
        return super().item(part) | {"name": None}


class DropsPastArguments(Acme):
    def item(self, part):
        return {"id": part.id, "name": part.name} if isinstance(part, ToolCall) else super().item(part)


class DropsPastTextBesideCalls(Acme):
    def items(self, message):
        return [self.item(call) for call in message.tool_calls] or super().items(message)


class SendsOnePartOfAResult(Acme):
    def item(self, part):
        if isinstance(part, ToolResult):
            part = part.model_copy(update={"content": part.content[:1]})
        return super().item(part)


class LosesTextBesideCalls(Acme):
    def decode(self, raw):
        return super().decode(raw | {"say": ""} if raw["calls"] else raw)


class DropsErrorFlags(Acme):
    def item(self, part):
        return super().item(part) | {"error": None}


class DropsFiles(Acme):
    def item(self, part):
        return {"text": "(a file)"} if isinstance(part, File) else super().item(part)


class DropsFilesInResults(Acme):
    def item(self, part):
        return super().item(part) | {"content": part.text} if isinstance(part, ToolResult) else super().item(part)


class DropsCacheWrites(Marking):
    def decode(self, raw):
        return super().decode(raw | {"written": None})


class DropsAllCacheFigures(Marking):
    def decode(self, raw):
        return super().decode(raw | {"fresh": raw["fresh"] + (raw["read"] or 0), "read": None, "written": None})


class HidesCuts(Acme):
    def decode(self, raw):
        return super().decode(raw | {"stop": raw["stop"].replace("length", "stop")})


class RunsCutCalls(Acme):
    def decode(self, raw):
        return super().decode(raw | {"stop": "stop"}).model_copy(update={"stop_reason": raw["stop"]})


class LosesTheServersWords(Acme):
    def call(self, body):
        try:
            return super().call(body)
        except httpx2.HTTPError:
            raise RuntimeError("The request failed.") from None


class TakesAnyErrorForAnOverflow(Acme):
    def overflow(self, error):
        return Overflow()


class TakesThePromptsSizeForTheLimit(Acme):
    def overflow(self, error):
        return Overflow(limit=max(map(int, re.findall(r"\d+", error.response.text))))


class KnowsNoRefusal(Marking):
    def recover(self, error):
        return None


class IgnoresWhatIsRefused(Marking):
    def marks(self, hint):
        return hint.enabled


class DropsAnotherField(Marking):
    def encode(self, request):
        hint = request.prompt_cache
        return super().encode(request) | {"retried": bool(hint.refused)}

    def marks(self, hint):
        return hint.enabled


class RetriesByItself(Marking):
    def call(self, body):
        try:
            return super().call(body)
        except httpx2.HTTPError:
            return super().call({name: value for name, value in body.items() if name != "keep_until"})


class RemembersTooSoon(Marking):
    was_refused = False

    def marks(self, hint):
        return hint.enabled and not self.was_refused

    def recover(self, error):
        self.was_refused = True
        return super().recover(error)


class RecoversFromAnything(Marking):
    def recover(self, error):
        return CacheFallback(feature="keeping", reason="refused")


class PrewarmsWithoutTools(Marking):
    def encode(self, request):
        return super().encode(request.model_copy(update={"tools": ()}) if request.prewarm else request)


class PrewarmsAtLength(PlainAdapter):
    def encode(self, request):
        return super().encode(request) | ({"max_tokens": 200} if request.prewarm else {})


class PrewarmsAnotherPrompt(PlainAdapter):
    def encode(self, request):
        if not request.prewarm:
            return super().encode(request)
        return super().encode(request.model_copy(update={"system": f"Say OK. {request.system}"})) | {"max_tokens": 1}


ALWAYS_CAUGHT = [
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
    (DropsSchemas, "tool_schemas_are_sent_whole", "lacks 'outer_property'"),
    (FlattensSchemas, "tool_schemas_are_sent_whole", "lacks 'property-description'"),
    (DropsRequired, "tool_schemas_are_sent_whole", "which parameters are required"),
    (SendsOneTool, "tool_schemas_are_sent_whole", "lacks 'other_tool'"),
    (DropsTheDynamicBlock, "the_dynamic_system_block_is_sent", "lacks 'note-of-turn-1'"),
    (CutsTheSystemText, "the_whole_prompt_is_sent_in_order", "lacks 'end-of-system-text'"),
    (DropsRoles, "messages_are_sent_whole", "who said what"),
    (SendsOnePart, "messages_are_sent_whole", "later parts"),
    (CutsLongText, "messages_are_sent_whole", "end of a long message"),
    (DropsWhatIsNotAscii, "messages_are_sent_whole", "outside ASCII"),
    (DropsTheNamesOfPastCalls, "tool_steps_are_sent_whole", "name of a past call"),
    (DropsPastArguments, "the_whole_prompt_is_sent_in_order", "lacks 'second-argument'"),
    (DropsPastTextBesideCalls, "tool_steps_are_sent_whole", "text beside a call"),
    (SendsOnePartOfAResult, "tool_steps_are_sent_whole", "result's later parts"),
    (LosesTextBesideCalls, "tool_calls_are_decoded", "text beside the calls"),
    (TakesAnyErrorForAnOverflow, "an_error_reaches_the_caller", "for a full window"),
    (RecoversFromAnything, "an_error_reaches_the_caller", "refusal of a feature"),
]
CAUGHT_UNLESS_TURNED_OFF = {
    "supports_error_flags": [(DropsErrorFlags, "error_flags_are_sent", "that a tool failed")],
    "supports_files": [
        (DropsFiles, "files_are_sent", "lacks 'iVBOR"),
        (DropsFilesInResults, "files_are_sent", "lacks 'iVBOR"),
    ],
    "reports_cache_writes": [
        (DropsCacheWrites, "cache_writes_are_reported", r"read and written are \(0, 0\)"),
        (DropsAllCacheFigures, "cache_writes_are_reported", r"read and written are \(0, 0\)"),
    ],
    "reports_cut_replies": [
        (HidesCuts, "a_cut_reply_says_so", "not 'length'"),
        (RunsCutCalls, "a_cut_reply_says_so", "has no error"),
    ],
    "mends_history": [(PlainAdapter, "a_bad_reply_can_be_sent_back", "After a call without a name")],
    "reports_overflow": [
        (LosesTheServersWords, "an_overflow_is_recognised", "does not know RuntimeError"),
        (TakesThePromptsSizeForTheLimit, "an_overflow_is_recognised", "gave a limit of"),
    ],
    "drops_refused_features": [
        (KnowsNoRefusal, "a_refused_feature_is_dropped", "'keep_until' failed the request"),
        (IgnoresWhatIsRefused, "a_refused_feature_is_dropped", "'keep_until' failed the request"),
        (DropsAnotherField, "a_refused_feature_is_dropped", "one retry without it"),
        (RetriesByItself, "a_refused_feature_is_dropped", "no event says so"),
        (RemembersTooSoon, "a_refusal_counts_only_if_the_retry_works", "though the retry failed"),
    ],
    "supports_prewarm": [
        (PrewarmsWithoutTools, "a_prewarm_keeps_the_prefix", "lacks 'tool-description'"),
        (PrewarmsAtLength, "a_prewarm_generates_little", "no output limit of 16"),
        (PrewarmsAnotherPrompt, "a_prewarm_is_read", "read 0 of"),
    ],
}


def run_check(adapter, check, emulator, **flags):
    suite = PlainContract() if adapter.name == "plain" else AcmeContract()
    vars(suite).update(flags, plugins=[Announce(adapter)])
    test = getattr(suite, f"test_{check}")
    if check == "unreported_cache_figures_are_not_zero":
        test()
    else:
        test(emulator)


def failure_of(adapter, check, emulator):
    """A skip must fail the test here, and not skip it."""
    with pytest.raises((AssertionError, json.JSONDecodeError, pytest.skip.Exception)) as caught:
        run_check(adapter, check, emulator)
    assert caught.type is not pytest.skip.Exception
    return caught


@pytest.mark.parametrize(("adapter", "check", "message"), ALWAYS_CAUGHT)
def test_a_fault_is_caught(emulator, adapter, check, message):
    failure_of(adapter, check, emulator).match(message)


@pytest.mark.parametrize(
    ("flag", "adapter", "check", "message"),
    [(flag, *fault) for flag, faults in CAUGHT_UNLESS_TURNED_OFF.items() for fault in faults],
)
def test_a_gap_is_caught_with_the_flag_that_turns_its_check_off(emulator, flag, adapter, check, message):
    with pytest.raises(pytest.skip.Exception, match=flag):
        run_check(adapter, check, emulator, **{flag: False})
    failure = failure_of(adapter, check, emulator)
    failure.match(message)
    failure.match(f"set `{flag} = False`")


@pytest.mark.parametrize(
    ("adapter", "check", "reason"),
    [
        (PlainAdapter, "files_are_sent", "refuses files"),
        (PlainAdapter, "a_prewarm_generates_little", "ignores request.prewarm"),
        (Marking, "a_prewarm_is_read", "made up"),
        (Acme, "cache_writes_are_reported", "no writes to bill"),
        (Acme, "a_refused_feature_is_dropped", "no cache fields"),
    ],
)
def test_what_an_adapter_lacks_is_skipped_with_a_reason(emulator, adapter, check, reason):
    with pytest.raises(pytest.skip.Exception, match=reason):
        run_check(adapter, check, emulator)
