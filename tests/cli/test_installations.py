"""The command with few providers, and with an output that cannot encode everything."""

import json
import os
import subprocess
import sys

import pytest

ONLY_OPENAI = """
import importlib.metadata, sys
real = importlib.metadata.entry_points
def installed(**selection):
    return [entry for entry in real(**selection) if entry.name not in ("anthropic", "gemini")]
importlib.metadata.entry_points = installed
sys.modules.update(dict.fromkeys(["warmprefix_anthropic", "warmprefix_gemini", "anthropic", "google.genai"]))
"""
NO_PROVIDER = ONLY_OPENAI.replace('"anthropic", "gemini"', '"anthropic", "gemini", "openai", "openai-chat"')
TURNS = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]


def warmprefix(*arguments, before="", **environment):
    program = f"{before}\nfrom warmprefix_cli.main import app\napp()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | environment)


def log_of(tmp_path, model, **fields):
    bodies = [{"model": model, "messages": [{"role": "user", "content": f"é → {n}"}, *TURNS[1:n]]} for n in (1, 3)]
    (tmp_path / "log").write_text("".join(json.dumps(body | fields) + "\n" for body in bodies))
    return tmp_path / "log"


def test_a_missing_provider_is_named_only_when_it_is_needed(tmp_path):
    assert warmprefix("explain", log_of(tmp_path, "gpt-4o"), before=ONLY_OPENAI).returncode == 0
    assert warmprefix("replay", "--model", "openai:gpt-5.6-sol", before=ONLY_OPENAI).returncode == 0
    for arguments in (["explain", log_of(tmp_path, "claude-opus-5-5", system="Be brief.")], ["replay"]):
        result = warmprefix(*arguments, before=ONLY_OPENAI)
        assert (result.returncode, b"warmprefix-anthropic" in result.stderr) == (2, True)


def test_layers_needs_no_provider(tmp_path):
    (tmp_path / "c.yaml").write_text("context:\n  layers:\n  - {id: rules, text: Be brief.}")
    assert b"Be brief." in warmprefix("layers", tmp_path / "c.yaml", before=NO_PROVIDER).stdout


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", b"\xe9 \\u2192 3"), ("ascii", b"\\xe9 \\u2192 3")])
def test_an_output_that_lacks_a_character(tmp_path, encoding, shown):
    page = tmp_path / "page.html"
    result = warmprefix("explain", log_of(tmp_path, "gpt-4o"), "--html", page, PYTHONIOENCODING=encoding)
    assert (result.returncode, shown in result.stdout) == (0, True)
    assert "é → 3" in page.read_text(encoding="utf-8")


def test_plugins_calls_ok_only_what_a_conversation_takes(tmp_path):
    hook = "from warmprefix import hookimpl\n@hookimpl\ndef register_layers(): return []\n"
    packages = {
        "good": ("good", hook),
        "first": ("twice", hook),
        "second": ("twice", hook),
        "bare": ("bare", "def register_layers(): return []\n"),
        "typo": ("typo", hook.replace("register_layers", "register_layer")),
    }
    for module, (name, source) in packages.items():
        (tmp_path / f"{module}.py").write_text(source)
        (tmp_path / f"{module}-1.dist-info").mkdir()
        (tmp_path / f"{module}-1.dist-info" / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (tmp_path / f"{module}-1.dist-info" / "entry_points.txt").write_text(f"[warmprefix.plugins]\n{name} = {module}")
    shown = warmprefix("plugins", PYTHONPATH=str(tmp_path), COLUMNS="400").stdout.decode()
    rows = [line.split() for line in shown.splitlines()]
    states = {row[2]: row[4] for row in rows if len(row) > 4 and row[2] in packages}
    assert states == {"good": "ok", "first": "fails", "second": "fails", "bare": "fails", "typo": "fails"}
