"""The order of time, histories that grow by leaps or on the server, and parts that are not in the prefix."""

import json
import random

import anthropic
import httpx2
import pytest

from explain.loops import APIS, POLICY, SPARE_TOOLS, chat, explain, loop, places, verdicts, write_lines, write_log
from explain.traffic import CLAUDE, RULES, costs, lines
from support import ANTHROPIC, start
from warmprefix import Conversation
from warmprefix_record import Recorder, watch

each_api = pytest.mark.parametrize("api", APIS)
THREADS = "message-threads-2026-08-12"


@each_api
@pytest.mark.parametrize("form", ["pairs", "hashes"])
def test_lines_in_any_order_and_any_files_give_one_report(tmp_path, emulator, api, form):
    emulator.strict = False
    prompts = loop(api)
    prompts[-1].system += "!"
    rows = write_log(tmp_path / "log", prompts, form, emulator).read_text().splitlines(keepends=True)
    random.Random(0).shuffle(rows)
    (tmp_path / "a").write_text("".join(rows[:3]))
    (tmp_path / "b").write_text("".join(rows[3:]))

    report = explain(tmp_path / "a", tmp_path / "b")
    assert verdicts(report) == ["cold", *["hit"] * 5, "prefix_changed"]
    assert report["conversations"] == 1


def test_conversations_and_watched_calls_share_one_order(tmp_path, emulator):
    log = tmp_path / "log"
    conversation = start(emulator, ANTHROPIC, plugins=[Recorder(log)])
    client = watch(emulator.client("openai"), log)
    for _ in range(2):
        client.responses.create(model="gpt-4.1", input="Hi")
        emulator.advance(1)
        conversation.send("Hi")
        emulator.advance(1)
    write_lines(log, sorted(map(json.loads, log.read_text().splitlines()), key=lambda line: line["type"] == "call"))
    assert [request["model"] for request in explain(log)["requests"]] == ["gpt-4.1", "claude-opus-5-5"] * 2


@each_api
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("leap", [2, 3])
@pytest.mark.parametrize("cause", ["tools_added", "system_changed", "history_rewritten"])
def test_a_break_behind_several_turns(tmp_path, api, first, leap, cause):
    prompts = chat(api, *(lines(f"Text {n}", 5) for n in range(9)))
    last = prompts[first + leap]
    if cause == "tools_added":
        last.tools = [SPARE_TOOLS[0] | {"name": "late"}, *last.tools]
    elif cause == "system_changed":
        last.system = f"It is noon. {POLICY}"
    else:
        last.messages[0] = "user", f"It is noon. {last.messages[0][1]}", []
    report = explain(write_log(tmp_path / "log", [*prompts[: first + 1], last], "hashes"))
    assert ([place[:2] for place in places(report)], report["conversations"]) == ([(first + 1, cause)], 1)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
@pytest.mark.parametrize("index", [0, 1, 3])
def test_a_deferred_tool_is_no_break_and_hides_none(tmp_path, api, index):
    bodies = [prompt.body() for prompt in chat(api, "One.", "OK.", "Two.", "OK.", "Three.")]
    for body in bodies[1:]:
        body["tools"].insert(index, body["tools"][0] | {"name": "late", "defer_loading": True})
    edited = 2 + (index <= 2)
    bodies[2]["tools"][edited]["description"] = "Something else."
    report = explain(write_lines(tmp_path / "log", bodies))
    assert places(report) == [(2, "tools_edited", "tools", edited)]
    assert (report["breaks"][0]["now"], verdicts(report)[1]) == ("Something else.", "hit")


def continued(client, api, marked, last_options=None):
    """Five steps of a history that the server holds."""
    reply = None
    for step in range(5):
        messages = [{"role": "user", "content": lines(f"Step {step}", 60)}]
        options = (last_options or {}) if step == 4 else {}
        if api == "openai":
            leading = [] if reply else [{"role": "developer", "content": RULES}]
            options |= {"previous_response_id": reply.id} if reply else {}
            options |= {} if marked else {"prompt_cache_options": {"mode": "explicit"}}
            reply = client.responses.create(model="gpt-5.6-sol", input=[*leading, *messages], **options)
            continue
        options |= {"cache_control": {"type": "ephemeral"}} if marked else {}
        thread = {"type": "continue", "previous_message_id": reply.id} if reply else {"type": "create"}
        options |= {} if reply else {"system": RULES}
        reply = client.beta.messages.create(
            model=CLAUDE, max_tokens=9, messages=messages, thread=thread, betas=[THREADS], **options
        )


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_history_that_the_server_holds_is_one_conversation(tmp_path, emulator, api):
    reports = {}
    for marked in (False, True):
        continued(watch(emulator.client(api), tmp_path / str(marked)), api, marked)
        reports[marked] = explain(tmp_path / str(marked))
        assert (reports[marked]["conversations"], reports[marked]["breaks"]) == (1, [])
    assert (verdicts(reports[True]), costs(reports[True])) == (["cold", *["hit"] * 4], {})
    saving = reports[False]["cost"]["paid"] - reports[True]["cost"]["paid"]
    assert costs(reports[False]) == {"no_marker": pytest.approx(saving, rel=0.05)}


def test_a_setting_that_changes_in_a_thread(tmp_path, emulator):
    client = watch(emulator.client("anthropic"), tmp_path / "log")
    continued(client, "anthropic", marked=True, last_options={"output_config": {"effort": "low"}})
    assert [place[:2] for place in places(explain(tmp_path / "log"))] == [(4, "setting_changed")]


@pytest.mark.parametrize("how", ["stream", "whole", "iterations"])
def test_a_loss_is_of_the_prompt_and_not_of_every_pass_over_it(tmp_path, how):
    def usage(tokens):
        counts = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 50}
        return counts | {"input_tokens": tokens}

    def answer(request):
        own = len(request.content) // 4
        search = [
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
            {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        ]
        if how == "iterations":
            passes = [usage(tokens) | {"type": "message"} for tokens in (own, 60_000 - own)]
            return httpx2.Response(200, json={"content": [], "usage": usage(60_000) | {"iterations": passes}})
        if how == "whole":
            return httpx2.Response(200, json={"content": search, "usage": usage(60_000)})
        events = [
            {"type": "message_start", "message": {"content": [], "usage": usage(own)}},
            *({"type": "content_block_start", "index": n, "content_block": each} for n, each in enumerate(search)),
            {"type": "message_delta", "delta": {}, "usage": usage(60_000)},
        ]
        return httpx2.Response(200, text="".join(f"data: {json.dumps(event)}\n\n" for event in events))

    client = watch(httpx2.Client(transport=httpx2.MockTransport(answer)), tmp_path / "log")
    prompts = chat("anthropic", "One.", "OK.", "Two.")
    prompts[1].system = f"It is noon. {POLICY}"
    for prompt in prompts:
        client.post("http://127.0.0.1/v1/messages", json=prompt.body())

    report = explain(tmp_path / "log")
    assert report["breaks"][0]["lost_tokens"] == pytest.approx(len(POLICY) / 4, rel=0.15)
    assert (report["input_tokens"], bool(report["cannot_show"])) == (120_000, how == "whole")


def test_what_geminis_own_tools_read_is_not_lost(tmp_path):
    counts = {"promptTokenCount": 4000, "toolUsePromptTokenCount": 50_000, "promptTokensDetails": []}
    prompts = chat("gemini", "One.", "OK.", "Two.")
    log = write_lines(tmp_path / "log", [{"request": p.body(), "response": {"usageMetadata": counts}} for p in prompts])
    assert explain(log)["requests"][1]["lost_tokens"] == 4000


def test_a_conversation_loses_no_more_than_its_prompt_either(tmp_path):
    search = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        {"type": "text", "text": "At noon."},
    ]
    usage = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "input_tokens": 60_000, "output_tokens": 5}
    reply = {"type": "message", "role": "assistant", "content": search, "stop_reason": "end_turn", "usage": usage}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply)))
    client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1", http_client=http)
    conversation = Conversation(ANTHROPIC, client=client, plugins=[Recorder(tmp_path / "log")])
    conversation.send(POLICY)
    conversation.send("And the next?", options={"output_config": {"effort": "low"}})
    assert 0 < explain(tmp_path / "log")["requests"][1]["lost_tokens"] < len(POLICY) / 3


@pytest.mark.parametrize("model", ["openai/gpt-4o", "azure/gpt-4.1", "google/gemini-2.5-flash"])
def test_a_short_prompt_behind_a_gateway_loses_nothing(tmp_path, model):
    usage = {"prompt_tokens": 200, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 0}}
    prompts = chat("openai-chat", "One.", "OK.", "Two.", system="Be brief.")
    pairs = [{"request": each.body() | {"model": model}, "response": {"usage": usage}} for each in prompts]
    assert verdicts(explain(write_lines(tmp_path / "log", pairs))) == ["too_short"] * 2
