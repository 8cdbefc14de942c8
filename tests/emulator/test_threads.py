"""Anthropic's message threads, on raw bodies and under the SDK's tool runner."""

import anthropic
import pytest

from warmprefix_testing import Emulator, Turn

BETA = "message-threads-2026-08-12"
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TOOL = {"name": "grep", "input_schema": {"type": "object"}}


def text(tokens, **extra):
    return {"type": "text", "text": "word" * tokens, **extra}


@pytest.fixture
def send(post):
    """Sends one user message, which starts a thread or follows the reply to `after`."""

    def send(*blocks, after=None, refused=None, beta=BETA, key="one", path="/v1/messages", **body):
        thread = {"type": "create"}
        if after:
            thread = {"type": "continue", "previous_message_id": after.response["id"]}
        messages = [{"role": "user", "content": blocks}]
        body = {"model": "claude-opus-5-5", "max_tokens": 9, "messages": messages, "thread": thread, **body}
        return post(path, body, refused, {"anthropic-beta": beta, "x-api-key": key})

    return send


def test_a_continuation_pays_for_all_that_is_held_and_caches_nothing_by_itself(send):
    first = send(text(1000), system=[text(2000)], tools=[TOOL])
    second = send(text(10), after=first)
    assert second.input_tokens == first.input_tokens + first.output_tokens + 10
    assert (second.cached_tokens, second.written_tokens) == (0, 0)
    assert "system" not in second.body


def test_a_marker_on_a_message_serves_one_request(send):
    last = send(text(1000, **MARK))
    for _ in range(6):
        before, last = last, send(text(10, **MARK), after=last)
        assert last.cached_tokens == before.input_tokens
    assert send(text(10), after=last).cached_tokens == 0


def test_a_marker_inside_a_result_is_not_held(send, emulator):
    emulator.script(Turn(tool_calls=[("grep", {}, "a")]))
    result = {"type": "tool_result", "tool_use_id": "a", "content": [text(1000, **MARK)]}
    answered = send(result, after=send(text(1), tools=[TOOL]))
    assert answered.written_tokens > 1000
    assert send(text(1), after=answered).cached_tokens == 0


def test_markers_on_the_system_text_and_tools_count_in_every_continuation(send):
    first = send(text(1), system=[text(1000, **MARK)], tools=[TOOL | MARK])
    second = send(text(1), after=first)
    assert second.cached_tokens == first.written_tokens > 1000
    send(*[text(1, **MARK)] * 3, after=second, refused="Found 5")
    send(text(1, **HOUR), after=second, refused="must not come after")
    assert send(*[text(1, **MARK)] * 2, after=second).status == 200


@pytest.mark.parametrize(("first", "later"), [({}, MARK), (MARK, {}), (MARK, HOUR)])
def test_the_top_level_marker_must_not_change(send, first, later):
    start = send(text(1), **first)
    send(text(1), after=start, refused="must not change", **later)
    assert send(text(1), after=start, **first).status == 200


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ({"system": "Be brief."}, "system: cannot be set"),
        ({"tools": [TOOL]}, "tools: cannot be set"),
        ({"beta": ""}, BETA),
        ({"key": "another"}, "No thread holds"),
        ({"path": "/model/anthropic.claude-opus-5-5/invoke"}, "thread: Extra inputs"),
        ({"thread": {"type": "resume"}}, "thread.type"),
        ({"thread": {"type": "continue"}}, "previous_message_id: Field required"),
    ],
)
def test_refusals(send, change, refused):
    assert send(text(1), after=send(text(1)), refused=refused, **change).status in (400, 404)


def test_only_a_threads_latest_reply_can_be_continued(send):
    first = send(text(1))
    send(text(1), after=first)
    again = send(text(2), after=first, refused="already continued")
    assert again.response["error"]["details"] == {"error_code": "thread_already_continued"}
    send(text(1), after=send(text(1), thread=None), refused="No thread holds")


@anthropic.beta_tool
def read(path: str) -> str:
    """Read a file."""
    return f"A line of {path}. " * 200


def run_tools(client, **options):
    messages = [{"role": "user", "content": "Read the files."}]
    return client.beta.messages.tool_runner(
        model="claude-opus-5-5", max_tokens=500, system="rule" * 1000, tools=[read], messages=messages, **options
    )


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_is_billed_as_it_is_without_a_thread(stream):
    counts = {}
    for threaded, options in [(True, {}), (False, {"thread": False})]:
        emulator = Emulator()
        emulator.script(*(Turn(tool_calls=[("read", {"path": name})], thinking="Next.") for name in "abc"), "Done.")
        run_tools(emulator.client("anthropic"), stream=stream, **options, **MARK).until_done()
        assert ("thread" in emulator.exchanges[-1].body) == threaded
        assert not emulator.refusals
        counts[threaded] = [(each.input_tokens, each.cached_tokens) for each in emulator.exchanges]
    assert counts[True] == counts[False]
    assert [read for _, read in counts[True]] == [0, *(sent for sent, _ in counts[True][:3])]


def test_the_sdk_starts_a_new_thread_when_its_own_is_not_found():
    emulator = Emulator()
    emulator.script(Turn(tool_calls=[("read", {"path": "a"})]), "Done.")
    client = emulator.client("anthropic")
    for _ in run_tools(client):
        client.api_key = "another-account"
    outcomes = [(each.body["thread"]["type"], each.status) for each in emulator.exchanges]
    assert outcomes == [("create", 200), ("continue", 404), ("create", 200)]
