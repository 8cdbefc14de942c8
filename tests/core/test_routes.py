"""Text goes only where it was sent: clients and options across switches and loads."""

import pytest

from drives import every_drive
from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, requests, start
from warmprefix import ConfigError, Conversation
from warmprefix_testing import Emulator

every_model = pytest.mark.parametrize("model", MODELS)


def other_than(model):
    return GEMINI if model == ANTHROPIC else ANTHROPIC


def with_body(model, body):
    return {"http_options": {"extra_body": body}} if model == GEMINI else {"extra_body": body}


def with_header(model, headers):
    return {"http_options": {"headers": headers}} if model == GEMINI else {"extra_headers": headers}


@pytest.fixture
def default_server(monkeypatch):
    """Makes a loopback server the default endpoint of every SDK."""

    def point_at(url):
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"):
            monkeypatch.setenv(name, "dummy")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)

    server = Emulator()
    with server.serve() as url:
        point_at(url)
        server.point_at = point_at
        yield server


@every_model
def test_a_switch_back_has_the_same_client_and_options(emulator, default_server, model):
    chat = start(emulator, model, options=with_body(model, {"user_tag": "OURS"}))
    emulator.strict = False
    chat.send("one")
    chat.switch_model(other_than(model), client=emulator.client(other_than(model)))
    chat.send("two")
    chat = chat.fork()
    chat.switch_model(model)
    chat.send("three")
    assert ["user_tag" in request.body for request in requests(emulator)] == [True, False, True]
    assert not default_server.exchanges


@pytest.mark.parametrize("vendor", [CHAT, RESPONSES])
def test_a_switch_back_to_an_own_server_does_not_stay_with_the_vendor(emulator, vendor):
    own_server = Emulator()
    chat = start(own_server, "openai-chat:house", client=own_server.client(CHAT, base_url="http://house.invalid/v1"))
    chat.switch_model(vendor, client=emulator.client(vendor))
    chat.switch_model("openai-chat:house")
    chat.send("Private")
    assert (len(own_server.exchanges), len(emulator.exchanges)) == (1, 0)


def test_a_newer_client_for_the_same_endpoint_serves_every_model(emulator):
    newer = Emulator()
    chat = start(emulator, CHAT)
    chat.switch_model(RESPONSES, client=newer.client(RESPONSES))
    chat.switch_model(CHAT)
    chat.send("one")
    assert (len(newer.exchanges), len(emulator.exchanges)) == (1, 0)


def test_openais_two_apis_share_a_client(emulator, default_server):
    chat = start(emulator, RESPONSES)
    chat.switch_model(CHAT)
    chat.send("one")
    assert (len(emulator.exchanges), len(default_server.exchanges)) == (1, 0)


@every_model
@every_drive
def test_a_load_without_the_client_refuses_a_default_that_goes_elsewhere(emulator, default_server, model, drive):
    saved = start(emulator, model).dumps()
    with pytest.raises(ConfigError, match="Pass client="):
        drive(Conversation.loads(saved), "Private")
    assert not default_server.exchanges

    elsewhere = Emulator()
    drive(Conversation.loads(saved, client=elsewhere.client(model)), "Private")
    assert len(requests(elsewhere)) == 1


@every_model
def test_a_switch_back_after_a_load_refuses_it_too(emulator, default_server, model):
    chat = start(emulator, model)
    other = emulator.client(other_than(model))
    chat.switch_model(other_than(model), client=other)
    chat = Conversation.loads(chat.dumps(), client=other)
    chat.switch_model(model)
    for request in (chat.send, chat.ask, lambda _: chat.prewarm()):
        with pytest.raises(ConfigError, match="Pass client="):
            request("Private")
    assert not default_server.exchanges


@every_model
def test_a_conversation_on_the_default_client_follows_it(default_server, model):
    chat = Conversation(model)
    chat.send("one")
    with Emulator().serve() as url:
        default_server.point_at(url)
        assert Conversation.loads(chat.dumps()).send("two").text


@every_model
def test_another_providers_client_is_refused_until_a_switch_to_it(emulator, default_server, model):
    other = other_than(model)
    chat = Conversation.loads(start(emulator, model).dumps(), client=emulator.client(other))
    with pytest.raises(ConfigError, match="cannot use"):
        chat.send("one")
    chat.switch_model(other)
    chat.send("one")
    assert (len(requests(emulator)), len(default_server.exchanges)) == (1, 0)


@every_model
@every_drive
def test_an_extra_body_is_not_saved_and_is_needed_again(emulator, model, drive):
    emulator.strict = False
    options = with_body(model, {"routing": "SECRET"})
    saved = start(emulator, model, options=options).dumps()
    assert "SECRET" not in saved
    client = emulator.client(model)
    with pytest.raises(ConfigError, match="extra_body"):
        drive(Conversation.loads(saved, client=client), "hi")
    assert not emulator.exchanges

    drive(Conversation.loads(saved, client=client, options=options), "hi")
    drive(Conversation.loads(saved, client=client, options=with_body(model, None)), "hi")
    assert [request.body.get("routing") for request in requests(emulator)] == ["SECRET", None]


@every_model
def test_headers_are_not_saved_and_not_needed_again(emulator, model):
    saved = start(emulator, model, options=with_header(model, {"x-tenant": "SECRET"})).dumps()
    assert "SECRET" not in saved
    assert Conversation.loads(saved, client=emulator.client(model)).send("hi").text


def test_other_options_are_saved_whole_whatever_their_names(emulator):
    schema = {"type": "object", "$defs": {"api_key": {"type": "string"}}, "properties": {"headers": {"type": "string"}}}
    options = {"response_format": {"type": "json_schema", "json_schema": {"name": "token", "schema": schema}}}
    loaded = Conversation.loads(start(emulator, CHAT, options=options).dumps())
    assert loaded.preview("hi")["response_format"] == options["response_format"]
