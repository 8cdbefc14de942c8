"""A layer plugin. With `plugins=["pyproject"]`, the model learns what the current project depends on."""

import tomllib
from pathlib import Path

from warmprefix import Layer, RenderContext, hookimpl, quote


@hookimpl
def register_layers() -> list[Layer]:
    file = Path("pyproject.toml").absolute()

    def render(context: RenderContext) -> str | None:
        if not file.is_file():
            return None
        project = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("project", {})
        # Sorted, so that reordering the file does not change the prompt.
        names = "\n".join(sorted(project.get("dependencies", [])))
        return "Prefer the libraries that this project has:\n" + quote(names, source=file.name) if names else None

    # It seldom changes, so it belongs in the cached prefix: a priority of at most 500.
    return [Layer(id="pyproject", priority=350, render=render)]
