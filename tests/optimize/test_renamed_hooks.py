"""A later version of a library may rename a private method that is hooked."""

import subprocess
import sys

import pytest

PROGRAM = """
import pkgutil, sys
from warmprefix_optimize import optimize, optimize_all
from warmprefix_testing import Emulator

api, owner, method, scope = sys.argv[1:]
client = Emulator().client(api)
for kind in pkgutil.resolve_name(owner).__mro__:
    if method in vars(kind):
        delattr(kind, method)
optimize(client) if scope == "one" else optimize_all()
"""


@pytest.mark.parametrize(
    ("api", "owner", "method", "scope"),
    [
        ("openai", "httpx2.Client", "_send_handling_auth", "one"),
        ("openai", "httpx2.AsyncClient", "_send_handling_auth", "all"),
        ("openai", "httpx2.Client", "_send_single_request", "one"),
        ("openai", "openai.OpenAI", "_build_request", "all"),
        ("anthropic", "anthropic.Anthropic", "copy", "one"),
        ("gemini", "google.genai._api_client.BaseApiClient", "_request", "one"),
        ("gemini", "google.genai._api_client.BaseApiClient", "_async_request_once", "all"),
    ],
)
def test_a_hook_that_cannot_be_set_is_named_once(api, owner, method, scope):
    command = [sys.executable, "-c", PROGRAM, api, owner, method, scope]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count(f"{owner.rpartition('.')[2]}.{method}, so its requests may go") == 1


RENAMED_IN_BOTOCORE = """
from warmprefix_optimize import optimize_all
from warmprefix_testing import Emulator

emulator = Emulator()
client = emulator.client("bedrock")
optimize_all()
del client._endpoint._endpoint_prefix
for _ in range(2):
    client.converse(
        modelId="global.anthropic.claude-opus-5-5",
        system=[{"text": "Be brief. " * 2000}],
        messages=[{"role": "user", "content": [{"text": "hi"}]}],
    )
print(b"cachePoint" in emulator.exchanges[-1].content)
"""


def test_a_botocore_endpoint_that_does_not_name_its_service_is_named_once():
    result = subprocess.run([sys.executable, "-c", RENAMED_IN_BOTOCORE], capture_output=True, text=True, timeout=120)
    assert result.stdout == "True\n", result.stderr
    assert result.stderr.count("Endpoint._endpoint_prefix, so its requests may go") == 1
