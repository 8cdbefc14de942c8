"""The SDKs' clients for Bedrock, Vertex and Azure, with dummy credentials."""

import anthropic
import httpx2
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google.oauth2.credentials import Credentials as GoogleCredentials

from optimize.agents import Agent, notes_in
from support import RULES
from warmprefix_optimize import optimize

URL = "http://emulator.invalid"


def cloud_client(emulator, kind, asynchronous):
    http_class = httpx2.AsyncClient if asynchronous else httpx2.Client
    shared = {"http_client": http_class(transport=emulator.transport), "max_retries": 0}
    prefix = "Async" if asynchronous else ""
    if kind == "bedrock":
        keys = {"aws_access_key": "access", "aws_secret_key": "secret", "aws_region": "us-east-1"}
        return "anthropic", getattr(anthropic, f"{prefix}AnthropicBedrock")(base_url=URL, **keys, **shared)
    if kind == "vertex":
        keys = {"access_token": "token", "project_id": "project", "region": "global"}
        return "anthropic", getattr(anthropic, f"{prefix}AnthropicVertex")(base_url=URL, **keys, **shared)
    if kind == "azure":
        keys = {"api_key": "key", "api_version": "2026-01-01"}
        return "openai-chat", getattr(openai, f"{prefix}AzureOpenAI")(azure_endpoint=URL, **keys, **shared)
    keys = {"credentials": GoogleCredentials("token"), "project": "project", "location": "global", "api_key": None}
    return "gemini", emulator.client("gemini", vertexai=True, **keys)


def run_loop(emulator, kind, asynchronous):
    api, client = cloud_client(emulator, kind, asynchronous)
    agent = Agent(api, optimize(client, pin_system=True), asynchronous=asynchronous)
    for minute in range(3):
        agent.step(f"The time is 09:0{minute}.\n{RULES}")


@pytest.mark.parametrize("kind", ["bedrock", "vertex", "azure", "gemini-vertex"])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_clock_costs_no_cache(emulator, kind, asynchronous):
    run_loop(emulator, kind, asynchronous)
    assert notes_in(emulator.exchanges[2]) == ["The time is 09:02."]
    assert emulator.exchanges[2].cached_tokens > 0.95 * emulator.exchanges[1].input_tokens


@pytest.mark.parametrize("asynchronous", [False, True])
def test_bedrocks_signature_covers_the_rewritten_body(emulator, asynchronous):
    run_loop(emulator, "bedrock", asynchronous)

    sent = emulator.exchanges[2]
    fields = dict(field.split("=") for field in sent.headers["authorization"].split(" ", 1)[1].split(", "))
    covered = {name: sent.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = AWSRequest("POST", URL + sent.path, headers=covered, data=sent.content)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("access", "secret"), "bedrock", "us-east-1")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert fields["Signature"] == expected
    assert int(sent.headers["content-length"]) == len(sent.content)


@pytest.mark.parametrize("kind", ["bedrock", "vertex", "gemini-vertex"])
def test_streamed_and_whole_replies_share_what_is_learnt_although_their_paths_differ(emulator, kind):
    api, client = cloud_client(emulator, kind, asynchronous=False)
    agent = Agent(api, optimize(client, pin_system=True))
    for minute in range(3):
        agent.stream = minute != 1
        agent.step(f"This is step {minute}.\n{RULES}")
    assert notes_in(emulator.exchanges[1]) == ["This is step 1."]
