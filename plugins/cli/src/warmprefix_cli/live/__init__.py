"""The proxy's report and its page. This imports `warmprefix_proxy`, which may not be installed."""

from .report import LiveReport

__all__ = ["LiveReport"]
