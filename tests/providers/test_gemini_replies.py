"""What comes back: failures inside a 200, cut calls, usage, and streams."""

import httpx2
import pytest
from google.genai import errors, types

from providers.gemini_support import Server, call, chunk, every_way, response, send, shape
from support import RULES, TOOLS, results
from warmprefix import ConversationError, Layer, ReplyError

THOUGHT = {"text": "Hm.", "thought": True}
BLOCKED = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {"promptTokenCount": 9}}


@every_way
@pytest.mark.parametrize("vertex", [False, True])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (BLOCKED, "blocked the prompt .PROHIBITED_CONTENT"),
        (response(finish="UNEXPECTED_TOOL_CALL"), "UNEXPECTED_TOOL_CALL"),
        (response("Let me", finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (response("", finish="OTHER"), "OTHER"),
        ({"type": "error", "error": {"message": "Overloaded"}}, "no reply of Gemini's"),
        (httpx2.Response(200, html="<html>\n<p>Sign in</p>\n</html>"), "base URL"),
    ],
)
def test_a_failure_in_a_200_raises_and_keeps_nothing(way, vertex, answer, message):
    chat = Server(answer, response("OK.")).chat(vertex=vertex)
    with pytest.raises(ReplyError, match=message):
        send(chat, way, "one")
    assert not chat.messages
    assert send(chat, way, "two").text == "OK."


@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize(
    ("ending", "error"),
    [([], ConversationError), ([{"error": {"code": 503, "message": "Overloaded"}}], errors.ServerError)],
)
def test_a_stream_that_breaks_keeps_nothing(way, ending, error):
    chat = Server([chunk("Half"), *ending]).chat()
    with pytest.raises(error):
        send(chat, way, "go")
    assert not chat.messages


@every_way
@pytest.mark.parametrize(
    ("finish", "stop_reason", "flagged"),
    [
        ("STOP", "tool_calls", [False, False]),
        ("MAX_TOKENS", "length", [False, True]),
        ("SAFETY", "refusal", [True, True]),
        ("MODEL_ARMOR", "refusal", [True, True]),
        ("OTHER", "OTHER", [True, True]),
    ],
)
def test_a_call_that_was_cut_or_stopped_has_an_error(way, finish, stop_reason, flagged):
    chat = Server(response(call(path="a"), call(path="b"), finish=finish)).chat(tools=TOOLS)
    reply = send(chat, way, "go")
    assert reply.stop_reason == stop_reason
    assert [bool(made.error) for made in reply.tool_calls] == flagged


def test_a_prewarm_does_not_mind_how_its_token_ends():
    server = Server(response(finish="MALFORMED_FUNCTION_CALL", promptTokenCount=5000))
    options = {"tool_config": {"function_calling_config": {"mode": "ANY"}}, "max_output_tokens": 900}
    chat = server.chat(layers=[Layer(id="rules", render=RULES)], tools=TOOLS, options=options)
    chat.prewarm()
    assert chat.usage.input_tokens == 5000
    assert server.bodies[0]["generationConfig"] == {"maxOutputTokens": 1}
    assert server.bodies[0]["toolConfig"] == {"functionCallingConfig": {"mode": "ANY"}}


@every_way
@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"thoughtsTokenCount": 20, "totalTokenCount": 150}, (100, 0, 50)),
        ({"thoughtsTokenCount": 20, "totalTokenCount": 130}, (100, 0, 30)),
        ({"toolUsePromptTokenCount": 7, "cachedContentTokenCount": 80, "totalTokenCount": 137}, (107, 80, 30)),
        ({"cachedContentTokenCount": 400, "totalTokenCount": 530}, (500, 400, 30)),
        ({"cachedContentTokenCount": 104, "totalTokenCount": 130}, (104, 104, 30)),
    ],
)
def test_input_is_the_whole_prompt_and_output_includes_thinking(way, reported, expected):
    chat = Server(response("OK.", promptTokenCount=100, candidatesTokenCount=30, **reported)).chat()
    usage = send(chat, way, "go").usage
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens) == expected


def test_what_a_search_read_is_not_expected_in_the_cache():
    first = response("OK.", promptTokenCount=5000, toolUsePromptTokenCount=30_000)
    second = response("OK.", promptTokenCount=5100, toolUsePromptTokenCount=30_000, cachedContentTokenCount=5000)
    chat = Server(first, second).chat()
    chat.send("one")
    assert chat.send("two").verdict == "hit"


def test_misses_count_in_the_ratio_though_they_have_no_figure():
    whole = {"promptTokenCount": 5000, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 5000}]}
    chat = Server(response("OK.", cachedContentTokenCount=5000, **whole), response("OK.", **whole)).chat()
    replies = [chat.send("go") for _ in range(4)]
    assert [reply.usage.cache_observed for reply in replies] == [True, False, False, False]
    assert chat.usage.cache_hit_ratio == 0.25


@every_way
def test_thinking_is_readable(way):
    reply = send(Server(response(THOUGHT, "Yes.")).chat(), way, "go")
    assert (reply.thinking, reply.text) == ("Hm.", "Yes.")


def test_stream_parts_keep_their_signatures_and_counts_merge():
    signature = {"text": "", "thoughtSignature": "+/+/"}
    last = response(signature, promptTokenCount=100, candidatesTokenCount=30, thoughtsTokenCount=766)
    chat = Server([chunk(THOUGHT, "A", cachedContentTokenCount=80), chunk("B"), last]).chat()
    with chat.stream("hi") as pieces:
        assert list(pieces) == ["A", "B"]
    assert (chat.usage.cached_input_tokens, chat.usage.output_tokens) == (80, 796)
    assert chat.preview("more")["contents"][1]["parts"] == [THOUGHT, {"text": "AB"}, signature]


def test_the_chunks_of_other_candidates_are_passed_over():
    other = response("No.", finish="MAX_TOKENS")
    other["candidates"][0]["index"] = 1
    reply = send(Server([chunk("Ye"), other, response("s.")]).chat(), "stream", "go")
    assert (reply.text, reply.stop_reason) == ("Yes.", "stop")


def test_events_give_each_call_as_the_reply_has_it():
    chunks = [chunk(THOUGHT), chunk("A"), chunk(call(path="a")), chunk(call(path="b")), response(finish="MAX_TOKENS")]
    with Server(chunks).chat(tools=TOOLS).stream("go") as stream:
        events = list(stream.events())
    assert [event.type for event in events] == ["thinking", "text", "tool_call", "tool_call"]
    assert [event.text for event in events[:2]] == ["Hm.", "A"]
    assert [event.call for event in events[2:]] == stream.reply.tool_calls


def test_stopping_keeps_text_signed_thinking_and_whole_calls():
    signed = THOUGHT | {"thoughtSignature": "QUJD"}
    unanswered_search = {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB"}}
    details = [{"modality": "TEXT", "tokenCount": 5000}]
    chunks = [
        chunk(THOUGHT, signed, call(path="a"), unanswered_search),
        chunk("Half", promptTokenCount=5000, promptTokensDetails=details),
        response(" and the rest."),
    ]
    chat = Server(chunks).chat(tools=TOOLS)
    with chat.stream("go") as stream:
        for event in stream.events():
            if event.type == "text":
                stream.stop()
    reply = stream.reply
    assert (reply.text, reply.stop_reason, reply.verdict) == ("Half", "interrupted", "unreported")
    assert (reply.usage.input_tokens, reply.usage.output_observed) == (5000, False)
    body = chat.preview(results(chat))
    assert shape(body)[1] == ("model", "text", "functionCall", "text")
    assert body["contents"][1]["parts"][0] == signed


@pytest.mark.skipif("automatic_continuation" not in types.GenerateContentConfig.model_fields, reason="an older SDK")
@every_way
def test_a_continued_reply_is_billed_in_full_and_sized_by_its_first_request(way):
    hops = []
    for prompt, read, token in [(100, 40, "QQ=="), (110, 100, "Qg=="), (120, 110, None)]:
        counts = {"promptTokenCount": prompt, "cachedContentTokenCount": read, "candidatesTokenCount": 10}
        hops.append(response("A", finish="CONTINUATION" if token else "STOP", **counts))
        hops[-1]["candidates"][0]["continuationToken"] = token
    chat = Server(*hops).chat()
    reply = send(chat, way, "go")
    assert (chat.usage.input_tokens, chat.usage.cached_input_tokens, chat.usage.output_tokens) == (330, 250, 30)
    assert (reply.text, reply.prompt_usage.input_tokens) == ("AAA", 100)
    first_read = (40, True) if "stream" in way else (0, False)
    assert (reply.prompt_usage.cached_input_tokens, reply.prompt_usage.cache_observed) == first_read
