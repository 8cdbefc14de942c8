"""`watch`, `optimize` and `explain` on boto3 clients."""

import base64
import copy
import gc
import json
import subprocess
import sys

import boto3
import httpx2
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ReadTimeoutError
from typer.testing import CliRunner

from manual import reader_environment
from providers.bedrock_support import (
    BEGIN,
    CLAUDE,
    HOUR_POINT,
    LLAMA,
    NOVA,
    POINT,
    RECORDINGS,
    SONNET,
    canned,
    model_id,
    points,
    user,
)
from support import RULES, calling, start
from warmprefix import ConfigError
from warmprefix_cli.main import app
from warmprefix_optimize import conversation, optimize
from warmprefix_record import watch

TOOLS = [{"toolSpec": {"name": name, "inputSchema": {"json": {"type": "object"}}}} for name in ("grep", "read")]
INVOKE = {
    "anthropic_version": "bedrock-2023-05-31",
    "max_tokens": 100,
    "system": RULES,
    "messages": [{"role": "user", "content": "Hi"}],
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def lines(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def request(model=SONNET, **fields):
    return {"modelId": model_id(model), "system": [{"text": RULES}], "messages": [user("Hi")], **fields}


def converse(client, model=SONNET):
    client.converse(**request(model))


def converse_stream(client, model=SONNET):
    list(client.converse_stream(**request(model))["stream"])


def invoke(client, model=SONNET):
    assert json.load(client.invoke_model(modelId=model_id(model), body=json.dumps(INVOKE))["body"])["content"]


def invoke_in_pieces(client, model=SONNET):
    body = client.invoke_model(modelId=model_id(model), body=json.dumps(INVOKE).encode())["body"]
    assert json.loads(b"".join(body.iter_chunks(50)))["content"]


def invoke_stream(client, model=SONNET):
    list(client.invoke_model_with_response_stream(modelId=model_id(model), body=json.dumps(INVOKE))["body"])


each_call = pytest.mark.parametrize("call", [converse, converse_stream, invoke, invoke_in_pieces, invoke_stream])


def loop(client, model=SONNET, system=lambda step: [{"text": RULES}], tools=lambda step: TOOLS):
    """An agent's four steps. The emulator must answer each with calls."""
    messages = [user("Go")]
    for step in range(4):
        given = request(model, system=system(step), messages=messages, toolConfig={"tools": tools(step)})
        before = copy.deepcopy(given)
        reply = client.converse(**given)["output"]["message"]
        assert given == before
        ids = [block["toolUse"]["toolUseId"] for block in reply["content"] if "toolUse" in block]
        results = [{"toolResult": {"toolUseId": id, "content": [{"text": "done"}]}} for id in ids]
        messages = [*messages, reply, user(*results)]


def explain(*arguments):
    done = CliRunner().invoke(app, ["explain", "--json", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@each_call
def test_each_call_is_optimized_signed_and_logged_as_sent(emulator, log, call, caplog):
    with emulator.serve() as url:
        for _ in range(2):  # What is learnt belongs to the key, not to the client.
            session = boto3.Session("dummy", "secret", region_name="us-east-1")
            call(optimize(watch(session.client("bedrock-runtime", endpoint_url=url), log, bodies=True)))
    assert not caplog.records
    first, second = emulator.exchanges
    assert second.cached_tokens == first.written_tokens > 0
    assert [line["body"] for line in lines(log)] == [first.body, second.body]
    assert lines(log)[1]["usage"]["cached_input_tokens"] == second.cached_tokens
    assert lines(log)[1]["model"] == model_id(SONNET)

    names = second.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = {name: second.headers[name] for name in names}
    signed = AWSRequest("POST", url + second.path.replace(":", "%3A"), headers, second.content)
    signed.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials("dummy", "secret"), "bedrock", "us-east-1")
    signature = auth.signature(auth.string_to_sign(signed, auth.canonical_request(signed)), signed)
    assert second.headers["authorization"].endswith(signature)


@each_call
def test_watching_changes_no_byte_and_covers_only_its_client(emulator, log, call):
    call(watch(emulator.client("bedrock"), log))
    call(emulator.client("bedrock"))
    assert emulator.exchanges[0].content == emulator.exchanges[1].content
    assert len(lines(log)) == 1
    assert "Rule 1" not in log.read_text()


def test_a_stream_is_not_held_back_and_is_logged_when_dropped(log):
    produced = []

    def endless():
        while True:
            produced.append(True)
            yield BEGIN

    client, _ = canned(httpx2.Response(200, content=endless()))
    events = iter(optimize(watch(client, log)).converse_stream(**request())["stream"])
    assert ("messageStart" in next(events), len(produced), lines(log)) == (True, 1, [])
    del events
    gc.collect()
    [line] = lines(log)
    assert not line.get("usage", {}).get("input_observed")


def test_a_try_that_timed_out_is_logged_and_botocore_still_retries(emulator, log, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    client = emulator.client("bedrock", config=Config(retries={"total_max_attempts": 2}))
    failures = [ReadTimeoutError(endpoint_url="here")]

    def time_out(**_):
        if failures:
            raise failures.pop()

    client.meta.events.register_first("before-send.bedrock-runtime", time_out)
    converse(watch(client, log))
    assert [bool(line.get("usage", {}).get("input_observed")) for line in lines(log)] == [False, True]


@pytest.mark.parametrize("call", [converse, converse_stream])
def test_a_403_for_caching_is_retried_and_remembered(emulator, call):
    for _ in range(2):
        call(optimize(emulator.client("bedrock")), LLAMA)
    assert [exchange.status for exchange in emulator.exchanges] == [403, 200, 200]


@each_call
def test_a_400_falls_back_and_a_bad_token_does_not(emulator, call):
    client = optimize(emulator.client("bedrock"))
    emulator.fail(403, "The security token included in the request is invalid.")
    with pytest.raises(client.exceptions.AccessDeniedException):
        call(client)
    emulator.fail(400, "No reason.")
    call(client)
    assert [exchange.status for exchange in emulator.exchanges] == [403, 400, 200]
    assert b"cache" not in emulator.exchanges[-1].content


@pytest.mark.parametrize("model", [CLAUDE, SONNET, NOVA])
def test_a_loop_with_shuffled_tools_and_a_clock_stays_cached(emulator, model, caplog):
    emulator.respond = lambda _: calling(thinking=None)
    with conversation("one"):
        loop(
            optimize(emulator.client("bedrock"), pin_system=True),
            model,
            system=lambda step: [{"text": f"Time: 10:0{step}\n{RULES}"}],
            tools=lambda step: TOOLS[:: (-1) ** step],
        )
    assert all(exchange.cached_tokens > len(RULES) / 4 for exchange in emulator.exchanges[1:])
    assert "10:03" in json.dumps(emulator.exchanges[-1].body["messages"])
    assert (emulator.refusals, caplog.records) == ([], [])


def test_the_callers_points_stay_and_count(emulator):
    emulator.respond = lambda _: calling()
    system = [{"text": RULES}, HOUR_POINT, {"text": "More."}, POINT]
    loop(optimize(emulator.client("bedrock")), system=lambda _: system)
    last = emulator.exchanges[-1].body
    assert (last["system"], len(points(last))) == (system, 4)
    assert not emulator.refusals


def test_a_conversation_is_watched_but_not_rewritten(emulator, log):
    chat = start(emulator, SONNET, client=optimize(watch(emulator.client("bedrock"), log)), cache={"enabled": False})
    chat.send("Hi")
    assert (points(emulator.exchanges[0].body), len(lines(log))) == ([], 1)


def test_other_makers_invoke_bodies_are_left_alone(log):
    client, bodies = canned({})
    body = {"messages": [{"role": "user", "content": RULES}]}
    optimize(watch(client, log)).invoke_model(modelId="openai.gpt-oss-120b-1:0", body=json.dumps(body))["body"].read()
    assert (bodies, lines(log)) == ([body], [])


def test_another_services_client_is_refused(log):
    with pytest.raises(ConfigError, match="bedrock-runtime"):
        watch(boto3.Session("dummy", "dummy", region_name="us-east-1").client("sqs"), log)


SCRIPT = f"""
import contextlib, json, os, boto3
from botocore.config import Config
url = os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]
for _ in range(2):
    list(boto3.client("bedrock-runtime").converse_stream(**{request()!r})["stream"])
# S3 puts its key in the path, where it may look like any API's.
config = Config(request_checksum_calculation="when_required", retries=dict(total_max_attempts=1))
s3 = boto3.client("s3", endpoint_url=url, config=config)
s3.meta.events.register("before-parameter-build.s3", lambda model, **_: model.http.update(method="POST"))
with contextlib.suppress(s3.exceptions.ClientError):  # The answer is not S3's.
    s3.put_object(Bucket="model", Key="m/converse", Body=json.dumps({request()!r}).encode())
"""


def test_a_script_is_covered_but_for_its_other_services(emulator, tmp_path, monkeypatch, log):
    (tmp_path / "agent.py").write_text(SCRIPT)
    command = [sys.executable, "-c", "from warmprefix_cli.main import app; app()"]
    with reader_environment(emulator, tmp_path, monkeypatch):
        done = subprocess.run(
            [*command, "run", "--optimize", "--log", log, "agent.py"], capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 0 and "not optimized" not in done.stderr, done.stderr
    _, second, upload = emulator.exchanges
    assert second.cached_tokens > 0
    assert (upload.body, len(lines(log))) == (request(), 2)


def write_raw(path, exchanges):
    entries = [{"modelId": each.model, **each.body} for each in exchanges]
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def write_har(path, exchanges):
    entries = [
        {
            "startedDateTime": f"2026-12-01T10:00:0{index}Z",
            "request": {
                "method": "POST",
                "url": f"https://aws.invalid{each.path}",
                "postData": {"text": each.content.decode()},
            },
            "response": {"status": 200, "content": {"text": json.dumps(each.response)}},
        }
        for index, each in enumerate(exchanges)
    ]
    path.write_text(json.dumps({"log": {"entries": entries}}))


@pytest.mark.parametrize("write", [None, write_raw, write_har])
def test_explain_finds_a_clock_in_the_system_prompt(emulator, log, write):
    emulator.respond = lambda _: calling()
    client = watch(emulator.client("bedrock"), log, bodies=True)
    loop(client, system=lambda step: [{"text": f"Time: 10:0{step}\n{RULES}"}, POINT])
    if write:
        write(log, emulator.exchanges)
    report = explain(log)
    assert [found["section"] for found in report["breaks"]] == ["system"] * 3


@pytest.mark.parametrize("model", [SONNET, NOVA])
def test_explain_finds_no_fault_in_an_optimized_loop(emulator, log, model):
    emulator.respond = lambda _: calling()
    loop(optimize(watch(emulator.client("bedrock"), log)), model)
    report = explain(log)
    assert (report["breaks"], report["causes"]) == ([], [])
    assert report["cost"]["saving"] > 0


def test_explain_prices_a_loop_without_points_and_names_them_as_its_cause(emulator, log):
    emulator.respond = lambda _: calling()
    loop(watch(emulator.client("bedrock"), log))
    report = explain(log)
    assert [cause["cause"] for cause in report["causes"]] == ["no_marker"]
    assert report["cost"]["paid"] == report["cost"]["without_caching"] > 0


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_explain_reads_a_recording_as_a_har(path, log):
    exchanges = json.loads(path.read_text())["exchanges"]
    entries = []
    for each in exchanges:
        content = each.get("response_base64") or base64.b64encode(json.dumps(each["response"]).encode()).decode()
        sent = {"method": "POST", "url": f"https://aws.invalid{each['path']}"}
        entries.append(
            {
                "startedDateTime": "2026-12-01T10:00:00Z",
                "request": sent | {"postData": {"text": json.dumps(each["request"])}},
                "response": {"status": each["status"], "content": {"text": content, "encoding": "base64"}},
            }
        )
    log.write_text(json.dumps({"log": {"entries": entries}}))
    if exchanges[0]["status"] == 200:
        report = explain(log)
        assert len(report["requests"]) == len(exchanges)
        assert report["input_tokens"] > 0


def test_replay_takes_a_bedrock_model(emulator):
    with emulator.serve() as url:
        for where in ([], ["--base-url", url]):
            done = CliRunner().invoke(app, ["replay", "--json", "--model", SONNET, *where])
            assert json.loads(done.stdout)["layouts"]["notes"]["cached_input_tokens"] > 0, done.output
    assert emulator.exchanges
