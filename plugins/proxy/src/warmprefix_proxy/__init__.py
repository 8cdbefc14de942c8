"""A proxy that watches and optimizes the model requests of programs in any language."""

from ._report import Metric, Page, Report

__all__ = ["Metric", "Page", "Report"]
