"""Every Python block of the manual runs, with the SDKs' default clients pointed at a loopback emulator."""

import re

import pytest

from support import ROOT
from warmprefix_gemini import close_caches

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("p*/*/README.md"))]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S):
        yield "\n" * text.count("\n", 0, match.start(1)) + match[1]  # Keeps line numbers true.


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=name)
def test_the_code_runs(page, emulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with emulator.serve() as url:
        for sdk, path in (("ANTHROPIC", ""), ("OPENAI", "/v1"), ("GOOGLE_GEMINI", "")):
            monkeypatch.setenv(f"{sdk}_BASE_URL", url + path)
            monkeypatch.setenv(f"{sdk.removeprefix('GOOGLE_')}_API_KEY", "dummy")
        namespace = {"__name__": "__main__"}
        for block in blocks(page):
            exec(compile(block, str(page), "exec"), namespace)
        close_caches()
    assert not emulator.refusals


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
