"""What `plugins=["layers"]` gives: the standard layers, with the settings under `plugins.layers`."""

from pathlib import Path

from pydantic import BaseModel

from warmprefix import Config, Layer, OnChange, hookimpl

from ._standard import StandardLayers
from ._texts import Texts


class _Settings(BaseModel):
    """The types of `StandardLayers`' keywords in a file. It has the defaults, since only given keys are passed on."""

    folder: Path = Path()
    soul: Path | None = None
    global_rules: list[Path] = []
    git_timeout: float = 0
    texts: Texts = Texts()
    on_change: dict[str, OnChange] = {}


@hookimpl
def register_layers(config: Config) -> list[Layer]:
    """Every standard layer. A bad setting raises ConfigError."""
    settings = config.plugin_settings("layers", _Settings)
    given = {key: getattr(settings, key) for key in settings.model_fields_set}
    return StandardLayers(**given).register_layers()
