"""Policies, and the pings that they ask for."""

import asyncio
import gc
import multiprocessing
import threading
import weakref

import pytest

from drives import every_drive
from support import ANTHROPIC, breaks, calling, events, reads_all, requests, results, sent, start
from warmprefix import ConfigError, Conversation, ConversationError, Layer, hookimpl
from warmprefix.toolkit import Policy, run_due_pings


def policy(function):
    """A plugin whose policy has `function` for its flow."""

    class Plugin(Policy):
        flow = staticmethod(function)

        @hookimpl
        def register_policies(self):
            return [self]

    return Plugin()


@every_drive
def test_policies_nest_in_order_around_every_kind_of_send(emulator, drive):
    seen = []

    def named(name):
        def flow(step):
            seen.append((name, len(step.messages), step.input[0].text, step.prompt_tokens))
            reply = yield step.send()
            seen.append((name, len(step.messages), reply.text, step.prompt_tokens))

        return policy(flow)

    emulator.script("Yes.")
    tokens = drive(start(emulator, ANTHROPIC, plugins=[named("outer"), named("inner")]), "go").usage.input_tokens
    before, after = (0, "go", None), (2, "Yes.", tokens)
    assert seen == [("outer", *before), ("inner", *before), ("inner", *after), ("outer", *after)]


@every_drive
def test_a_policy_is_thrown_the_error_and_may_make_room_and_send_again(emulator, drive):
    def flow(step):
        try:
            yield step.send()
        except Exception:
            step.memory["summary"] = yield step.compact(keep=0)
            yield step.send()

    chat = start(emulator, ANTHROPIC, plugins=[policy(flow)])
    chat.send("FIRST")
    emulator.fail(400, "Full")
    emulator.script("A summary.", "Went on.")
    assert drive(chat, iter(["second"])).text == "Went on."
    assert ("FIRST" in sent(emulator), "second" in sent(emulator)) == (False, True)


def test_a_policy_refuses_by_raising_and_cannot_lose_a_reply(emulator, caplog):
    def flow(step):
        if step.usage.total_tokens:
            raise PermissionError("Over budget")
        yield step.send()
        yield step.send()

    chat = start(emulator, ANTHROPIC, plugins=[policy(flow)])
    assert chat.send("one").text
    assert "sent again" in caplog.text
    with pytest.raises(PermissionError):
        chat.send("two")
    assert len(requests(emulator)) == 1


@pytest.mark.parametrize(("actions", "told"), [([], "never yielded"), (["send"], "yielded 'send'")])
def test_a_mistaken_policy_is_named(emulator, actions, told):
    chat = start(emulator, ANTHROPIC, plugins=[policy(lambda step: (action for action in actions))])
    with pytest.raises(ConfigError, match=told):
        chat.send("one")


def test_bad_input_is_refused_before_a_policy_acts(emulator):
    chat = start(emulator, ANTHROPIC, plugins=[policy(lambda step: pytest.fail("It acted"))])
    with pytest.raises(ConversationError, match="nothing to continue"):
        chat.send()


def test_a_stream_that_has_begun_is_not_sent_again(emulator):
    def flow(step):
        try:
            yield step.send()
        except Exception:
            yield step.send()

    chat = start(emulator, ANTHROPIC, plugins=[policy(flow)])
    emulator.script("A reply that comes in many pieces. " * 20)
    emulator.cut_stream(5)
    with pytest.raises(Exception, match=r"(?i)connection|stream|peer"), chat.stream("go") as stream:
        list(stream)
    assert len(requests(emulator)) == 1


def pinging(emulator, pings=2, *layers, **arguments):
    def flow(step):
        yield step.send()
        yield step.keep_warm(pings)

    return start(emulator, ANTHROPIC, *layers, plugins=[policy(flow)], **arguments)


def kinds(chat):
    return [event.kind for event in events(chat, "model.request")]


def test_pings_repeat_the_last_request_and_commit_only_usage_and_time(emulator):
    renders = []
    chat = pinging(emulator, 2, Layer(id="live", priority=900, render=lambda _: renders.append(1)))
    emulator.script(calling())
    chat.send("go", options={"metadata": {"user_id": "u1"}})
    chat.note("QUEUED")
    messages = chat.messages
    emulator.advance(800)
    assert kinds(chat) == ["send", "ping", "ping"]
    assert (len(renders), chat.messages) == (1, messages)
    assert ("u1" in sent(emulator), "QUEUED" in sent(emulator)) == (True, False)
    assert chat.usage.input_tokens == sum(request.input_tokens for request in requests(emulator))
    assert Conversation.loads(chat.dumps()).usage == chat.usage
    assert chat.send(results(chat)).verdict == "hit"
    assert reads_all(emulator, -1, 0)
    assert not breaks(chat)


def test_an_ask_puts_the_ping_off(emulator):
    chat = pinging(emulator, 1)
    chat.send("go")
    emulator.advance(200)
    chat.ask("Still there?")
    emulator.advance(200)
    assert kinds(chat) == ["send", "ask"]
    emulator.advance(100)
    assert kinds(chat) == ["send", "ask", "ping"]


@pytest.mark.parametrize("end", [Conversation.close, Conversation.rewind, Conversation.rebuild])
def test_pings_end_when_the_entry_is_of_no_more_use(emulator, end):
    chat = pinging(emulator)
    chat.send("go")
    end(chat)
    emulator.advance(1000)
    assert len(requests(emulator)) == 1


def test_a_dropped_conversation_is_collected_and_sends_no_ping(emulator):
    chat = pinging(emulator)
    chat.send("go")
    message = weakref.ref(chat.messages[0])
    del chat
    gc.collect()
    emulator.advance(1000)
    assert (message(), len(requests(emulator))) == (None, 1)


def test_a_failed_ping_is_logged_and_ends_that_waits_pings(emulator, caplog):
    chat = pinging(emulator, 3)
    chat.send("go")
    emulator.fail(400, "No")
    emulator.advance(1000)
    assert [(event.kind, event.status) for event in events(chat, "model.error")] == [("ping", 400)]
    assert "ping failed" in caplog.text
    chat.send("again")
    emulator.advance(280)
    assert kinds(chat) == ["send", "send", "ping"]


def test_an_async_clients_pings_run_on_its_loop(emulator):
    threads = set()
    emulator.respond = lambda _: threads.add(threading.get_ident()) or "ok"

    async def main():
        chat = pinging(emulator, asynchronous=True)
        await chat.asend("go")
        await emulator.aadvance(1000)
        return chat

    assert kinds(asyncio.run(main())) == ["send", "ping", "ping"]
    assert threads == {threading.get_ident()}


def test_idle_conversations_share_one_thread(emulator):
    client = emulator.client(ANTHROPIC)
    before = threading.active_count()
    chats = [pinging(emulator, layers=[], client=client) for _ in range(30)]
    for chat in chats:
        chat.send("go")
    assert threading.active_count() <= before + 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_none_of_its_parents_pings(emulator):
    chat = pinging(emulator)
    chat.send("go")
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(run_due_pings()))
    child.start()
    child.join()
    assert answers.get() is None
    assert run_due_pings() is not None


def test_a_lifetime_that_follows_from_the_flow_holds_for_that_very_send(emulator):
    class Patient(Policy):
        def flow(self, step):
            step.memory["lifetime"] = 3600
            yield step.send()

        def default_lifetime(self, step):
            return step.memory.get("lifetime")

        @hookimpl
        def register_policies(self):
            return [self]

    start(emulator, ANTHROPIC, plugins=[Patient()]).send("go")
    assert '"ttl":"1h"' in emulator.exchanges[-1].content.decode()
