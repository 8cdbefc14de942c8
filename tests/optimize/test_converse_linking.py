"""Which Converse requests `pin_system` takes for one conversation."""

import boto3
import pytest

from providers.bedrock_support import SONNET, assistant, block_frames, canned, model_id, streamed, user, whole
from warmprefix_optimize import optimize

RANDOM_ID = "tooluse_k3Jd9Xq2LmZ7aB4cT8wYvA"


def call(id, name="grep"):
    return {"toolUse": {"toolUseId": id, "name": name, "input": {}}}


def second_system(first, second, bodies, block, stream=False):
    """What the server gets as the system text of a request that goes on from `block`, and gives another."""
    opening = {"modelId": model_id(SONNET), "system": [{"text": "Alice's rules."}], "messages": [user("Hi")]}
    if stream:
        list(first.converse_stream(**opening)["stream"])
    else:
        first.converse(**opening)
    history = [user("Hi"), assistant(block), user("More")]
    second.converse(modelId=model_id(SONNET), system=[{"text": "Bob's rules."}], messages=history)
    return bodies[-1]["system"][0]["text"]


def test_a_streamed_call_links():
    start = {"toolUse": {"toolUseId": RANDOM_ID, "name": "grep"}}
    client, bodies = canned(streamed(block_frames(0, start=start), stop="tool_use"), whole({"text": "Done."}))
    optimize(client, pin_system=True)
    assert second_system(client, client, bodies, call(RANDOM_ID), stream=True) == "Alice's rules."


@pytest.mark.parametrize(
    ("block", "sent"),
    [
        ({"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": RANDOM_ID}}}, "Alice's rules."),
        (call("functions.getEc2S3V2Status:0", "getEc2S3V2Status"), "Bob's rules."),
    ],
    ids=["a signature", "a counted id"],
)
def test_only_what_nobody_could_guess_links(block, sent):
    client, bodies = canned(whole(block))
    optimize(client, pin_system=True)
    assert second_system(client, client, bodies, block) == sent


@pytest.mark.parametrize(("token", "sent"), [("token-a", "Alice's rules."), ("token-b", "Bob's rules.")])
def test_a_client_is_known_by_the_token_that_it_was_made_with(monkeypatch, token, sent):
    served, bodies = canned(whole(call(RANDOM_ID)))

    def client_with(token):
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", token)
        session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-east-1")
        client = session.client("bedrock-runtime", endpoint_url="https://127.0.0.1:1")

        def answer(request, **_):
            return served.meta.events.emit_until_response("before-send.bedrock-runtime.Converse", request=request)[1]

        client.meta.events.register("before-send.bedrock-runtime", answer)
        return optimize(client, pin_system=True)

    assert second_system(client_with("token-a"), client_with(token), bodies, call(RANDOM_ID)) == sent
