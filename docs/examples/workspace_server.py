"""An MCP server over stdio, with the files of the current folder. `coding_agent.py` starts it."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("workspace", log_level="ERROR")
FOLDER = Path.cwd().resolve()
READ_ONLY = ToolAnnotations(read_only_hint=True)


def inside(path: str) -> Path:
    file = (FOLDER / path).resolve()
    if not file.is_relative_to(FOLDER) or any(name.startswith(".") for name in file.relative_to(FOLDER).parts):
        raise ToolError(f"{path} is hidden or outside the project.")
    return file


@server.tool(annotations=READ_ONLY)
def list_files(path: str = ".") -> str:
    """List a folder of the project."""
    folder = inside(path)
    if not folder.is_dir():
        raise ToolError(f"{path} is not a folder.")
    visible = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    return "\n".join(f"{file.name}/" if file.is_dir() else file.name for file in visible)


@server.tool(annotations=READ_ONLY)
def read_file(path: str) -> str:
    """Read a text file."""
    try:
        return inside(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ToolError(str(error)) from error


@server.tool()
def write_file(path: str, text: str) -> str:
    """Create or replace a text file."""
    file = inside(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return "Written."


if __name__ == "__main__":
    server.run()
