"""A journal beside editors, log rotation, full disks and forked processes."""

import multiprocessing
import os

import pytest

from support import ANTHROPIC, requests, start
from warmprefix import Conversation, StorageError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def test_the_state_is_never_ahead_of_the_journal(emulator, path, monkeypatch):
    chat = start(emulator, ANTHROPIC, journal=path)
    chat.send("one")
    before = chat.messages, chat.usage, chat.dumps()

    def full_disk(descriptor):
        raise OSError(28, "No space")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        for step in (lambda: chat.send("two"), lambda: chat.add("two"), chat.rewind):
            with pytest.raises(StorageError):
                step()
            assert (chat.messages, chat.usage, chat.dumps()) == before
    chat.send("two")
    assert Conversation.loads(path.read_text()).messages == chat.messages


def saved_by_an_editor(path):
    copy = path.with_suffix(".new")
    copy.write_bytes(path.read_bytes())
    copy.replace(path)


@pytest.mark.parametrize(
    "meddle",
    [saved_by_an_editor, os.remove, lambda path: path.rename(path.with_suffix(".1")), lambda path: path.write_text("")],
    ids=["replaced", "removed", "rotated", "truncated"],
)
def test_a_journal_that_changed_while_open_is_noticed_before_a_reply_is_paid_for(emulator, path, meddle):
    chat = start(emulator, ANTHROPIC, journal=path)
    chat.send("one")
    meddle(path)
    with pytest.raises(StorageError, match="moved, replaced or changed"):
        chat.send("two")
    assert len(requests(emulator)) == 1
    assert len(Conversation.loads(chat.dumps()).messages) == 2


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


@needs_fork
def test_a_child_cannot_write_its_parents_journal(emulator, path):
    chat = start(emulator, ANTHROPIC, journal=path)
    chat.send("one")

    def work():
        with pytest.raises(StorageError, match="parent process"):
            chat.send("From the child")
        chat.fork().send("From the child")
        chat.close()

    child = in_child(work)
    child.join()
    assert child.exitcode == 0
    chat.send("two")
    assert Conversation.loads(path.read_text()).messages == chat.messages
    with pytest.raises(StorageError, match="in use"):
        Conversation(ANTHROPIC, journal=path)


@needs_fork
def test_a_worker_that_lives_on_does_not_hold_the_lock(path):
    finish = multiprocessing.get_context("fork").Event()
    with Conversation(ANTHROPIC, journal=path) as chat:
        child = in_child(lambda: finish.wait(30))
    try:
        assert Conversation(ANTHROPIC, journal=path).id == chat.id
    finally:
        finish.set()
        child.join()
