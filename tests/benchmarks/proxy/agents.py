"""Real programs: how each is installed and started, and how a model asks it to read a file."""

import shutil
import subprocess
from pathlib import Path

from warmprefix_testing import Turn

from ..bill.contestants import CACHE, environment

APPS = Path(__file__).with_name("apps")
CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6-sol"
TASK = "Read the notes, and say what they hold."


def node_packages(name: str, *packages: str) -> Path:
    """A folder with these packages, which is made on first use."""
    folder, pins = CACHE / name, "\n".join(packages)
    stamp = folder / "pins.txt"
    if not stamp.exists() or stamp.read_text() != pins:
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--loglevel=error", "--no-audit", "--no-fund", "--no-package-lock", f"--prefix={folder}"]
        subprocess.run(["npm", "install", *options, *packages], check=True, stdout=subprocess.DEVNULL, timeout=900)
        stamp.write_text(pins)
    return folder


class Agent:
    name: str
    variables: dict[str, str] = {}

    def command(self) -> list[str | Path]:
        """Which does `TASK` and prints the answer. The program is installed on first use."""
        raise NotImplementedError

    def read(self, file: Path) -> Turn:
        raise NotImplementedError

    def answer(self, text: str) -> Turn:
        return Turn(text)


class Vercel(Agent):
    def __init__(self, provider: str, model: str) -> None:
        self.name = f"Vercel AI SDK, {provider}"
        self._arguments = [provider, model, TASK]

    def command(self) -> list[str | Path]:
        providers = ("@ai-sdk/anthropic@4.0.119", "@ai-sdk/openai@4.0.133")
        folder = node_packages("vercel-ai", "ai@7.1.5", *providers, "zod@4.6.7")
        # Node looks for packages beside the program.
        return ["node", shutil.copy(APPS / "vercel.mjs", folder), *self._arguments]

    def read(self, file: Path) -> Turn:
        return Turn(tool_calls=[("read", {"path": file.name})])


class Dspy(Agent):
    """Its model gives a thought with each call, and answers by calling `submit`."""

    name = "dspy"
    thought = "[[ ## next_thought ## ]]\nGo on.\n\n[[ ## completed ## ]]"

    def command(self) -> list[str | Path]:
        return [environment("dspy", ("dspy==3.5.1",)), APPS / "react.py", f"anthropic/{CLAUDE}", TASK]

    def read(self, file: Path) -> Turn:
        return Turn(self.thought, [("read", {"path": file.name})])

    def answer(self, text: str) -> Turn:
        return Turn(self.thought, [("submit", {"answer": text})])


class Opencode(Agent):
    name = "opencode"
    variables = {
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_SHARE": "1",
        "npm_config_offline": "true",
    }

    def command(self) -> list[str | Path]:
        program = node_packages("opencode", "opencode-ai@1.19.5") / "node_modules/.bin/opencode"
        return [program, "run", f"--model=anthropic/{CLAUDE}", TASK]

    def read(self, file: Path) -> Turn:
        return Turn(tool_calls=[("read", {"filePath": str(file)})])


class ClaudeCode(Agent):
    name = "Claude Code"
    variables = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}

    def command(self) -> list[str | Path]:
        program = node_packages("claude-code", "@anthropic-ai/claude-code@2.1.358") / "node_modules/.bin/claude"
        return [program, f"--model={CLAUDE}", "--print", TASK]

    def read(self, file: Path) -> Turn:
        return Turn(tool_calls=[("Read", {"file_path": str(file)})])


AGENTS = [Vercel("anthropic", CLAUDE), Vercel("openai", GPT), Dspy(), Opencode(), ClaudeCode()]
