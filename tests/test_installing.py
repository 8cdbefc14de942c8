"""Installs outside the checkout, each into an environment of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, *requirements):
    run("uv", "venv", "--python", sys.executable, "env", cwd=folder)
    run("uv", "pip", "install", "--python", "env", *requirements, cwd=folder)
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run("uv", "build", "--all-packages", "--wheel", "--out-dir", folder, cwd=ROOT)
    return {path.name.partition("-")[0]: path for path in folder.glob("*.whl") if "_all-" not in path.name}


def replays(scripts, folder):
    report = json.loads(run(scripts / "warmprefix", "replay", "--json", cwd=folder))
    return report["layouts"]["notes"]["cached_input_tokens"] > 0


def test_from_wheels(wheels, tmp_path):
    assert replays(install(tmp_path, *wheels.values()), tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_from_a_git_url(tmp_path):
    assert replays(install(tmp_path, f"git+{ROOT.as_uri()}"), tmp_path)


@pytest.mark.parametrize(("provider", "sdk"), [("anthropic", "anthropic"), ("openai", "openai"), ("gemini", "google")])
def test_one_provider_pulls_in_no_other_sdk(wheels, tmp_path, provider, sdk):
    scripts = install(tmp_path, wheels["warmprefix"], wheels[f"warmprefix_{provider}"])
    program = (
        f"import importlib.util, warmprefix; warmprefix.Conversation('{provider}:m').preview('hi')\n"
        "print(*filter(importlib.util.find_spec, ['anthropic', 'openai', 'google', 'typer', 'rich']))"
    )
    assert run(scripts / "python", "-c", program, cwd=tmp_path).split() == [sdk]
