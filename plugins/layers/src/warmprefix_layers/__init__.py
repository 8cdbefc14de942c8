"""The standard prompt layers of an agent, for warmprefix."""

from ._by_name import register_layers as register_layers  # The hook behind plugins=["layers"].
from ._notices import notify, remind
from ._standard import StandardLayers
from ._texts import Texts

__all__ = ["StandardLayers", "Texts", "notify", "remind"]
