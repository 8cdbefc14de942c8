"""A warmprefix policy that keeps long runs cheap."""

from warmprefix import Config, Tool, hookimpl

from ._policy import Autopilot
from ._settings import Settings

__all__ = ["Autopilot"]


@hookimpl
def register_policies(config: Config) -> list[Autopilot]:
    """For `plugins=["autopilot"]`, with any arguments under `autopilot` in the configuration's `plugins`."""
    return [_configured(config)]


@hookimpl
def register_tools(config: Config) -> list[Tool]:
    """`recall`, if the configuration turns it on."""
    return _configured(config).register_tools()


def _configured(config: Config) -> Autopilot:
    return Autopilot(**config.plugin_settings("autopilot", Settings).model_dump())
