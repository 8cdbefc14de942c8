"""The contract suite on adapters that must pass it, and on wrong variants of the manual's example."""

import importlib.util

import httpx2
import pytest

from support import ROOT
from testing.acme import Acme, AcmeContract, Announce, FullAcmeContract
from warmprefix import Text
from warmprefix_testing import AdapterContract

spec = importlib.util.spec_from_file_location("plain_adapter", ROOT / "docs/examples/plain-adapter/plain_adapter.py")
plain_adapter = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plain_adapter)


class Ours(AdapterContract):
    min_hit_ratio = 0.7
    supports_files = True
    supports_error_flags = True
    reports_cache_writes = True
    reports_cut_replies = True
    mends_history = True

    @pytest.fixture
    def emulator(self, emulator):
        emulator.strict = True
        return emulator

    def async_client(self, emulator):
        return emulator.client(self.model, asynchronous=True)


class TestAnthropic(Ours):
    model = "anthropic:claude-opus-5-5"


class TestResponses(Ours):
    model = "openai:gpt-5.6"


class TestChatCompletions(Ours):
    model = "openai-chat:gpt-5.2"


class TestChatCompletionsWithWrites(Ours):
    model = "openai-chat:gpt-5.6"
    options = {"reasoning_effort": "none"}


class TestClaudeBehindAGateway(Ours):
    model = "openai-chat:anthropic/claude-sonnet-4.6"


class TestMistral(Ours):
    model = "openai-chat:mistral-large-latest"


class TestDeepSeek(Ours):
    model = "openai-chat:deepseek-v4-flash"


class TestKimi(Ours):
    model = "openai-chat:kimi-k2.5"


class TestLlamaCpp(Ours):
    model = "openai-chat:model.gguf"


class TestGemini(Ours):
    model = "gemini:gemini-3-pro"


class TestExample(AdapterContract):
    model = "plain:local-model"
    plugins = [plain_adapter]
    min_hit_ratio = 0.7

    def client(self, emulator):
        return httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")


class TestOwnProtocol(AcmeContract):
    pass


class TestOwnProtocolWithEveryCheck(FullAcmeContract):
    pass


class OneString(Acme):
    def encode(self, request):
        turns = (f"{m.role}: {' '.join(p.text for p in m.parts if isinstance(p, Text))}\n" for m in request.messages)
        return {"prompt": f"{request.system}\n{''.join(turns)}assistant:"}


class TestTextCompletionWithoutTools(AcmeContract):
    plugins = [Announce(OneString)]
    supports_tools = False


def test_an_adapter_that_closes_the_client_fails(emulator):
    class Closes(plain_adapter.PlainAdapter):
        def close(self):
            self.client.close()

    suite = TestExample()
    suite.plugins = [Announce(Closes)]
    with pytest.raises(RuntimeError, match="has been closed"):
        suite.test_close_leaves_the_users_client_open(emulator)


def test_an_adapter_that_sets_no_markers_misses_the_floor(emulator):
    suite = TestExample()
    suite.model = "plain:anthropic/claude-opus-5-5"  # Behind a gateway, Claude caches only at markers.
    with pytest.raises(AssertionError, match="provider_miss"):
        suite.test_the_prefix_holds_with_caching_on(emulator)


def test_an_adapter_that_mends_nothing_fails_if_it_says_that_it_does(emulator):
    suite = TestExample()
    suite.mends_history = True
    with pytest.raises(AssertionError, match="After a call without a name"):
        suite.test_a_bad_reply_can_be_sent_back(emulator)
