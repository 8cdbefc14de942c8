"""A server's error may echo the prompt or a key, so no log line, warning or event quotes it."""

import logging

import pytest

from providers.gemini_support import every_way, explicit, send
from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, events, start
from warmprefix_gemini import close_caches

ECHO = "Invalid value: 'swordfish'."


@pytest.fixture
def told(caplog, recwarn):
    """All that was logged, warned of or reported."""
    caplog.set_level(logging.DEBUG, "warmprefix")
    return lambda chat: repr([caplog.text, [str(warning.message) for warning in recwarn], chat.events])


@pytest.mark.parametrize("status", [400, 403, 429, 500, 504])
@pytest.mark.parametrize("action", ["create", "renew", "delete"])
def test_a_failed_call_on_a_gemini_cache(emulator, told, action, status):
    chat = explicit(emulator)
    if action != "create":
        chat.send("one")
        emulator.advance(400)
    emulator.fail(status, ECHO, path="cachedContents")
    if action == "delete":
        close_caches()
    else:
        chat.send("two")
    assert f"Could not {action} a Gemini cache" in told(chat)
    assert f"status {status}" in told(chat)
    assert "swordfish" not in told(chat)


@every_way
@pytest.mark.parametrize(
    ("model", "feature"),
    [(ANTHROPIC, "cache_control"), (RESPONSES, "prompt_cache_key"), (CHAT, "prompt_cache_key"), (GEMINI, "")],
)
def test_a_refused_feature(emulator, told, model, feature, way):
    chat = explicit(emulator, model=model)
    emulator.fail(400, f"{feature} {ECHO}", path="enerateContent" if model == GEMINI else "")
    send(chat, way, "hi")
    assert len(events(chat, "cache.fallback")) == 1
    assert "swordfish" not in told(chat)


@every_way
@pytest.mark.parametrize("model", MODELS)
def test_an_error_that_reaches_the_caller(emulator, told, model, way):
    chat = start(emulator, model)
    emulator.fail(400, ECHO)
    with pytest.raises(Exception, match="swordfish"):
        send(chat, way, "hi")
    assert len(events(chat, "model.error")) == 1
    assert "swordfish" not in told(chat)
