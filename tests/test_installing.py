"""Installs outside the checkout, each into an environment of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from manual import pages
from support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")

# What to install for what: the paths for `pip install`, and a first use that must work with nothing else.
LINES = {
    "./core ./plugins/layers": """
from warmprefix_layers import StandardLayers
assert StandardLayers().register_layers()
""",
    "./core ./plugins/skills ./plugins/tasks": "from warmprefix_tasks import *",
    "./core ./plugins/skills": "from warmprefix_skills import *",
    "./core ./plugins/mcp": """
import asyncio, mcp, warmprefix_mcp
from mcp.server.mcpserver import MCPServer
server = MCPServer("clock")
server.add_tool(lambda: "noon", name="now")
async def main():
    async with mcp.Client(server) as client:
        [tool] = await warmprefix_mcp.load_tools(client)
        assert (await tool.function()).text == "noon"
asyncio.run(main())
""",
    "./core ./plugins/otel": "from warmprefix_otel import *",
    "./core ./plugins/autopilot": "from warmprefix_autopilot import *",
    "./core ./plugins/record ./plugins/optimize": "from warmprefix_optimize import *",
    "./core ./plugins/record ./plugins/optimize ./plugins/proxy": "from warmprefix_proxy import *",
    "./core ./plugins/sql": "from warmprefix_sql import Store; assert Store('sqlite:///chats.db').keys() == []",
    "./core ./plugins/redis": "from warmprefix_redis import share; share('redis://127.0.0.1:9')",
    "./core ./plugins/prices": """
from warmprefix import Usage
from warmprefix_prices import cost
assert cost(Usage(input_tokens=1000, output_tokens=10), "openai:gpt-4.1") > 0
""",
    "./core ./plugins/testing": "from warmprefix_testing import Emulator; Emulator()",
    "./core ./plugins/record": "from warmprefix_record import *",
}
COMMAND_LINE = (
    "./core ./providers/anthropic ./plugins/cli ./plugins/optimize ./plugins/prices ./plugins/record ./plugins/testing"
)


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    """Returns the folder of the environment's programs."""
    run("uv", "venv", "--python", sys.executable, "env", cwd=folder)
    run("uv", "pip", "install", "--python", "env", *requirements, cwd=folder)
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


def project(path):
    return tomllib.loads((ROOT / path / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def missing_packages(paths):
    """Those of ours that `pip install PATHS` needs and does not name, and so would look for on PyPI."""
    projects = [project(path) for path in paths]
    needed = {Requirement(line).name for each in projects for line in each["dependencies"]}
    return {name for name in needed if name.startswith("warmprefix")} - {each["name"] for each in projects}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    run("uv", "build", "--all-packages", "--wheel", "--out-dir", folder, cwd=ROOT)
    by_name = {path.name.partition("-")[0].replace("_", "-"): path for path in folder.glob("*.whl")}
    del by_name["warmprefix-all"]  # It points into the checkout.
    return by_name


@pytest.fixture
def install_line(wheels, tmp_path):
    """Installs what `pip install LINE` would, from wheels that are built once."""

    def install_line(line):
        paths = line.split()
        assert not missing_packages(paths)
        return install(tmp_path, *(wheels[project(path)["name"]] for path in paths))

    return install_line


def installed(scripts, folder):
    listing = run("uv", "pip", "list", "--format=json", "--python", scripts / "python", cwd=folder)
    return {package["name"] for package in json.loads(listing)}


def replays(scripts, folder, *arguments):
    report = json.loads(run(scripts / "warmprefix", "replay", "--json", *arguments, cwd=folder))
    return report["layouts"]["notes"]["cached_input_tokens"] > 0


def test_everything_from_wheels(wheels, tmp_path):
    assert replays(install(tmp_path, *wheels.values()), tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_everything_from_a_git_url(tmp_path):
    assert replays(install(tmp_path, f"git+{ROOT.as_uri()}"), tmp_path)


@pytest.mark.parametrize(
    ("provider", "sdk"),
    [("anthropic", "anthropic"), ("openai", "openai"), ("gemini", "google-genai"), ("bedrock", "boto3")],
)
def test_one_provider_pulls_in_no_other_sdk(install_line, tmp_path, provider, sdk):
    scripts = install_line(f"./core ./providers/{provider}")
    program = f"import warmprefix; print(warmprefix.Conversation('{provider}:m').preview('Hello'))"
    assert "Hello" in run(scripts / "python", "-c", program, cwd=tmp_path)
    assert installed(scripts, tmp_path) & {"anthropic", "openai", "google-genai", "boto3", "typer", "rich"} == {sdk}


@pytest.mark.parametrize("line", LINES)
def test_a_plugin_works_with_only_what_it_needs(install_line, tmp_path, line):
    scripts = install_line(line)
    run(scripts / "python", "-c", LINES[line], cwd=tmp_path)
    assert not installed(scripts, tmp_path) & {"openai", "google-genai", "boto3", "typer", "rich"}


def test_the_command_works_with_one_provider_and_names_a_missing_one(install_line, tmp_path):
    scripts = install_line(COMMAND_LINE)
    assert replays(scripts, tmp_path)
    command = [scripts / "warmprefix", "replay", "--model", "openai:gpt-4.1"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2
    assert "warmprefix-openai" in refused.stderr
    for arguments in (["serve"], ["run", "--", "true"]):
        refused = subprocess.run([scripts / "warmprefix", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (refused.returncode, "warmprefix-proxy" in refused.stderr) == (2, True)


def test_the_proxy_works_with_one_provider(install_line, tmp_path):
    scripts = install_line(f"{COMMAND_LINE} ./plugins/proxy")
    routes = [f"--upstream={name}=http://127.0.0.1:9" for name in ("anthropic", "openai", "gemini")]
    program = "import os, httpx2; print(httpx2.get(os.environ['OPENAI_BASE_URL'].removesuffix('openai')).status_code)"
    assert run(scripts / "warmprefix", "run", *routes, "--", scripts / "python", "-c", program, cwd=tmp_path) == "200\n"
    command = [scripts / "warmprefix", "serve", *routes, "--redis", "redis://127.0.0.1:9"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (refused.returncode, "warmprefix-redis" in refused.stderr) == (2, True)


@pytest.mark.parametrize("page", pages(ROOT), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_manual_s_install_commands_name_every_package_that_they_need(page):
    for command in re.findall(r"pip install ([^`#|\n]*)", page.read_text(encoding="utf-8")):
        paths = [word for word in command.split() if word.startswith("./") and (ROOT / word).is_dir()]
        assert not missing_packages(paths), command
