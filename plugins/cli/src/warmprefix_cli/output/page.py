"""One self-contained HTML page. It has no script, and its policy lets it load nothing."""

import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..explaining.report import Report
from ..terminal import InputError
from .charts import chart_by_request
from .markup import POLICY, STYLE, document, text
from .sections import causes, figures, maps, notes, section


def check_page(page: Path | None, inputs: Iterable[Path | None]) -> None:
    if page is None or not page.exists():
        return
    if any(file and file.exists() and page.samefile(file) for file in inputs):
        raise InputError(f"--html would overwrite {page}, which is an input. Name another file.")


def write_page(path: Path, title: str, remark: str, reports: Mapping[str, Report]) -> None:
    style = STYLE.read_text(encoding="utf-8")
    head = f'<meta http-equiv="Content-Security-Policy" content="{POLICY}"><style>{style}</style>'
    content = "".join(_report(name, report) for name, report in reports.items())
    page = document(title, head, f'<h1>{text(title)}</h1><p class="muted">{text(remark)}</p>\n<main>{content}</main>')
    try:
        _write_private(path, page)
    except OSError as error:
        raise InputError(f"Cannot write the page {path}: {error.strerror}. Check the path.") from None


def _write_private(path: Path, text: str) -> None:
    """The page quotes prompts, so only its owner may read it, as with a log."""
    with open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode):  # Not a pipe or a terminal.
            if mode & 0o077:
                path.chmod(0o600)
            file.truncate(0)
        file.write(text)


def _report(name: str, report: Report) -> str:
    parts = [
        figures(report),
        section("chart", "Input tokens by request", chart_by_request(report)),
        causes(report),
        maps(report),
        notes(report),
    ]
    if name:
        parts.insert(0, f"<h2>{text(name)}</h2>")
    return "".join(parts)
