"""A small coding agent on the standard layers.

python coding_agent.py                             a scripted run on the emulator, with no key
python coding_agent.py MODEL "Add a test for add"  a real model, on the files of the current folder
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from warmprefix import Conversation, Tool, ToolCall, ToolResult
from warmprefix_layers import StandardLayers, notify

MAX_STEPS = 30


def tool(name: str, description: str, **properties: Any) -> Tool:
    return Tool(name=name, description=description, parameters={"properties": properties, "required": [*properties]})


STRING = {"type": "string"}
TOOLS = [
    tool("list_files", "List a folder. The project's root is '.'.", path=STRING),
    tool("read_file", "Read a text file.", path=STRING),
    tool("write_file", "Create or replace a text file.", path=STRING, text=STRING),
    tool("set_todo", "Replace the list of what is left to do.", items={"type": "array", "items": STRING}),
]


class Agent:
    def __init__(self, model: str, layers: StandardLayers, client: Any = None) -> None:
        self.folder = Path(layers.folder).resolve()
        self.todo: list[str] = []  # The todo layer reads this before every request.
        self.chat = Conversation(model, plugins=[layers], tools=TOOLS, mode="task", state=self, client=client)

    def run(self, task: str) -> str:
        given: str | list[ToolResult] = task
        for _ in range(MAX_STEPS):
            reply = self.chat.send(given)
            usage, calls = reply.usage, ", ".join(call.name for call in reply.tool_calls)
            print(f"{reply.verdict:>10}  {usage.cached_input_tokens:>6,} of {usage.input_tokens:>6,} cached  {calls}")
            if not reply.tool_calls:
                return reply.text
            given = [self.answer(call) for call in reply.tool_calls]
        return f"Stopped after {MAX_STEPS} steps."

    def answer(self, call: ToolCall) -> ToolResult:
        if call.error or call.name not in {tool.name for tool in TOOLS}:
            return call.result(call.error or "There is no such tool.", error=True)
        try:
            return call.result(getattr(self, call.name)(**call.arguments))
        except (OSError, TypeError, ValueError) as error:
            return call.result(str(error), error=True)

    def inside(self, path: str) -> Path:
        file = (self.folder / path).resolve()
        if not file.is_relative_to(self.folder) or any(p.startswith(".") for p in file.relative_to(self.folder).parts):
            raise ValueError(f"{path} is hidden or outside the project.")
        return file

    def list_files(self, path: str) -> list[str]:
        return sorted(file.name + "/" * file.is_dir() for file in self.inside(path).iterdir() if file.name[0] != ".")

    def read_file(self, path: str) -> str:
        return self.inside(path).read_text(encoding="utf-8-sig")

    def write_file(self, path: str, text: str) -> str:
        file, data = self.inside(path), str.encode(text)  # Before the file is opened: bad text must not empty it.
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        try:
            compile(text if file.suffix == ".py" else "", path, "exec")
        except SyntaxError as error:
            notify(self.chat, "syntax check", str(error))
        return "Written."

    def set_todo(self, items: list[str]) -> str:
        self.todo = [str(item) for item in items]
        return "Noted."


def demonstrate() -> None:
    from warmprefix_testing import Emulator, Turn

    emulator = Emulator()
    emulator.script(
        Turn(tool_calls=[("set_todo", {"items": ["Find the bug", "Mend it"]}), ("list_files", {"path": "."})]),
        Turn(tool_calls=[("read_file", {"path": "calc.py"})]),
        Turn(tool_calls=[("write_file", {"path": "calc.py", "text": "def add(a, b):\n    return a + b\n"})]),
        Turn(tool_calls=[("set_todo", {"items": []})]),
        "add() subtracted its arguments. It now adds them. I ran no tests.",
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "AGENTS.md").write_text("Keep functions short, and add no dependencies.\n")
        Path(folder, "calc.py").write_text("def add(a, b):\n    return a - b\n")
        layers = StandardLayers(folder=folder, global_rules=[])
        agent = Agent("anthropic:claude-opus-5-5", layers, emulator.client("anthropic"))
        print(agent.run("add(2, 2) gives 0. Mend it."), agent.read_file("calc.py"), sep="\n\n")
    print(f"Read from the cache: {agent.chat.usage.cache_hit_ratio:.0%} of the input (emulated).")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", help="such as anthropic:claude-opus-5-5")
    parser.add_argument("task", nargs="?")
    arguments = parser.parse_args()
    if arguments.model is None:
        demonstrate()
    elif arguments.task is None:
        parser.error("give a task after the model")
    else:
        print(Agent(arguments.model, StandardLayers()).run(arguments.task))
