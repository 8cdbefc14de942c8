"""The live page in a real browser, from a real `warmprefix serve`."""

import json
import re
from datetime import datetime, timedelta, timezone

import pytest
from playwright.sync_api import expect

from explain.traffic import MARK, RULES, request
from live.chats import chat, step

NOON = f"It is noon.\n{RULES}"
HOSTILE = "<img src=x onerror=alert(1)>"
BROKEN = [*chat("Ann", 2), step("Ann", 2, NOON)]

expect.set_options(timeout=20_000)


def figure(page, label):
    return page.locator(".figures div", has_text=label).locator("b")


def test_from_the_empty_page_to_a_miss(page, serve, emulator):
    served = serve()
    fetched = []
    page.on("request", lambda sent: fetched.append(sent.url))
    page.goto(served.url)
    expect(page.locator("main")).to_contain_text(f"export ANTHROPIC_BASE_URL={served.url}/anthropic")
    expect(page.locator("main")).to_contain_text("warmprefix run -- COMMAND")
    announced = page.query_selector("[aria-live]")

    emulator.fail(401, "No such key.")
    assert served.send(BROKEN[0]) == [401]
    expect(page.locator("main")).to_contain_text("1 request that failed with 401")
    served.send(*BROKEN[:2])
    expect(page.locator("[aria-live]")).to_contain_text("None so far")
    served.send(BROKEN[2])
    expect(page.locator("[aria-live]")).to_contain_text("System text changed")

    report = json.loads(page.evaluate("fetch('/report.json').then(reply => reply.text())"))
    said = announced.inner_text()
    assert f"${report['breaks'][0]['lost_cost']:.4f} lost" in said
    assert "Freeze the system text" in said
    expect(figure(page, "Paid")).to_have_text(f"${report['cost']['paid']:.4f}")
    expect(figure(page, "--optimize would save")).to_be_visible()
    assert page.locator(".over-time .broke").count() == 1

    in_tokyo = datetime.fromtimestamp(report["requests"][2]["time"], timezone(timedelta(hours=9)))
    assert f"{in_tokyo:%H:%M}" in said
    assert not re.search("noon|Rule|Ann", page.content())
    assert all(url.startswith(served.url) for url in fetched)


def test_an_update_keeps_the_readers_place(page, serve):
    served = serve()
    served.send(*BROKEN)
    page.goto(served.url)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    rows = page.locator("details[open] tbody tr")
    expect(rows).to_have_count(3)
    page.evaluate("getSelection().selectAllChildren(document.querySelector('tbody .alarm'))")
    focused = page.evaluate_handle("document.activeElement")
    page.evaluate("scrollTo(0, 300)")
    page.evaluate("""() => {
        window.announcements = 0;
        const changes = {subtree: true, childList: true, characterData: true};
        new MutationObserver(() => announcements++).observe(document.querySelector("[aria-live]"), changes);
    }""")

    served.send(step("Bob", 0, RULES[::-1]), step("Ann", 3, NOON))
    expect(rows).to_have_count(4)
    expect(page.locator("summary b")).to_have_text(["#1", "#0"])
    assert focused.evaluate("element => element === document.activeElement && element.tagName") == "SUMMARY"
    assert page.evaluate("getSelection().toString()") == "system text changed"
    assert (page.evaluate("scrollY"), page.evaluate("announcements")) == (300, 0)

    served.send(*(request("anthropic", [RULES, MARK], f"Task {n}.") for n in range(60)))
    expect(page.locator("main")).to_contain_text("the 50 most recently active of 62")
    expect(page.locator("summary b")).to_have_text([f"#{number}" for number in [*range(61, 11, -1), 0]])
    expect(rows).to_have_count(4)


def test_the_row_in_focus_stays_the_same_conversation(page, serve):
    served = serve()
    served.send(*(step(name, 0, f"{RULES}You serve {name}.") for name in ("Ann", "Bob")))
    served.send(step("Cat", 0, RULES[::-1], model="claude-haiku-4-5"))
    page.goto(served.url)
    page.keyboard.press("Tab")
    focused = page.locator("summary:focus")
    expect(focused).to_contain_text("#1claude-haiku")

    served.send(step("Bob", 1, f"{RULES}You serve Bob."))  # So his first request opened a conversation after all.
    expect(focused).to_contain_text("#2claude-haiku")
    served.send(*(request("anthropic", [RULES, MARK], f"Task {n}.") for n in range(50)))
    expect(page.locator("main")).to_contain_text("the 50 most recently active of 53")
    expect(focused).to_contain_text("#2claude-haiku")


def test_an_unchanged_page_is_not_sent_again_and_a_lost_proxy_shows(page, serve):
    served = serve()
    served.send(*BROKEN)
    with page.expect_response(lambda reply: reply.status == 304):
        page.goto(served.url)
    expect(page.get_by_role("status")).to_have_text("Live")

    served.stop()
    expect(page.get_by_role("status")).to_contain_text("The proxy is not answering")
    expect(page.get_by_role("status")).to_be_in_viewport()
    expect(page.locator("main")).to_contain_text("System text changed")

    serve("--optimize", port=served.port)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("main")).to_contain_text("Waiting for the first request")
    expect(page.locator("header")).to_contain_text("--optimize")


def test_with_a_token_it_quotes_and_text_stays_text(page, serve):
    served = serve("--bodies", token="secret")
    page.goto(f"{served.url}/?token=secret")
    model = f"claude-{HOSTILE * 5}"
    served.send(*chat("Ann", 2, model=model), step("Ann", 2, HOSTILE + RULES, model=model))
    expect(page.locator("[aria-live] pre")).to_contain_text(f"now {HOSTILE}")
    expect(page.locator("summary")).to_contain_text(model)
    assert page.locator("img").count() == 0


def test_it_shows_what_optimize_saved(page, serve):
    served = serve("--optimize")
    served.send(*chat("Ann", 6, marked=False))
    page.goto(served.url)
    expect(page.locator("main")).to_contain_text("for 6 requests")
    # The program has no markers of its own, so all that caching saved is optimize's doing.
    saved, by_caching = (figure(page, label).inner_text() for label in ("--optimize saved", "Saved by caching"))
    assert float(saved.removeprefix("~$")) == pytest.approx(float(by_caching.removeprefix("$")), rel=0.05)


def test_it_fits_a_narrow_window_in_both_colours(page, serve):
    served = serve("--bodies", token="secret")
    served.send(*BROKEN, *chat("Bob", 3, marked=False, model="claude-" + "x" * 200))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{served.url}/?token=secret")
    expect(page.locator("summary")).to_have_count(2)
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def brightness(name):
        colour = page.evaluate("name => getComputedStyle(document.body)[name]", name)
        return sum(map(int, re.findall(r"\d+", colour)))

    assert brightness("backgroundColor") > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < brightness("color")
