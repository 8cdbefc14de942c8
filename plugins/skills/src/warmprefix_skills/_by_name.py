"""What `plugins=["skills"]` gives: a `Skills`, with the settings under `plugins.skills`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from warmprefix import Config, Layer, Tool, hookimpl

from ._plugin import Skills


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value


class _Settings(BaseModel, coerce_numbers_to_str=True):
    """The types of `Skills`' keywords in a file. It has the defaults, since only given keys are passed on."""

    folders: Annotated[list[Path], BeforeValidator(_one_or_many)] = []
    global_folders: Annotated[list[Path], BeforeValidator(_one_or_many)] = []
    active: Annotated[list[str], BeforeValidator(_one_or_many)] = []
    on_change: Any = None  # Skills checks it.
    offer_tool: bool = False
    tool_name: str = Field(default="", min_length=1)
    texts: dict[str, str] = {}


@hookimpl
def register_layers(config: Config) -> list[Layer]:
    """The list of skills, and the note on the active ones."""
    return _configured_skills(config).register_layers()


@hookimpl
def register_tools(config: Config) -> list[Tool]:
    """The tool that loads a skill, if the settings say `offer_tool`."""
    return _configured_skills(config).register_tools()


def _configured_skills(config: Config) -> Skills:
    settings = config.plugin_settings("skills", _Settings)
    return Skills(**settings.model_dump(exclude_unset=True))
