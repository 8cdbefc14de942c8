"""Input of every shape, gates, and output in which a log's text stays text."""

import json
import os
import re
from html.parser import HTMLParser

import pytest

from explain.loops import APIS, POLICY, chat, explain, loop, places, run, verdicts, write_lines, write_log
from support import RECORDED, ROOT
from warmprefix_cli.explaining.causes import CAUSES
from warmprefix_cli.logs import documents
from warmprefix_testing import Emulator

FIX = CAUSES["system_changed"].fix(optimized=False, pinned=False)
HOSTILE = '</pre><script>alert(1)</script>"><img src=x> \x1b[2J[bold]\u202e\ud800'


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def with_clock(api="anthropic", later="It is 12:01, café 世界."):
    prompts = chat(api, "One.", "OK.", "Two.", "Fine.", "Three.", system=f"It is 12:00, café 世界.\n{POLICY}")
    prompts[2].system = f"{later}\n{POLICY}"
    return prompts


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, name):
        return sum(name in attributes.get("class", "").split() for _, attributes in self.tags)


@pytest.mark.parametrize("api", APIS)
def test_a_break_is_quoted_and_bare_bodies_are_estimated(log, api):
    write_log(log, with_clock(api), "bodies")
    report, shown = explain(log), run("explain", log).stdout
    (found,) = report["breaks"]
    assert (found["request"], found["section"], found["index"], found["offset"]) == (2, "system", 0, 10)
    assert found["was"].startswith("It is 12:00, café")
    assert report["estimated"]
    assert found["lost_tokens"] > 3000
    for expected in ("(estimated)", "now: It is 12:01, café 世界.", FIX, f"{log}:3"):
        assert expected in shown


def test_files_as_people_save_them_give_the_same_result(log):
    bodies = [prompt.body() for prompt in with_clock()]
    expected = explain(write_lines(log, bodies))["breaks"]
    lines = [json.dumps(body, ensure_ascii=False) for body in bodies]
    for text in (
        "\ufeff" + "\r\n".join(lines),
        "\n\n" + "\n\n".join(lines) + "\n\n",
        "\ufeff" + json.dumps(bodies, indent=2).replace("\n", "\r\n"),
        json.dumps({"exchanges": [{"path": "/v1/messages?beta=true", "request": body} for body in bodies]}),
        "\n".join(json.dumps({"custom_id": "x", "params": body}) for body in bodies),
        "\n".join(json.dumps({"request": {"url": "https://x.invalid/v1/messages", "body": line}}) for line in lines),
    ):
        log.write_bytes(text.encode())
        report = explain(log)
        assert (report["breaks"], report["skipped"]) == (expected, [])


def test_several_files_are_one_log(log, tmp_path):
    prompts = with_clock()
    report = explain(write_log(log, prompts[:2], "bodies"), write_log(tmp_path / "next", prompts[2:], "bodies"))
    assert places(report) == [(2, "system_changed", "system", 0)]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"model": "claude-opus-5-5", "messages": [{', "cut short"),
        (b'{"level": "info"}', "not a request"),
        (b"42", "not a JSON object"),
        (b"caf\xe9", "not UTF-8"),
        (b"[" * 20_000, "nests too deeply"),
        (b"x" * 200_000, "longer than"),
        (b'{"model": "m", "messages": [7]}', "shape"),
        (b'{"model": 7, "input": "x"}', "shape"),
        (b'{"request": {"model": "m", "input": "x"}, "response": {"usage": {"input_tokens": 1e18}}}', "damaged"),
        (b'{"request": {"model": "m", "input": "x"}, "time": 1e300}', "damaged"),
        (b'{"warmprefix_log": 2, "type": "call"}', "Upgrade"),
        (b'{"warmprefix_log": 1, "type": "call"}', "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("position", [0, 2])
def test_a_bad_line_is_named_and_the_rest_is_read(log, monkeypatch, line, problem, position):
    monkeypatch.setattr(documents, "MAX_LINE_BYTES", 50_000)
    lines = write_log(log, with_clock(), "bodies").read_bytes().splitlines()
    log.write_bytes(b"\n".join([*lines[:position], line, *lines[position:]]))
    result = run("explain", log, "--json")
    report = json.loads(result.stdout)
    assert re.fullmatch(rf"Skipped line {position + 1} of .*{problem}.*\n", result.stderr)
    assert places(report) == [(2, "system_changed", "system", 0)]
    assert report["requests"][2]["line"] == 4


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read"), (b"", "No model request"), ("{}".encode("utf-16"), "UTF-8")]
)
def test_an_unusable_file(log, content, message):
    if content is not None:
        log.write_bytes(content)
    result = run("explain", log, "--fail-on-break")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_gates(log, tmp_path):
    broken, healthy = write_log(log, with_clock()), write_log(tmp_path / "healthy", loop("anthropic"))
    silent = write_log(tmp_path / "silent", loop("openai-chat"), emulator=Emulator(report_cache=False))
    codes = [
        [run("explain", path, *gate).exit_code for gate in ([], ["--fail-on-break"], ["--min-hit-ratio", 0.7])]
        for path in (healthy, broken, silent)
    ]
    assert codes == [[0, 0, 0], [0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize("api", APIS)
def test_unknown_is_not_zero(log, api):
    report = explain(write_log(log, with_clock(api), emulator=Emulator(report_cache=False)))
    assert verdicts(report) == ["unreported", "unreported", "prefix_changed"]
    assert report["cache_hit_ratio"] is report["cached_input_tokens"] is report["cost"]["paid"] is None
    assert report["requests"][0]["cached_input_tokens"] is None


def test_geminis_silent_miss_counts_against_the_ratio(log):
    emulator = Emulator()
    report = explain(write_log(log, loop("gemini", steps=2), emulator=emulator))
    assert "cachedContentTokenCount" not in emulator.exchanges[0].response["usageMetadata"]
    assert report["cache_hit_ratio"] == report["cached_input_tokens"] / report["input_tokens"] < 0.5


def test_stream_counts_are_snapshots(log):
    start = {"input_tokens": 1000, "cache_read_input_tokens": 8780, "cache_creation_input_tokens": 200}
    events = [
        {"type": "message_start", "message": {"usage": start}},
        {"type": "message_delta", "usage": {"cache_read_input_tokens": 8780, "input_tokens": None}},
    ]
    stream = "".join(f"event: {event['type']}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    body = with_clock()[0].body()
    for response in (events, stream):
        assert explain(write_lines(log, [{"request": body, "response": response}]))["cache_hit_ratio"] == 8780 / 9980


def test_a_failed_request_keeps_its_number_and_caches_nothing(log):
    first, second, third = (prompt.body() for prompt in with_clock())
    report = explain(write_lines(log, [first, {"request": third, "status": 529}, second]))
    assert (verdicts(report), report["breaks"], report["conversations"]) == (["cold", "failed", "hit"], [], 1)


def test_text_from_a_log_stays_text(tmp_path):
    bodies = [prompt.body() | {"model": HOSTILE} for prompt in with_clock(later=HOSTILE)]
    pairs = [
        {"request": body, "response": {"diagnostics": {"cache_miss_reason": {"type": HOSTILE[:-1]}}}} for body in bodies
    ]
    log, page = write_lines(tmp_path / "<b>.jsonl", pairs), tmp_path / "page.html"

    shown = run("explain", log, "--html", page).stdout

    assert "\\x1b[2J[bold]\\u202e" in shown
    assert not re.search("[\x1b\u202e]", shown)
    parsed = Page(page)
    assert "<script>alert(1)</script>" in parsed.text
    assert "<b>.jsonl" in parsed.text
    assert not {"script", "img", "link", "a"} & {tag for tag, _ in parsed.tags}
    assert not re.search(r"url\(|@import|https?:", page.read_text(encoding="utf-8"))


def test_the_page_has_a_bar_for_each_request_and_marks_the_break(log, tmp_path):
    page = tmp_path / "page.html"
    assert run("explain", write_log(log, with_clock()), "--html", page).exit_code == 0
    assert [Page(page).count(name) for name in ("bar", "broke", "cut")] == [3, 1, 1]
    assert FIX.replace("`", "") in Page(page).text

    run("explain", write_lines(log, [{"model": "m", "input": str(n)} for n in range(450)]), "--html", page)
    assert Page(page).count("bar") == 150


@pytest.mark.parametrize("existing", [None, "file", "link"])
def test_only_its_owner_can_read_the_page(log, tmp_path, existing):
    page = tmp_path / "page.html"
    if existing:
        old = page if existing == "file" else tmp_path / "target.html"
        old.write_text("An old report. " * 10_000)
        old.chmod(0o666)
    if existing == "link":
        page.symlink_to(old)
    umask = os.umask(0)
    try:
        assert run("explain", write_log(log, with_clock()), "--html", page).exit_code == 0
    finally:
        os.umask(umask)
    assert page.stat().st_mode & 0o777 == 0o600
    assert "An old report" not in page.read_text(encoding="utf-8")


def test_the_page_never_overwrites_an_input(log):
    before = write_log(log, with_clock()).read_bytes()
    assert run("explain", log, "--html", log).exit_code == 2
    assert run("explain", log, "--html", log.parent).exit_code == 2
    assert log.read_bytes() == before


def test_replay_shows_money_and_writes_a_page(tmp_path):
    result = run("replay", "--json", "--html", tmp_path / "page.html")
    top, system, notes = (layout["cost"] for layout in json.loads(result.stdout)["layouts"].values())
    assert top["paid"] > top["without_caching"] > system["paid"] > notes["paid"] > 0
    page = Page(tmp_path / "page.html")
    assert page.count("chart") == 3
    assert "layer status" in page.text
    assert "emulator" in page.text


def test_a_log_of_format_1_is_still_read():
    report = explain(ROOT / "tests" / "explain" / "format-1.jsonl")
    assert (report["skipped"], [place[1] for place in places(report)]) == ([], ["system_changed", "model_changed"])


def test_every_cause_has_its_place_in_the_docs():
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    assert [cause for cause in CAUSES if f"`{cause}`" not in page] == []


@pytest.mark.skipif(not RECORDED, reason="the recordings are not present")
def test_real_traffic():
    found = {}
    for path in RECORDED:
        report = explain(path)
        assert report["skipped"] == []
        causes = [(r["request"], r["cause"]) for r in report["requests"] if r["cause"] not in (None, "too_short")]
        found |= {path.stem: causes} if causes else {}
    assert found == {
        "gemini-implicit-changed-system-misses": [(1, "system_changed")],
        "openai-responses-stream-pro-mode-five-turns": [(4, "provider_miss")],
        "openai-responses-unkeyed-repeat-misses": [(1, "provider_miss")],
    }
