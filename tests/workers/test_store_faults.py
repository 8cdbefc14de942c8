"""Processes that are killed, frozen or forked, and databases that go away."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from itertools import count

import pytest

from interrupting import interrupted
from servers import PASSWORD, postgres_server
from support import ANTHROPIC, requests, start
from warmprefix import ConflictError, Conversation, StorageError
from warmprefix_sql import Store
from warmprefix_testing import Emulator
from workers.databases import administrator, new_database, rows

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs signals and fork.")

HOLDER = """
import sys
from warmprefix import Conversation
from warmprefix_sql import Store

chat = Conversation("anthropic:claude-opus-5-5", journal=Store(sys.argv[1], lease=float(sys.argv[2])).journal("chat"))
chat.add("first")
print("holding", flush=True)
for line in sys.stdin:
    try:
        chat.add(line)
        print("kept", flush=True)
    except Exception as error:
        print(type(error).__name__, flush=True)
"""


@contextmanager
def holder(url, lease):
    command = [sys.executable, "-c", HOLDER, url, str(lease)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            assert process.stdout.readline() == "holding\n"
            yield process
        finally:
            process.kill()


def test_a_killed_holder_frees_its_key_and_loses_nothing(url, store):
    with holder(url, lease=1) as process:
        process.kill()
    with Conversation(ANTHROPIC, journal=store.journal("chat", wait=60)) as chat:
        assert chat.messages[0].text == "first"


def test_a_frozen_holder_cannot_write_once_it_thaws(url, store):
    with holder(url, lease=3) as process:
        process.send_signal(signal.SIGSTOP)
        with Conversation(ANTHROPIC, journal=store.journal("chat", wait=60)):
            process.send_signal(signal.SIGCONT)
            process.stdin.write("LATE\n")
            assert process.stdout.readline() == "ConflictError\n"
    assert "LATE" not in store.dumps("chat")


def test_a_program_that_exits_without_closing_releases_its_lease(url):
    with holder(url, lease=600) as process:
        process.stdin.close()
        assert process.wait(60) == 0
    assert rows(url, "leases") == []


def test_a_transaction_that_hangs_does_not_hold_an_opening_for_ever(url, store):
    with administrator(url) as connection:
        connection.execute("INSERT INTO warmprefix_leases VALUES ('chat', 'frozen', 0)")
        connection.execute("BEGIN")
        connection.execute("UPDATE warmprefix_leases SET expires = 1")
        with pytest.raises(ConflictError):
            store.journal("chat").open()


def open_and_add(url, key):
    with Store(url) as store, Conversation(ANTHROPIC, journal=store.journal(key)) as chat:
        chat.add("hello")


def test_workers_race_to_make_the_tables(url):
    keys = [f"chat-{number}" for number in range(6)]
    with multiprocessing.get_context("fork").Pool(6) as pool:
        pool.starmap(open_and_add, [(url, key) for key in keys])
    assert len(rows(url, "schema")) == 1
    with Store(url) as store:
        assert store.keys() == keys


def test_a_forked_child_uses_the_store_and_leaves_its_parents_lease(store):
    def child():
        with pytest.raises(StorageError, match="parent process"):
            chat.add("from the child")
        chat.close()
        with Conversation(ANTHROPIC, journal=store.journal("other")) as own:
            own.add("hello")
        store.close()

    with Conversation(ANTHROPIC, journal=store.journal("chat")) as chat:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        chat.add("from the parent")
    assert (process.exitcode, store.keys()) == (0, ["chat", "other"])


def test_a_database_that_goes_away_costs_no_request_and_shows_no_password(emulator, monkeypatch):
    monkeypatch.setattr("warmprefix_sql._journal._SECONDS_TO_RETRY", 0.3)
    with postgres_server() as server, Store(server.url) as store:
        chat = start(emulator, ANTHROPIC, journal=store.journal("chat"))
        chat.send("one")
        server.restart()
        chat.send("two")
        server.kill()
        for action in (lambda: chat.send("LOST"), lambda: chat.add("LOST"), store.keys, lambda: Store(server.url)):
            with pytest.raises(StorageError, match=f"127.0.0.1:{server.port}") as raised:
                action()
            assert PASSWORD not in "".join(traceback.format_exception(raised.value))
        server.start()
        chat.send("three")
        chat.close()
        assert len(requests(emulator)) == 3
        assert Conversation.loads(store.dumps("chat")).messages == chat.messages


def test_a_moved_file_is_noticed_before_a_request(emulator, tmp_path):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        chat = start(emulator, ANTHROPIC, journal=store.journal("chat"))
        (tmp_path / "chats.db").rename(tmp_path / "moved.db")
        with pytest.raises(StorageError, match="was moved"):
            chat.send("one")
        (tmp_path / "moved.db").rename(tmp_path / "chats.db")
        chat.send("one")
    assert len(requests(emulator)) == 1


@pytest.mark.parametrize(("name", "words"), [("notes.txt", "not a database"), ("missing/chats.db", "its folder")])
def test_a_file_that_is_no_database_is_left_alone(tmp_path, name, words):
    (tmp_path / "notes.txt").write_text("My notes. " * 100)
    with pytest.raises(StorageError, match=words):
        Store(f"sqlite:///{tmp_path}/{name}")
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
    assert (tmp_path / "notes.txt").read_text() == "My notes. " * 100


def test_a_reply_that_is_paid_for_outlasts_a_restart(monkeypatch):
    monkeypatch.setattr("warmprefix_sql._journal._SECONDS_TO_RETRY", 60)
    with postgres_server() as server, Store(server.url) as store:

        def respond(_):
            server.stop()
            threading.Timer(0.3, server.start).start()
            return "PAID FOR"

        with start(Emulator(respond=respond), ANTHROPIC, journal=store.journal("chat")) as chat:
            chat.send("one")
        assert "PAID FOR" in store.dumps("chat")


def test_a_frozen_server_gives_an_error(emulator, monkeypatch):
    with postgres_server() as server, Store(server.url + "?connect_timeout=2") as store:
        chat = start(emulator, ANTHROPIC, journal=store.journal("chat"))
        with monkeypatch.context() as patch:
            patch.setattr("warmprefix_sql._psycopg.SILENT_SECONDS", 0.5)
            server.freeze()
            with pytest.raises(StorageError):
                chat.send("one")
        server.thaw()
        chat.send("one")
    assert len(requests(emulator)) == 1


def test_one_locked_lease_does_not_cost_the_others(postgres):
    url = new_database(postgres)
    with Store(url, lease=1.5) as store, administrator(url) as connection:
        held = [store.journal(key).open() for key in "az"]
        connection.execute("BEGIN")
        connection.execute("SELECT * FROM warmprefix_leases WHERE key = 'a' FOR UPDATE")
        with pytest.raises(ConflictError):
            Conversation(ANTHROPIC, journal=store.journal("z", wait=2.5))
        held[1].check()


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with administrator(postgres.url) as connection:
        connection.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(StorageError, match="LATIN1"):
        Store(postgres.url.rpartition("/")[0] + "/latin")


def test_a_fork_during_another_threads_write_leaves_the_child_free(store):
    def write():
        while not is_done.is_set():
            held.check()

    held, is_done = store.journal("busy").open(), threading.Event()
    writer = threading.Thread(target=write)
    writer.start()
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=store.put, args=(str(n), Conversation(ANTHROPIC).dumps())) for n in range(8)]
    for child in children:
        child.start()
    is_done.set()
    for each in (writer, *children):
        each.join(60)
    assert [child.exitcode for child in children] == [0] * 8


def is_in_the_store(frame, event):
    return event == "call" and frame.f_globals.get("__name__", "").startswith(("warmprefix_sql.", "contextlib"))


def test_an_interrupt_at_any_moment_of_a_write_leaves_no_lock(store):
    with Conversation(ANTHROPIC, journal=store.journal("chat")) as chat:
        for moment in count(1):
            if not interrupted(lambda: chat.add("maybe"), moment, is_in_the_store):
                break
            chat.add("surely")
    assert moment > 20
    assert Conversation.loads(store.dumps("chat")).messages == chat.messages
