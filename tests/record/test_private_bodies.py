"""A log of bodies holds no credential, and no prompt where others could read it."""

import json
from pathlib import Path

import httpx2
import pytest

from warmprefix_record import watch

POLICY = {"network_policy": {"type": "allowlist", "domain_secrets": [{"name": "KEY", "value": "SECRET"}]}}
CONTENTS = [{"role": "user", "parts": [{"text": "A prompt"}]}]
GENERATE = "/v1beta/models/gemini-2.5-pro:generateContent"
CREATE = "/v1beta/cachedContents"


def watched(path, sent):
    def answer(request):
        sent.append(json.loads(request.content))
        return httpx2.Response(200, json={"name": "cachedContents/a", "usageMetadata": {"totalTokenCount": 5000}})

    client = httpx2.Client(base_url="http://mock.invalid", transport=httpx2.MockTransport(answer))
    return watch(client, path, bodies=True)


@pytest.mark.parametrize(
    ("path", "tool"),
    [
        ("/v1/responses", {"type": "shell", "environment": POLICY}),
        ("/v1/responses", {"type": "code_interpreter", "container": POLICY}),
        (GENERATE, {"parallelAiSearch": {"apiKey": "SECRET"}}),
        (GENERATE, {"exa_ai_search": {"api_key": "SECRET"}}),
        (GENERATE, {"googleMaps": {"authConfig": {"apiKey": "SECRET"}}}),
        (CREATE, {"retrieval": {"externalApi": {"apiAuth": {"apiKeyConfig": "SECRET"}}}}),
    ],
)
def test_a_tools_credential_is_sent_but_not_logged(tmp_path, path, tool):
    sent, log = [], tmp_path / "log.jsonl"
    prompt = {"model": "gpt-4.1", "input": "A prompt"} if "responses" in path else {"contents": CONTENTS}
    body = prompt | {"tools": [tool]}
    watched(log, sent).post(path, json=body)
    assert sent == [body]
    assert "A prompt" in log.read_text()
    assert "SECRET" not in log.read_text()


def test_a_parameter_that_is_named_like_a_credential_stays(tmp_path):
    log = tmp_path / "log.jsonl"
    function = {"name": "f", "parameters": {"type": "object", "properties": {"apiKey": {"type": "string"}}}}
    body = {"contents": CONTENTS, "tools": [{"functionDeclarations": [function]}]}
    watched(log, []).post(GENERATE, json=body)
    assert json.loads(log.read_text())["body"] == body


def test_a_log_that_cannot_be_made_private_keeps_its_lines_without_bodies(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    log = tmp_path / "log.jsonl"
    log.touch()
    log.chmod(0o660)
    monkeypatch.setattr(Path, "chmod", refuse)
    client = watched(log, [])
    for path in (CREATE, GENERATE, GENERATE):
        client.post(path, json={"contents": CONTENTS})

    assert [json.loads(line)["type"] for line in log.read_text().splitlines()] == ["cache.change", "call", "call"]
    assert "A prompt" not in log.read_text()
    (warning,) = caplog.messages
    assert "without their bodies" in warning
    assert "Operation not permitted" in warning
