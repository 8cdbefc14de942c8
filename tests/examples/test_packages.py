"""The example packages, installed with the core alone in a clean environment."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT

SCRIPT = """
import importlib.util, sys
import httpx2
from warmprefix import Conversation

assert not any(map(importlib.util.find_spec, ["openai", "warmprefix_openai", "warmprefix_layers"]))
client = httpx2.Client(base_url=sys.argv[1], trust_env=False)
assert Conversation("plain:local", client=client).layers == (), "Installing a plugin must not change a prompt."
chat = Conversation("plain:local", client=client, plugins=["pyproject"])
print(chat.send("word " * 2000).text, chat.send("And then?").verdict)
"""


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is needed to build a clean environment")
def test_both_are_discovered_and_work(emulator, tmp_path):
    packages = [ROOT / "core", ROOT / "docs/examples/pyproject-layer", ROOT / "docs/examples/plain-adapter"]
    python = tmp_path / "venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("uv", "venv", "--python", sys.executable, "venv")
    run("uv", "pip", "install", "--python", python, "--no-sources", *packages)
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["rich", "attrs"]\n', encoding="utf-8-sig")
    emulator.script("Hello.")
    with emulator.serve() as url:
        assert run(python, "-I", "-c", SCRIPT, url) == "Hello. hit\n"
    assert "attrs\nrich" in emulator.exchanges[0].body["messages"][0]["content"]
