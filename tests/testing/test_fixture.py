import subprocess
import sys

import pytest

from warmprefix import Conversation, Layer
from warmprefix_testing import Emulator


@pytest.mark.parametrize("model", ["anthropic:claude-opus-5-5", "gemini:gemini-2.5-pro"])
def test_advance_moves_the_conversations_clock(emulator, model):
    chat = Conversation(model, layers=[Layer(id="rules", render="rule " * 5000)], client=emulator.client(model))
    chat.send("one")
    assert chat.send("two").verdict == "hit"
    emulator.advance(7200)
    chat.send("three")
    first, _, last = (event.time for event in chat.events if event.type == "model.request")
    assert last - first >= 7200
    assert not emulator.refusals  # Such as the use of a Gemini cache that has expired.


@pytest.mark.parametrize("again", range(2))
def test_each_test_gets_a_fresh_emulator(emulator, again):
    assert not emulator.exchanges
    Conversation("openai:gpt-5.6", client=emulator.client("openai")).send("hi")


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_package_needs_neither_pytest_nor_an_sdk():
    assert not modules_after("from warmprefix_testing import *") & {"pytest", "anthropic", "openai", "google.genai"}


def test_the_pytest_plugin_loads_nothing_until_it_is_used():
    assert not modules_after("import warmprefix_testing._pytest_plugin") & {"httpx2", "warmprefix", "pydantic"}


def test_each_emulator_has_a_key_of_its_own():
    keys = {Emulator().client("anthropic").api_key for _ in range(3)}
    assert len(keys) == 3


USERS_TEST = """
import pytest
from warmprefix import Conversation, Layer

@pytest.mark.parametrize("refuses", [True, False])
def test_it(emulator, refuses):
    assert emulator.strict
    if refuses:
        emulator.refuse("cache_control")
    client = emulator.client("anthropic", api_key="shared")
    layers = [Layer(id="rules", render="rule " * 2000)]
    reply = Conversation("anthropic:claude-opus-5-5", layers=layers, client=client).send("Hi")
    assert bool(reply.usage.cache_creation_input_tokens) != refuses
"""


def test_a_users_fixture_is_strict_and_forgets_the_last_tests_refusals(tmp_path):
    (tmp_path / "test_user.py").write_text(USERS_TEST)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
