"""What a conversation sends to Converse, as a strict emulator receives it."""

import base64
import json
import subprocess
import sys

import pytest
from botocore.exceptions import ClientError
from pydantic import BaseModel, Field

import hostile
from drives import every_drive
from providers.bedrock_support import ARN, CLAUDE, DEEPSEEK, HOUR_POINT, LLAMA, NOVA, POINT, SONNET, points
from support import MODELS, RULES, breaks, calling, events, reads_all, results, sent, start
from warmprefix import Config, ConfigError, Conversation, File, Layer, Tool
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Turn, assert_prefix_stable

PNG = File(media_type="image/png", data=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
PDF = File(media_type="application/pdf", data=b"%PDF-1.7", name="Q3  report_v2.pdf")
SHEET = File(media_type="application/vnd.ms-excel", data=b"cells", name="sums.xls")
THINKING = {"additionalModelRequestFields": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}
AN_HOUR = Config(cache_ttl_override=3600)
each_kind = pytest.mark.parametrize("model", [CLAUDE, SONNET, NOVA, DEEPSEEK])


def body(emulator, index=-1):
    return emulator.exchanges[index].body


def fallbacks(chat):
    return [event.feature for event in events(chat, "cache.fallback")]


def test_the_package_loads_without_boto3():
    program = """
import sys, warmprefix
warmprefix.Conversation("bedrock:us.amazon.nova-lite-v1:0").preview("Hi")
assert not {"boto3", "botocore"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@every_drive
@pytest.mark.parametrize("model", [CLAUDE, SONNET])
def test_a_tool_loop_on_claude_reads_all_of_each_request(emulator, drive, model):
    emulator.script(calling("grep", "read"), calling("edit"), "Done.")
    chat = start(emulator, model)
    assert drive(chat, "Fix it").verdict == "cold"
    for _ in range(2):
        assert drive(chat, results(chat)).verdict == "hit"
        assert reads_all(emulator)
    assert points(body(emulator)) == [("tools", "toolSpec"), ("system", "text"), ("messages", "toolResult")]
    assert sent(emulator).count("signature") == 2
    assert chat.usage.cache_creation_by_ttl == {300: emulator.exchanges[-1].input_tokens}
    assert_prefix_stable(chat)


@every_drive
def test_nova_gets_points_only_where_it_takes_them(emulator, drive):
    emulator.script(Turn("Looking.", [("grep", {})]), calling(), "Done.")
    chat = start(emulator, NOVA)
    drive(chat, "Fix it")
    verdicts = [drive(chat, results(chat, "line\n" * 9000)).verdict for _ in range(2)]
    assert verdicts == ["hit", "hit"]
    assert points(body(emulator)) == [("system", "text"), ("messages", "text")]
    assert not emulator.refusals


@pytest.mark.parametrize(
    ("model", "expected"),
    [("bedrock:global.amazon.ergo-1.0", [("system", "text")]), ("bedrock:global.openai.gpt-6.1-sol", [])],
)
def test_other_caching_models(emulator, model, expected):
    chat = start(emulator, model, config=AN_HOUR)
    chat.send("One")
    emulator.advance(1500)
    assert chat.send("Two " * 9000).verdict == "hit"
    assert points(body(emulator)) == expected
    assert not emulator.refusals


def test_a_wide_step_also_marks_the_previous_end_within_four_points(emulator):
    emulator.script(calling(*["grep"] * 15))
    chat = start(emulator, CLAUDE, Layer(id="docs", role="user", render="Docs."))
    chat.send("Search")
    chat.send(results(chat))
    assert reads_all(emulator)
    assert len(points(body(emulator))) == 4


def test_conversations_share_a_checkpoint(emulator):
    for name in ("Ann", "Bob"):
        layers = [Layer(id="rules", priority=100, render=RULES, checkpoint=True), Layer(id="user", render=name)]
        reply = start(emulator, CLAUDE, layers=layers).send("Hi")
    assert reply.usage.cached_input_tokens > len(RULES) / 4


@pytest.mark.parametrize(
    ("model", "point"),
    [(SONNET, HOUR_POINT), (NOVA, POINT), ("bedrock:us.anthropic.claude-sonnet-4-20250514-v1:0", POINT)],
)
def test_an_hour_is_asked_only_of_models_that_have_it(emulator, model, point):
    chat = start(emulator, model, config=AN_HOUR)
    chat.send("One")
    emulator.advance(3000)
    assert chat.send("Two").verdict == ("hit" if point is HOUR_POINT else "expired")
    assert body(emulator)["system"][-1] == point
    assert not emulator.refusals


@pytest.mark.parametrize(("options", "limit"), [({}, 1), (THINKING, 2001)])
def test_a_prewarm_asks_for_the_least_output(emulator, options, limit):
    chat = start(emulator, SONNET, options=options)
    chat.prewarm()
    assert body(emulator)["inferenceConfig"] == {"maxTokens": limit}
    assert chat.send("Hi").usage.cached_input_tokens > len(RULES) / 4


@pytest.mark.parametrize("model", [CLAUDE, NOVA])
def test_pings_keep_the_entry_while_a_tool_runs(emulator, model):
    emulator.script(calling())
    with start(emulator, model, plugins=[Autopilot()]) as chat:
        chat.send("Build it")
        emulator.advance(500)
        assert chat.send(results(chat)).verdict == "hit"
    assert body(emulator, 1)["inferenceConfig"] == {"maxTokens": 1}


@every_drive
def test_a_model_that_denies_caching_goes_on_without(emulator, drive):
    chat = start(emulator, LLAMA)
    assert drive(chat, "One").verdict == "unreported"
    drive(start(emulator, LLAMA), "Two")
    assert [exchange.status for exchange in emulator.exchanges] == [403, 200, 200]
    assert fallbacks(chat) == ["cachePoint"]


@pytest.mark.parametrize(("field", "left"), [("cachePoint", 0), ("ttl", 3)])
def test_a_feature_refused_with_400_is_dropped(emulator, field, left):
    emulator.refuse(field)
    chat = start(emulator, CLAUDE, config=AN_HOUR)
    chat.send("Hi")
    assert fallbacks(chat) == [field]
    assert len(points(body(emulator))) == left


@every_drive
def test_a_bad_token_reaches_the_caller(emulator, drive):
    emulator.fail(403, "The security token included in the request is invalid.")
    chat = start(emulator, CLAUDE)
    with pytest.raises(ClientError, match="security token"):
        drive(chat, "Hi")
    assert len(emulator.exchanges) == 1
    assert events(chat, "model.error")[0].status == 403
    assert drive(chat, "Hi").verdict == "cold"


def test_an_arn_takes_the_rules_of_the_model_that_it_is_like(emulator):
    config = Config(models={ARN: {"like": "amazon.nova-pro-v1:0"}})
    start(emulator, f"bedrock:{ARN}", config=config).send("Hi")
    assert emulator.exchanges[0].model == ARN
    assert points(body(emulator)) == [("system", "text"), ("messages", "text")]


def test_an_unnamed_nova_keeps_its_other_points(emulator):
    emulator.fail(400, "Malformed input request: #/toolConfig/tools/3: extraneous key [cachePoint] is not permitted")
    emulator.script(calling())
    chat = start(emulator, f"bedrock:{ARN}")
    chat.send("Hi")
    chat.send(results(chat))
    assert points(body(emulator)) == [("system", "text"), ("messages", "text")]


@each_kind
def test_a_run_goes_on_past_the_window(emulator, model):
    emulator.context_window = 12_000
    emulator.respond = lambda exchange: Turn(
        "Summary or step.", [("read", {})] * ("summar" not in sent(emulator)[-1500:])
    )
    with start(emulator, model, plugins=[Autopilot()]) as chat:
        chat.send("Read it all")
        for _ in range(8):
            chat.send(results(chat, "word " * 1500) or "Go on")
    assert any("too long" in str(each.response) or "Exceeded" in str(each.response) for each in emulator.refusals)


@each_kind
@pytest.mark.parametrize("tool", hostile.ODD_TOOLS, ids=lambda tool: tool.name[:20])
def test_any_tool_is_accepted_and_comes_back_under_its_own_name(emulator, model, tool):
    emulator.respond = lambda sent: Turn(tool_calls=[(sent.body["toolConfig"]["tools"][0]["toolSpec"]["name"], {})])
    chat = start(emulator, model, tools=[tool])
    assert chat.send("Go").tool_calls[0].name == tool.name
    chat.send(results(chat))


@every_drive
def test_claude_reads_renamed_parameters_and_the_caller_its_own(emulator, drive):
    def call(exchange):
        [name] = exchange.body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]["properties"]
        return Turn(tool_calls=[("find", {name: "x"})])

    emulator.respond = call
    chat = start(emulator, CLAUDE, tools=[Tool(name="find", parameters={"properties": {"$filter": {}}})])
    assert drive(chat, "Go").tool_calls[0].arguments == {"$filter": "x"}
    drive(chat, results(chat))
    assert "$filter" not in sent(emulator)


def test_options_add_server_tools_and_a_choice(emulator):
    grounding = {"systemTool": {"name": "nova_grounding"}}
    options = {"toolConfig": {"tools": [grounding], "toolChoice": {"tool": {"name": "a.b"}}}}
    start(emulator, NOVA, tools=[Tool(name="a.b")], options=options).send("Go")
    own, added = body(emulator)["toolConfig"]["tools"]
    assert added == grounding
    assert body(emulator)["toolConfig"]["toolChoice"] == {"tool": {"name": own["toolSpec"]["name"]}}
    with pytest.raises(ConfigError, match="'system' is built"):
        start(emulator, NOVA, options={"system": []}).send("Go")


@each_kind
def test_past_calls_go_as_text_when_there_are_no_tools(emulator, model):
    emulator.script(calling())
    chat = start(emulator, model, tools=[])
    chat.send("Go")
    chat.send([call.result(["Found.", PNG], error=True) for call in chat.pending_calls])
    chat.send("And?")
    assert "toolConfig" not in body(emulator)
    assert all(words in sent(emulator) for words in ("the tool grep", "a.py", "Found.", "(error)", PNG.base64))
    assert not breaks(chat)


def test_a_summary_that_must_call_nothing_goes_without_tools(emulator):
    emulator.script(calling(), "Found.", "Again.", calling(), "The summary.")
    chat = start(emulator, CLAUDE)
    chat.send("Go")
    chat.send(results(chat))
    chat.send("More")
    chat.compact()
    assert "toolConfig" not in body(emulator)
    chat.send("Next")
    assert "The summary." in sent(emulator)
    assert not emulator.refusals


@every_drive
def test_unsigned_reasoning_is_shown_and_not_sent_back(emulator, drive):
    emulator.script(calling(thinking="Private."), Turn(thinking="Only this."))
    chat = start(emulator, DEEPSEEK)
    assert drive(chat, "Go").thinking == "Private."
    assert drive(chat, results(chat)).thinking == "Only this."
    drive(chat, "Well?")
    assert "Private." not in sent(emulator)


@each_kind
def test_files_arrive_once_encoded_wherever_they_are_given(emulator, model):
    emulator.script(calling("grep", "read"))
    chat = start(emulator, model)
    chat.send([PDF, PDF, SHEET])
    chat.send([call.result([PNG, PDF]) for call in chat.pending_calls])
    chat.send([File(media_type="text/csv", data=b"a,b"), File(media_type="image/png", url="https://example.com/a.png")])
    first = body(emulator)["messages"][0]["content"]
    assert [block["document"]["name"] for block in first[:2]] == ["Q3 report v2 pdf", "Q3 report v2 pdf (2)"]
    assert base64.b64decode(first[0]["document"]["source"]["bytes"]) == PDF.data
    assert [sent(emulator).count(text) for text in (PDF.base64, PNG.base64, "a,b", "was left out")] == [4, 2, 1, 1]
    assert not breaks(chat)


def test_an_error_page_that_is_said_to_be_an_image_is_left_out(emulator):
    start(emulator, CLAUDE).send(File(media_type="image/png", data=b"<html><title>404 Not Found</title></html>"))
    assert "was left out" in sent(emulator)


def test_a_point_goes_before_a_document_that_it_may_not_follow(emulator):
    start(emulator, CLAUDE).send(["Add these up", SHEET])
    assert [next(iter(block)) for block in body(emulator)["messages"][0]["content"]] == [
        "text",
        "cachePoint",
        "document",
    ]


@pytest.mark.parametrize(("model", "is_sent"), [(NOVA, True), (CLAUDE, False)])
def test_only_nova_gets_video_and_files_in_s3(emulator, model, is_sent):
    files = [File(media_type="video/mp4", data=b"film"), File(media_type="image/png", url="s3://bucket/a.png")]
    start(emulator, model).send(["Look", *files])
    assert [key in sent(emulator) for key in ('"video"', "s3Location")] == [is_sent] * 2


class Score(BaseModel):
    value: int = Field(ge=0)


@pytest.mark.parametrize(
    ("model", "is_enforced"),
    [(SONNET, True), (NOVA, False), ("bedrock:us.anthropic.claude-opus-4-1-20250805-v1:0", False)],
)
def test_an_output_schema_goes_in_the_field_where_the_model_has_it(emulator, model, is_enforced):
    emulator.script('{"value": 3}')
    assert start(emulator, model, output=Score).send("Rate it").parsed == Score(value=3)
    assert ("outputConfig" in body(emulator)) == is_enforced
    assert ("JSON Schema" in json.dumps(body(emulator)["messages"])) != is_enforced


@pytest.mark.parametrize("other", MODELS)
@pytest.mark.parametrize("model", [CLAUDE, NOVA])
def test_a_turn_goes_on_with_another_provider_and_comes_back(emulator, model, other):
    odd_id = "functions.grep:0|" + "x" * 70
    emulator.script(calling(), Turn(tool_calls=[("grep", {}, odd_id)], thinking="Hm."), calling(), "Done.")
    chat = start(emulator, model)
    chat.send("Go")
    for each in (other, model, model):
        chat.switch_model(each, client=emulator.client(each))
        reply = chat.send(results(chat))
    assert reply.text == "Done."
    assert not emulator.refusals


@each_kind
def test_a_history_may_begin_and_end_with_a_reply(emulator, model):
    history = [{"role": "assistant", "content": "Hello! "}]
    chat = start(emulator, model, history=history)
    chat.send("Hi")
    chat.send()
    assert model == DEEPSEEK or not emulator.refusals


def test_a_saved_conversation_goes_on_cached(emulator):
    emulator.script(calling())
    chat = start(emulator, CLAUDE)
    chat.send(["Go", PNG])
    loaded = Conversation.loads(chat.dumps(), client=emulator.client(CLAUDE))
    assert loaded.send(results(loaded)).verdict == "hit"
    assert "signature" in sent(emulator)
