"""A warmprefix policy that keeps long runs cheap."""

from warmprefix import Config, hookimpl

from ._policy import Autopilot
from ._settings import Settings

__all__ = ["Autopilot"]


@hookimpl
def register_policies(config: Config) -> list[Autopilot]:
    """For `plugins=["autopilot"]`, with any arguments under `autopilot` in the configuration's `plugins`."""
    settings = config.plugin_settings("autopilot", Settings)
    return [Autopilot(**settings.model_dump())]
