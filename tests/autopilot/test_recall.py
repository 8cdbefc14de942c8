"""Whatever leaves the prompt can be fetched again, word for word, and nothing else can."""

import asyncio
import gc
import json
import re
import tracemalloc

import pytest

from drives import every_drive, send
from hostile import PNG
from runs import TOO_LONG, agent, asks_for_summary
from support import ANTHROPIC, CHAT, EVERY_API, RESPONSES, ROOT, breaks, calling, canned, requests, results, sent, start
from warmprefix import Config, ConfigError, Conversation, File, Text, Tool, ToolCall, hookimpl
from warmprefix.toolkit import Policy
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Emulator, Turn

every_api = pytest.mark.parametrize("model", EVERY_API)


def piloted(emulator, model=ANTHROPIC, journal=None, **settings):
    emulator.respond = agent
    plugins = [Autopilot(**{"keep_warm": False, "recall": True} | settings)]
    return start(emulator, model, plugins=plugins, journal=journal)


def recall(chat, **arguments):
    return chat.run_tool(ToolCall(id="aside", name="recall", arguments=arguments))


def next_offset(text):
    match = re.search(r"offset=(\d+)", text)
    return match and int(match[1])


def read_whole(chat, id):
    pages, offset = [], 0
    while offset is not None:
        page = recall(chat, id=id, offset=offset)
        assert not page.error, page.text
        pages.append(page.content[0].text)
        offset = next_offset(page.text)
    return "".join(pages)


def is_found(chat, pattern):
    answer = recall(chat, pattern=pattern)
    return not answer.error and pattern in answer.text


def log(name, lines):
    return "".join(f"{name} line {number}: é 漢 all is well\n" for number in range(lines))


def step(chat, text, drive=send, **keywords):
    """Answer the open call, and give its id."""
    [call] = chat.pending_calls
    drive(chat, call.result(text, **keywords))
    return call.wire_id


@every_api
@every_drive
def test_a_large_result_is_cut_on_arrival_and_read_in_pages(emulator, model, drive):
    chat = piloted(emulator, model)
    chat.send("go")
    assert "Read what was cut" in sent(emulator)
    text = log("big", 10_000)
    id = step(chat, text, drive)

    shown = chat.messages[-2].tool_results[0].text
    assert f'recall(id="{id}")' in shown.splitlines()[0]
    assert 70_000 < len(shown.encode()) <= 80_000
    assert "big line 5000:" not in sent(emulator)
    assert read_whole(chat, id) == text
    assert not breaks(chat)


@pytest.mark.parametrize("is_added", [False, True])
@every_api
def test_facts_survive_evictions_a_restart_and_a_fork(emulator, model, is_added, tmp_path):
    chat = piloted(emulator, model, tmp_path / "run", compact=12_000)
    chat.send("The user's FACT-user.")
    texts = {}
    for number in range(12):
        [call] = chat.pending_calls
        texts[call.wire_id] = log("a", 300) + f"FACT-{number};\n" + log("b", 300)
        if is_added:
            chat.add(call.result(texts[call.wire_id]))
        chat.send(None if is_added else call.result(texts[call.wire_id]))
        if number % 4 == 1:
            chat.clear_results(keep=0)
    chat.close()

    assert "FACT-" not in sent(emulator)
    assert [reason for reason, _ in breaks(chat)].count("compact") >= 2
    resumed = piloted(emulator, model, tmp_path / "run")
    loaded_fork = Conversation.loads(resumed.fork().dumps(), plugins=[Autopilot(recall=True)])
    for reader in (chat, resumed, resumed.fork().fork(), loaded_fork):
        assert {id: read_whole(reader, id) for id in texts} == texts
        assert all(is_found(reader, f"FACT-{number};") for number in range(12))
        assert is_found(reader, "FACT-user")


def test_a_summarised_message_is_searched_and_read_by_its_id(emulator):
    chat = piloted(emulator)
    emulator.script(Turn("I will write it.", [("edit", {"path": 'a "b"\nc'})]))
    chat.send(["Mend the Größe.", File(media_type="image/png", data=PNG), File(media_type="text/csv", data=b"x,y")])
    step(chat, "done")
    chat.compact(keep=0)

    assert is_found(chat, 'a "b"\nc')
    assert is_found(chat, "I will write it.")
    assert is_found(chat, "x,y")
    id = re.search(r'id "(.+?)"', recall(chat, pattern="mend the größe").text)[1]
    assert recall(chat, id=id).content == (Text(text="Mend the Größe.\n\nx,y"), File(media_type="image/png", data=PNG))
    assert "recall tool" in chat.messages[0].text


def test_ids_stay_unique_across_summaries_where_a_server_has_only_one():
    call = {"id": "call_0", "type": "function", "function": {"name": "grep", "arguments": "{}"}}
    calls, summary = ({"choices": [{"message": message}]} for message in ({"tool_calls": [call]}, {"content": "So."}))
    client, _ = canned(CHAT, calls, *[calls, summary] * 6)
    chat = Conversation(CHAT, client=client, plugins=[Autopilot(recall=True)])
    chat.send("go")
    texts = {}
    for number in range(6):
        texts[step(chat, f"result {number}")] = f"result {number}"
        chat.compact(keep=1)
        saved = chat.fork().dumps() if number % 2 else chat.dumps()
        chat = Conversation.loads(saved, client=client, plugins=[Autopilot(recall=True)])
    assert len(texts) == 6
    assert {id: read_whole(chat, id) for id in texts} == texts


def test_rewound_text_stays_out_even_from_a_step_that_a_summary_kept(emulator):
    chat = piloted(emulator, max_result_tokens=200)
    chat.send("FIRST turn")
    step(chat, "small")
    kept = chat.pending_calls[0].wire_id
    chat.send([*results(chat, log("kept", 500)), "SECRET turn"])
    secret = step(chat, log("secret", 500))
    assert chat.compact(keep=3)
    assert is_found(chat, "secret line 250")

    chat.rewind()
    chat.send("Another turn")
    chat.compact(keep=0)
    assert not is_found(chat, "secret line 250")
    assert recall(chat, id=secret).error
    assert read_whole(chat, kept) == log("kept", 500)


def test_a_kept_step_that_is_rewound_is_gone(emulator):
    chat = piloted(emulator)
    emulator.script("One.", "SECRET reply", "A summary.", "Three.")
    chat.send("FIRST")
    chat.send("SECRET question")
    chat.compact(keep=1)
    chat.rewind()
    chat.send("THIRD")
    chat.compact(keep=0)
    assert (is_found(chat, "FIRST"), is_found(chat, "SECRET"), is_found(chat, "THIRD")) == (True, False, True)
    assert "SECRET" not in chat.fork().dumps()


class SummarisesForLongInput(Policy):
    @hookimpl
    def register_policies(self):
        return [self]

    def flow(self, step):
        if len(str(step.input)) > 10_000:
            yield step.compact(keep=2)
            yield step.compact(keep=1)
        yield step.send()


def test_summaries_that_were_undone_leave_nothing_twice():
    emulator = Emulator(respond=agent, context_window=20_000)
    chat = start(emulator, ANTHROPIC, plugins=[SummarisesForLongInput(), Autopilot(recall=True)])
    chat.send("ONCE")
    for _ in range(3):
        step(chat, "done")
    with pytest.raises(Exception, match=TOO_LONG):
        chat.send([*results(chat), "word " * 30_000])
    assert any(map(asks_for_summary, requests(emulator)))
    assert not is_found(chat, "ONCE")
    chat.compact(keep=0)
    assert recall(chat, pattern="ONCE").text.count("ONCE") == 1


def test_a_fork_takes_the_past_only_up_to_its_end_and_only_with_recall(emulator):
    chats = [piloted(emulator, max_result_tokens=200, recall=is_on) for is_on in (True, False)]
    for chat in chats:
        chat.send("SUMMARISED")
        step(chat, "small")
        chat.compact(keep=0)
        step(chat, log("early", 500))
        step(chat, log("late", 500))
    fork = chats[0].fork(at=-2)
    assert [is_found(fork, text) for text in ("SUMMARISED", "early line 250", "late line 250")] == [True, True, False]
    assert "late line" not in fork.dumps()
    assert "SUMMARISED" not in chats[0].fork(at=0).dumps()
    assert not re.search("SUMMARISED|line 250", chats[1].fork().dumps())


def test_a_search_skips_notes_its_own_answers_and_what_is_still_in_the_prompt(emulator):
    chat = piloted(emulator)
    chat.send("go")
    chat.note("NOTED")
    step(chat, "the NEEDLE")
    assert not is_found(chat, "NEEDLE")
    emulator.script(Turn(tool_calls=[("recall", {"pattern": "NEEDLE"})]))
    chat.clear_results(keep=0)
    [call] = chat.send(results(chat)).tool_calls
    chat.send(chat.run_tool(call))
    chat.compact(keep=0)
    assert recall(chat, pattern="NEEDLE").text.count("NEEDLE") == 1
    assert not is_found(chat, "NOTED")


def test_images_come_back_a_few_at_a_time(emulator):
    chat = piloted(emulator)
    chat.send("go")
    images = [File(media_type="image/png", data=PNG, name=f"{number}.png") for number in range(12)]
    id = step(chat, ["Screens", *images])
    chat.clear_results(keep=0)
    found, offset = [], 0
    while offset is not None:
        page = recall(chat, id=id, offset=offset)
        found.append([part for part in page.content if isinstance(part, File)])
        offset = next_offset(page.text)
    assert found == [images[:5], images[5:10], images[10:]]


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ({}, "Give id"),
        ({"id": "nothing"}, "no such id.*such as toolu"),
        ({"id": "ID", "offset": 10**9}, "past the end.*length of 30"),
        ({"id": "ID", "offset": -1}, "0 or more"),
        ({"id": ["ID"]}, "as strings"),
        ({"query": "same"}, "Give id"),
        ({"pattern": "s.me.*"}, "No match.*plain text"),
        ({"pattern": "same", "offset": 10**6}, "past the end"),
        ({"pattern": "x" * 20_000}, "at most 10,000"),
    ],
)
def test_bad_input_gets_an_answer_to_act_on(emulator, arguments, answer):
    chat = piloted(emulator)
    chat.send("go")
    id = step(chat, "same " * 60_000)
    result = recall(chat, **json.loads(json.dumps(arguments).replace("ID", id)))
    assert result.error
    assert re.search(answer, result.text)


def test_thousands_of_matches_come_in_pages_that_miss_none(emulator):
    chat = piloted(emulator, max_result_tokens=2000)
    chat.send("go")
    step(chat, "".join(f"order {number:04};" + " " * 150 for number in range(1000)))
    seen, offset = set(), 0
    while offset is not None:
        page = recall(chat, pattern="order", id=None, offset=offset).text
        assert len(page) <= 8000
        seen.update(re.findall(r"order (\d{4});", page))
        offset = next_offset(page)
    assert len(seen) == 1000


@pytest.mark.parametrize("calls", [1, 6])
@every_drive
@every_api
def test_pages_fit_a_small_window_whether_or_not_it_is_known(model, drive, calls):
    emulator = Emulator(context_window=9000)
    chat = piloted(emulator, model)
    chat.send("go")
    text = log("big", 600 if calls > 1 else 2000)
    id = chat.pending_calls[0].wire_id
    given, read, offset = results(chat, text), "", 0
    for _ in range(4):
        turn = Turn(tool_calls=[("recall", {"id": id, "offset": offset})] * calls)
        emulator.respond = lambda exchange, turn=turn: "A summary." if asks_for_summary(exchange) else turn
        given = [chat.run_tool(call) for call in drive(chat, given).tool_calls]
        emulator.respond = agent
        drive(chat, given)
        page = chat.messages[-2].tool_results[0]
        read += page.content[0].text
        offset = next_offset(page.text)
        assert read == text[:offset]
        given = results(chat)
        if offset is None:
            break


def test_it_runs_async_and_after_a_load_without_tools(emulator):
    chat = piloted(emulator)
    chat.send("go")
    id = step(chat, "WHOLE")
    chat.clear_results(keep=0)
    config = Config(plugins={"autopilot": {"recall": True}})
    loaded = Conversation.loads(chat.dumps(), config=config, plugins=["autopilot"])
    call = ToolCall(id="aside", name="recall", arguments={"id": id})
    assert asyncio.run(loaded.arun_tool(call)).text == "WHOLE"


@pytest.mark.parametrize("offered", ["ours", "theirs", "none"])
def test_a_placeholder_names_recall_only_if_it_is_ours_and_never_a_second_call(emulator, offered):
    chat = piloted(emulator, recall=offered != "none", max_result_tokens=200)
    if offered == "theirs":
        chat.set_tools([Tool(name="recall", function=lambda: "their own")])
        assert recall(chat).text == "their own"
    chat.send("go")
    cleared = step(chat, "a refund")
    chat.clear_results(keep=0)
    step(chat, log("cut", 500))
    chat.compact(keep=3)
    shown = [result.text.splitlines()[0] for message in chat.messages for result in message.tool_results]
    assert ["recall" in line for line in shown] == [offered == "ours"] * 2
    assert (cleared in shown[0]) == (offered == "ours")
    assert len(shown[0]) < 120
    assert "again" not in "".join(shown)


def test_a_stored_clearing_keeps_its_wording(emulator):
    chat = piloted(emulator, recall=False)
    chat.send("go")
    id = step(chat, "OLD")
    chat.clear_results(keep=0)
    old_wording = "[This result was cleared to save space. Call the tool again if you need it.]"
    saved = chat.dumps().replace("[This result was cleared to save space.]", old_wording)

    chat = Conversation.loads(saved, client=emulator.client(ANTHROPIC), plugins=[Autopilot(recall=True)])
    step(chat, "NEW")
    assert chat.clear_results(keep=0) == 1
    assert chat.messages[2].tool_results[0].text == old_wording
    assert Conversation.loads(chat.dumps() + "\n").messages == chat.messages
    assert read_whole(chat, id) == "OLD"


@pytest.mark.parametrize("saved", sorted((ROOT / "tests/core/saved").glob("*.jsonl")), ids=lambda path: path.stem)
def test_what_an_earlier_release_stored_can_be_recalled(emulator, saved):
    chat = Conversation.loads(saved.read_bytes(), plugins=[Autopilot(recall=True)])
    whole = {result.wire_id for message in chat.messages for result in message.tool_results}
    chat.clear_results(keep=0)
    assert whole
    assert not any("was cleared" in read_whole(chat, id) for id in whole)


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [
        ({"recall": False}, 50_000),
        ({"recall": False, "max_result_tokens": 1000}, 1000),
        ({"compact": 20_000}, 5000),
        ({"compact": 20_000, "max_result_tokens": 30_000}, 5000),
    ],
)
def test_one_steps_results_share_their_room(emulator, settings, tokens):
    chat = piloted(emulator, **settings)
    emulator.script(calling("grep", "read", "edit"))
    calls = chat.send("go").tool_calls
    chat.send([call.result(text) for call, text in zip(calls, ["word" * 25_000] * 2 + ["ok"], strict=True)])
    shown = [result.text for result in chat.messages[-2].tool_results]
    assert sum(map(len, shown)) / 4 == pytest.approx(tokens, rel=0.01)
    assert shown[2] == "ok"


@pytest.mark.parametrize(("recalls", "stays_below"), [(True, True), (False, False)])
def test_the_default_limit_stays_under_a_price_tier(emulator, recalls, stays_below):
    chat = piloted(emulator, "anthropic:claude-haiku-5-5", recall=recalls, clear_results=False)
    chat.send("go")
    for _ in range(9):
        step(chat, "word" * 15_000)
    assert (max(exchange.input_tokens for exchange in requests(emulator)) < 80_000) == stays_below


@pytest.mark.parametrize("settings", [{"recall": "yes"}, {"max_result_tokens": 0}, {"max_result_tokens": True}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Autopilot(**settings)


def test_with_a_journal_dropped_text_and_old_events_leave_memory(emulator, tmp_path):
    chat = piloted(emulator, journal=tmp_path / "run", compact=8000)
    chat.send("go")
    tracemalloc.start()
    try:
        for number in range(100):
            chat.add(results(chat, f"{number:04}" * (500_000 if number == 99 else 500)))
            chat.send()
        emulator.exchanges.clear()
        emulator.drop_caches()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 1_000_000
    finally:
        tracemalloc.stop()
    assert sum(event.type == "model.request" and event.kind == "send" for event in chat.events) == 101


def test_a_page_that_the_caller_has_redacted_is_not_made_again():
    emulator = Emulator(context_window=9000)
    chat = piloted(emulator, RESPONSES)
    chat.send("go")
    id = chat.pending_calls[0].wire_id
    emulator.script(Turn(tool_calls=[("recall", {"id": id, "offset": 20_000})]))
    [call] = chat.send(results(chat, log("a", 600) + "SECRET\n" * 400 + log("b", 3000))).tool_calls
    chat.send(call.result(chat.run_tool(call).text.replace("SECRET", "******")))
    assert "SECRET" not in sent(emulator)


def test_it_stays_the_plugins_when_it_is_passed_back(emulator):
    chat = piloted(emulator)
    chat.set_tools([*chat.tools, Tool(name="new")])
    loaded = Conversation.loads(chat.dumps(), plugins=[Autopilot(recall=True)])
    assert "Give id" in recall(loaded).text
