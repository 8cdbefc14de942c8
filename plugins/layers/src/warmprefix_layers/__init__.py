"""The standard prompt layers of an agent, for warmprefix."""

from warmprefix import Layer, hookimpl

from .notices import notify, remind
from .standard import StandardLayers
from .texts import Texts

__all__ = ["StandardLayers", "Texts", "notify", "remind"]


@hookimpl
def register_layers() -> list[Layer]:
    """What `plugins=["layers"]` gives."""
    return StandardLayers().register_layers()
