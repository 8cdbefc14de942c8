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
    result = subprocess.run([sys.executable, "-c", PROGRAM, api, owner, method, scope], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count(f"{owner.rpartition('.')[2]}.{method}, so its requests may go") == 1
