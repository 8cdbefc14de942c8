"""A proxy that watches and optimizes the model requests of programs in any language."""

from ._redirection import Redirection
from ._report import Metric, Page, Report
from ._server import Proxy
from ._settings import Settings
from ._upstreams import Upstream, read_upstreams

__all__ = ["Metric", "Page", "Proxy", "Redirection", "Report", "Settings", "Upstream", "read_upstreams"]
