"""Conversations in SQLite and in a real PostgreSQL."""

import asyncio
import gc
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy import Engine, event

from drives import every_drive
from runs import TOO_LONG, agent
from support import ANTHROPIC, EVERY_API, ROOT, reads_all, requests, results, sent, start
from warmprefix import ConfigError, ConflictError, Conversation, StorageError, ToolCall
from warmprefix._state.file_journal import FileJournal
from warmprefix.toolkit import reset_memory
from warmprefix_autopilot import Autopilot
from warmprefix_prices import Budget
from warmprefix_sql import Store
from warmprefix_testing import Emulator, JournalContract
from workers.databases import administrator, rows

SAVED = ROOT / "tests/core/saved"


class TestStore(JournalContract):
    @pytest.fixture(autouse=True)
    def empty_store(self, url):
        with Store(url, lease=1) as self.store:
            yield

    def journal(self, key):
        return self.store.journal(key)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
class TestFile(JournalContract):
    @pytest.fixture(autouse=True)
    def empty_folder(self, tmp_path):
        self.folder = tmp_path

    def journal(self, key):
        return FileJournal(self.folder / key)


def opened(emulator, store, key="chat", model=ANTHROPIC, wait=0, **arguments):
    return start(emulator, model, journal=store.journal(key, wait=wait), **arguments)


def say(emulator, store, text, key="chat"):
    with opened(emulator, store, key) as chat:
        chat.send(text)
    return chat


def texts(chat):
    return [message.text for message in chat.messages if message.role == "user"]


@pytest.mark.parametrize("model", EVERY_API)
def test_the_same_call_makes_and_resumes_on_any_worker(emulator, store, url, model):
    for text in ("one", "two \0 é 😀", "three"):
        with Store(url) as other, opened(emulator, other, model=model) as chat:
            verdict = chat.send(text).verdict
        reset_memory()
    assert (texts(chat), verdict) == (["one", "two \0 é 😀", "three"], "hit")
    assert store.dumps("chat") == chat.dumps()
    assert rows(url, "leases") == []


@pytest.fixture
def statements():
    """Each statement's thread, text and parameters."""
    seen = []

    def note(connection, cursor, statement, parameters, *_):
        seen.append((threading.get_ident(), statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    yield seen
    event.remove(Engine, "before_cursor_execute", note)


def test_a_worker_that_has_seen_it_reads_only_what_is_new(emulator, store, url, statements):
    for text in ("one", "two"):
        chat = say(emulator, store, text)
    seen = len(chat.dumps().splitlines())
    elsewhere = Conversation.loads(chat.dumps(), client=emulator.client(ANTHROPIC))
    elsewhere.send("three")
    held = store.journal("chat").open()
    held.append(seen, elsewhere.dumps().splitlines()[seen:])
    held.close(None)

    statements.clear()
    assert texts(say(emulator, store, "four")) == ["one", "two", "three", "four"]
    [read] = (parameters for _, text, parameters in statements if text.startswith("SELECT warmprefix_lines.line"))
    assert seen - 1 in (read.values() if isinstance(read, dict) else read)
    assert reads_all(emulator)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_what_it_remembers_is_never_used_for_another_conversation(emulator, store, url, turns):
    for text in ("SECRET", "SECRET"):
        say(emulator, store, text)
    for _ in range(turns):
        say(emulator, store, "new", key="other")
    with administrator(url) as connection:  # As another worker's delete and reuse would leave it.
        connection.execute("DELETE FROM warmprefix_lines WHERE key = 'chat'")
        connection.execute("UPDATE warmprefix_lines SET key = 'chat'")
    assert texts(say(emulator, store, "new")) == ["new"] * (turns + 1)
    assert "SECRET" not in sent(emulator)


def test_nor_for_one_that_another_worker_has_redacted(emulator, store, monkeypatch):
    for text in ("My card is SECRET", "Thanks"):
        say(emulator, store, text)
    redacted = store.dumps("chat").replace("SECRET", "******")
    monkeypatch.setattr("warmprefix_sql._store.forget_conversations", lambda: None)  # It reaches only its own process.
    store.delete("chat")
    store.put("chat", redacted)
    say(emulator, store, "Hello")
    assert "SECRET" not in sent(emulator)


def test_a_send_that_is_cancelled_during_its_write_keeps_only_its_cost(store):
    async def work():
        loop, task = asyncio.get_running_loop(), None
        is_cancelled = threading.Event()

        def cancel_at_the_write(connection, cursor, statement, *_):
            if statement.startswith("INSERT INTO warmprefix_lines") and not is_cancelled.is_set():
                loop.call_soon_threadsafe(lambda: (task.cancel(), is_cancelled.set()))
                is_cancelled.wait(60)

        async with opened(Emulator(), store) as chat:
            event.listen(Engine, "before_cursor_execute", cancel_at_the_write)
            try:
                task = asyncio.create_task(chat.asend("buy one"))
                with pytest.raises(asyncio.CancelledError):
                    await task
            finally:
                event.remove(Engine, "before_cursor_execute", cancel_at_the_write)
            assert (chat.messages, chat.usage.input_tokens > 0) == ((), True)
            await chat.asend("buy one")
        return chat

    chat = asyncio.run(work())
    loaded = Conversation.loads(store.dumps("chat"))
    assert (texts(loaded), loaded.usage) == (["buy one"], chat.usage)


def test_a_second_writer_waits_and_pays_nothing_if_it_loses(emulator, store):
    first = opened(emulator, store)
    first.send("one")
    with pytest.raises(ConflictError, match="in use"):
        opened(emulator, store, wait=0.1)
    with ThreadPoolExecutor() as threads:
        second = threads.submit(opened, emulator, store, wait=60)
        first.send("two")
        first.close()
        with second.result() as chat:
            assert texts(chat) == ["one", "two"]
    assert len(requests(emulator)) == 2


def test_racing_threads_lose_no_turn(emulator, store):
    def turn(number):
        with opened(emulator, store, wait=60) as chat:
            chat.send(str(number))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(turn, range(24)))
    assert sorted(map(int, texts(Conversation.loads(store.dumps("chat"))))) == list(range(24))


@every_drive
def test_a_writer_that_has_lost_its_lease_neither_pays_nor_appends(emulator, store, url, drive):
    old = opened(emulator, store)
    old.send("one")
    with administrator(url) as connection:
        connection.execute("UPDATE warmprefix_leases SET expires = 0")
    with opened(emulator, store) as new:
        for action in (lambda: drive(old, "LATE"), lambda: old.add("LATE"), lambda: old.ask("LATE")):
            with pytest.raises(ConflictError, match="another writer"):
                action()
        old.close()
        new.send("two")
    assert len(requests(emulator)) == 2
    assert "LATE" not in store.dumps("chat")


def test_a_lease_lost_during_a_request_keeps_nothing(store):
    emulator = Emulator(respond=lambda _: str(store.delete("chat")))
    with pytest.raises(ConflictError, match="deleted"):
        say(emulator, store, "one")
    assert store.keys() == []


def test_the_lease_is_renewed_while_it_is_open_and_ends_when_it_is_dropped(emulator, url):
    with Store(url, lease=1.5) as store:
        chat = opened(emulator, store)
        with pytest.raises(ConflictError):
            opened(emulator, store, wait=2.5)
        del chat
        gc.collect()
        opened(emulator, store, wait=60).close()


def test_an_opening_that_raises_leaves_no_lease_or_key(emulator, store, url):
    with pytest.raises(ConfigError):
        Conversation("nobody:model", journal=store.journal("chat"))
    assert (store.keys(), rows(url, "leases")) == ([], [])


@pytest.mark.parametrize("is_held", [False, True])
def test_nor_does_one_that_is_cancelled(emulator, store, url, is_held):
    async def cancel_after(seconds):
        task = asyncio.create_task(Conversation.aopen(ANTHROPIC, journal=store.journal("chat", wait=60)))
        await asyncio.sleep(seconds)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    holder = opened(emulator, store) if is_held else None
    asyncio.run(cancel_after(0.05 if is_held else 0))
    assert len(store.keys()) == len(rows(url, "leases")) == is_held
    assert holder is None or holder.send("one").text


def test_async_calls_never_reach_the_database_on_the_loop(store, statements):
    emulator = Emulator(respond=agent, context_window=20_000)
    plugins = [Autopilot(recall=True, compact=10_000), Budget(5)]
    arguments = {"client": emulator.client(ANTHROPIC, asynchronous=True), "plugins": plugins}

    async def work():
        async with await Conversation.aopen(ANTHROPIC, journal=store.journal("chat"), **arguments) as chat:
            await chat.asend("go " * 2000)
            for _ in range(8):
                async with chat.astream(results(chat, "word" * 5000)) as stream:
                    assert [event async for event in stream.events()]
            assert "go go" in (await chat.arun_tool(ToolCall(id="a", name="recall", arguments={"pattern": "go"}))).text
            await asyncio.gather(chat.aask("a"), chat.aask("b"), chat.aprewarm())
            await emulator.aadvance(280)
            async with chat.astream(results(chat)):
                pass
            emulator.fail(504, "Gateway timeout")
            with pytest.raises(Exception, match="Gateway"):
                await chat.asend(results(chat))
            with pytest.raises(Exception, match=TOO_LONG):
                await chat.asend("word" * 19_950)
            emulator.latency = 60
            with suppress(TimeoutError):
                await asyncio.wait_for(chat.asend(results(chat)), 1)
            assert chat.usage.incomplete_requests == 3
            emulator.latency = 0
            await chat.acompact(keep=0)
        return chat

    statements.clear()
    chat = asyncio.run(work())
    assert statements
    assert threading.get_ident() not in {thread for thread, _, _ in statements}
    loaded = Conversation.loads(store.dumps("chat"))
    assert (loaded.messages, loaded.usage) == (chat.messages, chat.usage)


def test_keys_are_text(emulator, store):
    keys = ["Ann/1", "ann/1", "ann/2", "ann_1", "a%", "'; DROP TABLE warmprefix_lines; --", " ", "😀" * 500]
    text = start(emulator, ANTHROPIC).dumps()
    for key in keys:
        store.put(key, text)
    assert store.keys() == sorted(keys)
    assert [store.keys(prefix) for prefix in ("ann/", "a%", "ann_", "😀")] == [keys[1:3], ["a%"], ["ann_1"], keys[-1:]]


@pytest.mark.parametrize("key", ["", None, 42, b"chat", "a\0b", "\ud800", "k" * 501])
def test_an_odd_key_is_refused(tmp_path, key):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        for method in (store.journal, store.delete, store.dumps):
            with pytest.raises(StorageError, match="key"):
                method(key)


@pytest.mark.parametrize("name", ["v1-anthropic", "v2-anthropic", "v3-anthropic"])
def test_put_brings_in_what_any_release_saved(emulator, store, name):
    text = (SAVED / f"{name}.jsonl").read_text(encoding="utf-8")
    expected = Conversation.loads(text)
    as_saved = {
        "clean": text,
        "windows": "\ufeff" + text.replace("\n", "\r\n"),
        "torn": text + '{"mess',
        "bare": text[:-1],
    }
    for key, given in as_saved.items():
        store.put(key, given.encode())
        for _ in range(2):
            with Conversation(expected.model, journal=store.journal(key)) as chat:
                assert chat.messages == expected.messages
    assert store.dumps("clean").startswith(text)


def test_put_refuses_a_taken_key_and_what_is_no_conversation(emulator, store, url):
    before = say(emulator, store, "one").dumps()
    with pytest.raises(ConflictError, match="already"):
        store.put("chat", start(emulator, ANTHROPIC).dumps())
    lines = before.splitlines(keepends=True)
    for text in ("", "hello", None, before.encode("utf-16"), "".join([*lines, lines[-1]])):
        with pytest.raises(StorageError):
            store.put("new", text)
    with pytest.raises(StorageError, match="no conversation"):
        store.dumps("new")
    assert (store.keys(), store.dumps("chat"), rows(url, "leases")) == (["chat"], before, [])


def is_in_memory(word):
    gc.collect()
    objects = (item for holder in gc.get_objects() if type(holder) is dict for item in list(holder.values()))
    return any(type(item) is str and word in item for item in objects)


def test_delete_leaves_nothing_in_any_row_or_in_this_process(store, url):
    secret = f"secret-{random.random()}"
    emulator = Emulator()
    say(emulator, store, f"{secret}!", key="erased")
    Conversation.loads(store.dumps("erased"))
    holder = opened(emulator, store, key="erased")
    say(emulator, store, "hello", key="kept")
    del emulator

    assert (store.delete("erased", "absent"), store.delete("erased")) == (1, 0)
    holder.close()
    del holder
    assert not is_in_memory(f"{secret}!")
    assert "erased" not in json.dumps([rows(url, "lines"), rows(url, "leases")])
    assert store.keys() == ["kept"]


def test_delete_leaves_nothing_in_sqlites_files(tmp_path):
    """Rows move between pages as their neighbours come and go, and may leave copies behind."""
    draw = random.Random(1)
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        lengths = dict.fromkeys((f"KEY-{draw.random():.6f}" for _ in range(60)), 0)
        for key in draw.choices(list(lengths), k=900):
            held = store.journal(key).open()
            held.append(lengths[key], [f"TEXT of {key} " * draw.choice([1, 3, 10, 40, 400])])
            held.close(None)
            lengths[key] += 1
        for key in lengths:
            store.delete(key)
            assert [file.name for file in tmp_path.iterdir() if key.encode() in file.read_bytes()] == []
    assert (tmp_path / "chats.db").stat().st_mode & 0o077 == 0


def test_a_newer_schema_is_refused_and_left_alone(emulator, store, url):
    say(emulator, store, "one")
    before = rows(url, "lines")
    with administrator(url) as connection:
        connection.execute("UPDATE warmprefix_schema SET version = 2")
    for action in (lambda: Store(url), lambda: opened(emulator, store), lambda: store.delete("chat"), store.keys):
        with pytest.raises(StorageError, match="newer schema version 2"):
            action()
    assert rows(url, "lines") == before


def test_the_first_schema_opens_whole(url):
    with administrator(url) as connection:
        for statement in (ROOT / "tests/workers/schema-1.sql").read_text(encoding="utf-8").split(";\n")[:-1]:
            connection.execute(statement)
    with Store(url) as store, Conversation(ANTHROPIC, journal=store.journal("chat-42", wait=0)) as chat:
        assert [message.text for message in chat.messages] == ["Hello", "Hi."]


@pytest.mark.parametrize(
    "bad", ["", None, "chats.db", "mysql://a:SECRET@127.0.0.1/b", "sqlite://", "postgresql://a:x@SECRET@127.0.0.1/b"]
)
def test_a_bad_url_is_refused_without_its_password(bad):
    with pytest.raises(ConfigError) as raised:
        Store(bad)
    assert "SECRET" not in str(raised.value)
