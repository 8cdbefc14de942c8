"""The live page."""

from warmprefix_proxy import Page

from ..explaining.saving import Saving
from ..output.page import _POLICY, _section
from .window import View


def live_page(view: View, flag: str, saving: Saving, exports: list[str], *, has_bodies: bool) -> Page:
    return Page("<!doctype html>" + "".join(_section("", view.report) if view.report.totals.requests else ()), _POLICY)
