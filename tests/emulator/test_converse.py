"""Converse on the emulator, through a real boto3 client."""

import json
import subprocess
import sys

import boto3
import httpx2
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from urllib3.exceptions import ProtocolError

from support import SHARED_DATA
from warmprefix_testing import Emulator, Turn

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
BINDING = "global.anthropic.claude-opus-5-5"
NOVA = "us.amazon.nova-lite-v1:0"
LLAMA = "us.meta.llama3-3-70b-instruct-v1:0"
POINT = {"cachePoint": {"type": "default"}}
HOUR = {"cachePoint": {"type": "default", "ttl": "1h"}}
LONG = {"text": "word" * 2000}
HI = {"text": "Hi"}
TOOL = {"toolSpec": {"name": "grep", "inputSchema": {"json": {"type": "object"}}}}
TOOLS = {"toolConfig": {"tools": [TOOL]}}
RECORDINGS = sorted((SHARED_DATA / "converse").glob("*.json"))


@pytest.fixture
def emulator():
    return Emulator()


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def document(format="pdf", name="notes"):
    return {"document": {"format": format, "name": name, "source": {"bytes": b"%PDF"}}}


def step(*after, id="a", name="grep", **result):
    call = {"toolUse": {"toolUseId": id, "name": name, "input": {}}}
    return [user(HI), assistant(call), user({"toolResult": {"toolUseId": id, "content": [HI], **result}}, *after)]


def converse(emulator, model, messages=None, **fields):
    return emulator.client("bedrock").converse(modelId=model, messages=messages or [user(HI)], **fields)


def counts(emulator):
    return [(exchange.cached_tokens, exchange.written_tokens) for exchange in emulator.exchanges]


@pytest.mark.parametrize(("point", "last"), [(POINT, (0, 2000)), (HOUR, (2000, 0))])
def test_an_entry_lasts_as_long_as_its_point_says(emulator, point, last):
    for pause in (0, 200, 200, 400):
        emulator.advance(pause)
        converse(emulator, CLAUDE, system=[LONG, point])
    assert counts(emulator) == [(0, 2000), (2000, 0), (2000, 0), last]


def test_usage_splits_the_prompt_and_has_no_cache_counts_without_a_point(emulator):
    assert converse(emulator, CLAUDE, [user(LONG, POINT, HI)], system=[LONG, HOUR])["usage"] == {
        "inputTokens": 1,
        "outputTokens": 1,
        "totalTokens": 4002,
        "cacheReadInputTokens": 0,
        "cacheWriteInputTokens": 4000,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 2000}, {"ttl": "5m", "inputTokens": 2000}],
    }
    assert converse(emulator, CLAUDE, system=[LONG])["usage"].keys() == {"inputTokens", "outputTokens", "totalTokens"}


@pytest.mark.parametrize(("added", "read"), [(19, 2000), (20, 0)])
def test_a_read_looks_back_twenty_blocks(emulator, added, read):
    converse(emulator, CLAUDE, [user(LONG, POINT)])
    converse(emulator, CLAUDE, [user(LONG, *[HI] * added, POINT)])
    assert emulator.exchanges[-1].cached_tokens == read


@pytest.mark.parametrize(
    ("model", "tokens", "written"),
    [("us.anthropic.claude-opus-4-7", 4000, 0), (BINDING, 600, 600), (NOVA, 999, 0), (NOVA, 30_000, 20_000)],
)
def test_the_least_and_the_most_that_is_cached(emulator, model, tokens, written):
    converse(emulator, model, system=[{"text": "word" * tokens}, POINT])
    assert counts(emulator) == [(0, written)]


@pytest.mark.parametrize(("model", "is_kept"), [(CLAUDE, True), (NOVA, False)])
def test_another_tool_choice_keeps_the_system_entry_only_on_claude(emulator, model, is_kept):
    for choice in ("auto", "any"):
        converse(emulator, model, system=[LONG, POINT], toolConfig={"tools": [TOOL], "toolChoice": {choice: {}}})
    assert bool(emulator.exchanges[-1].cached_tokens) == is_kept


def test_gpt_caches_without_points(emulator):
    usages = [converse(emulator, "global.openai.gpt-6.1-sol", system=[LONG])["usage"] for _ in range(2)]
    assert [usage["cacheReadInputTokens"] for usage in usages] == [0, 2001]


@pytest.mark.parametrize("model", [LLAMA, "anthropic.claude-3-haiku-20240307-v1:0", "openai.gpt-oss-120b-1:0"])
def test_a_model_without_caching_denies_a_point(emulator, model):
    client = emulator.client("bedrock")
    with pytest.raises(client.exceptions.AccessDeniedException, match="did not allow prompt caching") as caught:
        client.converse(modelId=model, messages=[user(HI, POINT)])
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 403


def reasoning(**signature):
    return [user(HI), assistant({"reasoningContent": {"reasoningText": {"text": "Hm.", **signature}}}, HI), user(HI)]


REFUSED = [
    ("maximum of 4", CLAUDE, [user(*[HI, POINT] * 5)], {}),
    ("must not come after", CLAUDE, [user(HI, POINT, HI, HOUR)], {}),
    ("nothing available to cache", CLAUDE, [user(POINT, HI)], {}),
    ("after this document", CLAUDE, [user(HI, document("txt"), POINT)], {}),
    (r"tools/1: extraneous key \[cachePoint", NOVA, None, {"toolConfig": {"tools": [TOOL, POINT]}}),
    (r"extraneous key \[cachePoint", NOVA, step(POINT), TOOLS),
    (r"extraneous key \[ttl", NOVA, [user(HI, HOUR)], {}),
    (r"extraneous key \[ttl", "us.anthropic.claude-sonnet-4-20250514-v1:0", [user(HI, HOUR)], {}),
    ("is blank", NOVA, [user({"text": " "})], {}),
    ("is empty", NOVA, [user()], {}),
    ("toolConfig field must be defined", CLAUDE, step(), {}),
    ("cannot be empty when status", CLAUDE, step(content=[], status="error"), TOOLS),
    ("Expected toolResult", CLAUDE, [*step()[:2], user(HI)], TOOLS),
    ("already defined", CLAUDE, None, {"toolConfig": {"tools": [TOOL, TOOL]}}),
    ("signature: Field required", CLAUDE, reasoning(), {}),
    ("Invalid `signature`", CLAUDE, reasoning(signature="forged"), {}),
]
REFUSED_STRICTLY = [
    ("toolUse.name", NOVA, step(name="a.b"), TOOLS),
    ("toolUseId", NOVA, step(id="a" * 65), TOOLS),
    ("toolUseId", CLAUDE, step(id="functions.grep:0"), TOOLS),
    ("document.name", CLAUDE, [user(HI, document(name="notes.pdf"))], {}),
    ("duplicate document names", CLAUDE, [user(HI, document(), document())], {}),
    ("text block must be included", CLAUDE, [user(document())], {}),
    ("s3Uri", CLAUDE, [user({"image": {"format": "png", "source": {"s3Location": {"uri": "s3://abc/d"}}}})], {}),
    ("does not match", NOVA, [user({"image": {"format": "gif", "source": {"bytes": b"\x89PNG...."}}})], {}),
    ("reasoning content", "us.deepseek.r1-v1:0", reasoning(), {}),
    ("prefill", BINDING, [user(HI), assistant(HI)], {}),
]


@pytest.mark.parametrize(("words", "model", "messages", "fields"), REFUSED + REFUSED_STRICTLY)
def test_refusals(emulator, words, model, messages, fields):
    with pytest.raises(ClientError, match=f"ValidationException.*{words}"):
        converse(emulator, model, messages, **fields)
    assert emulator.refusals == emulator.exchanges


@pytest.mark.parametrize(("words", "model", "messages", "fields"), REFUSED_STRICTLY)
def test_a_lenient_emulator_takes_those(words, model, messages, fields):
    assert converse(Emulator(strict=False), model, messages, **fields)["stopReason"] == "end_turn"


def test_reasoning_is_bound_to_its_prefix_on_newer_claudes(emulator):
    emulator.script(Turn("Yes.", thinking="Hm."))
    history = [user(HI), converse(emulator, BINDING)["output"]["message"], user(HI)]
    converse(emulator, BINDING, history)
    with pytest.raises(ClientError, match="bound to a different conversation"):
        converse(emulator, BINDING, history, system=[HI])


@pytest.mark.parametrize(("model", "words"), [(CLAUDE, "Input is too long"), (NOVA, "Input Tokens Exceeded")])
def test_overflow(model, words):
    with pytest.raises(ClientError, match=words):
        converse(Emulator(context_window=1000), model, [user(LONG)])


def test_injected_failures_are_not_retried(emulator):
    emulator.fail(429, "Slow down")
    emulator.refuse("cachePoint")
    for words in ("ThrottlingException.*Slow down", r"ValidationException.*\[cachePoint\]"):
        with pytest.raises(ClientError, match=words):
            converse(emulator, CLAUDE, [user(HI, POINT)])
    assert len(emulator.exchanges) == 2


@pytest.fixture(params=["transport", "loopback"])
def client(request, emulator):
    if request.param == "transport":
        yield emulator.client("bedrock")
        return
    with emulator.serve() as url:
        session = boto3.Session("dummy", "dummy", region_name="us-east-1")
        yield session.client("bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 1}))


def test_a_stream_spells_out_the_turn(emulator, client):
    arn = "arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-opus-5-5"
    emulator.script(Turn("Look.", [("grep", {"path": "é"})], thinking="Hm."))
    events = list(client.converse_stream(modelId=arn, messages=[user(HI)], **TOOLS)["stream"])
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(delta.get("text", "") for delta in deltas) == "Look."
    assert "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta) == '{"path": "é"}'
    assert deltas[3]["reasoningContent"]["signature"]
    assert [next(iter(event)) for event in (events[0], *events[-2:])] == ["messageStart", "messageStop", "metadata"]
    assert emulator.exchanges[0].model == arn


def test_a_cut_stream_and_an_error_arrive_as_botocore_gives_them(emulator, client):
    emulator.cut_stream(2)
    events = []
    with pytest.raises(ProtocolError):
        events.extend(client.converse_stream(modelId=NOVA, messages=[user(HI)])["stream"])
    assert len(events) == 2
    with pytest.raises(client.exceptions.AccessDeniedException):
        client.converse_stream(modelId=LLAMA, messages=[user(HI, POINT)])


def test_invoke_model_takes_anthropics_bodies(client):
    body = json.dumps({"max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]})
    assert json.load(client.invoke_model(modelId=CLAUDE, body=body)["body"])["content"][0]["text"] == "OK."
    stream = client.invoke_model_with_response_stream(modelId=CLAUDE, body=body)["body"]
    assert [json.loads(event["chunk"]["bytes"]) for event in stream][-1] == {"type": "message_stop"}
    with pytest.raises(client.exceptions.ValidationException, match="max_tokens"):
        client.invoke_model(modelId=CLAUDE, body="{}")


def test_the_client_takes_nothing_from_the_machines_aws_setup():
    program = """
import os, sys
from warmprefix_testing import Emulator
emulator = Emulator()
assert "botocore" not in sys.modules
os.environ.update(AWS_PROFILE="absent", AWS_BEARER_TOKEN_BEDROCK="mine", AWS_SESSION_TOKEN="mine")
emulator.client("bedrock").converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
headers = emulator.exchanges[0].headers
assert "mine" not in str(headers) and emulator.api_key in headers["authorization"]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_what_bedrock_accepted_is_accepted(path):
    http = httpx2.Client(transport=Emulator(check_signatures=False).transport, base_url="http://emulator.invalid")
    for exchange in json.loads(path.read_text())["exchanges"]:
        if exchange["status"] == 200:
            response = http.post(exchange["path"], json=exchange["request"])
            assert response.status_code == 200, response.text
