"""Running the Python blocks of a manual, with the SDKs' default clients pointed at a loopback emulator."""

import re
from contextlib import contextmanager

from warmprefix_gemini import close_caches

PAGE_PATTERNS = (
    "README.md",
    "docs/*.md",
    "docs/examples/*.md",
    "core/README.md",
    "providers/*/README.md",
    "plugins/*/README.md",
)


def pages(root):
    return [page for pattern in PAGE_PATTERNS for page in sorted(root.glob(pattern))]


def blocks(page):
    """A page's Python blocks, each padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    found = []
    for match in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S):
        lines_before = text.count("\n", 0, match.start(1))
        found.append("\n" * lines_before + match[1])
    return found


@contextmanager
def reader_environment(emulator, folder, monkeypatch):
    """An empty folder and home, and dummy keys for SDK clients that reach only the emulator."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder / "home"))
    with emulator.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("OPENAI_BASE_URL", url + "/v1")
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", url)
        for provider in ("ANTHROPIC", "OPENAI", "GEMINI"):
            monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            yield
        finally:
            close_caches()  # While the server can still answer the deletions.


def run_page(page):
    """Run a page's blocks in their order, as one program."""
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
