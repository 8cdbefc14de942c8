import pytest

from support import ANTHROPIC, MODELS, RULES, breaks, calling, events, reads_all, results, sent, start
from warmprefix import CacheBoundaryError, ConversationError, Layer, LayerError, quote


def live(id, values, **fields):
    return Layer(id=id, render=lambda _: values[id], **fields)


def keys(chat):
    return [event.stable_prefix_key for event in events(chat, "model.request")]


@pytest.mark.parametrize(("priority", "cacheable"), [(501, True), (900, True), (500, False), (0, False)])
def test_cacheable_must_agree_with_priority(priority, cacheable):
    with pytest.raises(CacheBoundaryError, match=r"'x'.*priority"):
        Layer(id="x", render="", priority=priority, cacheable=cacheable)
    assert Layer(id="x", render="", priority=priority).cacheable is not cacheable


@pytest.mark.parametrize("fields", [{"role": "assistant"}, {"render": 3}, {"priority": "high"}, {"prio": 1}])
def test_a_bad_field_is_named(fields):
    with pytest.raises(LayerError, match=next(iter(fields))):
        Layer(**{"id": "x", "render": ""} | fields)


def test_order_is_by_priority_then_id_and_empty_layers_are_left_out(emulator):
    layers = [
        Layer(id="b", render="B"),
        Layer(id="user", render="U", role="user", priority=1),
        Layer(id="none", render=lambda _: None),
        Layer(id="blank", render=" \n"),
        Layer(id="a", render="A"),
        Layer(id="z", render="Z", priority=100),
    ]
    body = start(emulator, ANTHROPIC, layers=layers).preview("hi")
    assert body["system"][0]["text"].startswith("Z\n\nA\n\nB\n\nText in <warmprefix-note>")
    assert [message["content"][0]["text"] for message in body["messages"]] == ["U", "hi"]


def test_a_duplicate_id_is_refused(emulator):
    with pytest.raises(LayerError, match=r"Two layers have the id 'rules'\. Rename"):
        start(emulator, ANTHROPIC, Layer(id="rules", render="again"))


def test_the_context(emulator):
    seen = []
    chat = start(emulator, ANTHROPIC, Layer(id="spy", render=seen.append), mode="task", state="mine")
    chat.send("one")
    chat.send("two")
    assert [(c.mode, c.model, c.turn, c.state) for c in seen] == [("task", ANTHROPIC, n, "mine") for n in (1, 2)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("id", "priority"), [("todo", 900), ("git", 800), ("retrieval", 950), ("reminder", 990), ("skills", 910)]
)
def test_a_volatile_change_reaches_the_model_and_leaves_the_prefix_alone(emulator, model, id, priority):
    values = {id: "first value"}
    chat = start(emulator, model, live(id, values, priority=priority))
    chat.send("one")
    values[id] = "second value"
    assert chat.send("two").verdict == "hit"
    assert reads_all(emulator)
    assert sent(emulator).index("first value") < sent(emulator).index("second value")
    assert len(set(keys(chat))) == 1
    chat.send("three")
    assert sent(emulator).count("second value") == 1
    assert [note.layer for note in events(chat, "ctx.note")] == [id, id]


def test_below_900_a_turn_is_frozen_until_refresh(emulator):
    values = {"stable": "s1", "git": "g1", "todo": "t1"}
    layers = [live("stable", values), live("git", values, priority=899), live("todo", values, priority=900)]
    chat = start(emulator, ANTHROPIC, *layers)
    emulator.script(calling(), calling())
    chat.send("go")
    values |= {"stable": "new-stable", "git": "new-git", "todo": "new-todo"}
    chat.send(results(chat))
    assert [text in sent(emulator) for text in values.values()] == [False, False, True]
    chat.refresh()
    chat.send(results(chat))
    assert all(text in sent(emulator) for text in values.values())
    assert not breaks(chat)


@pytest.mark.parametrize("model", MODELS)
def test_changed_rules_are_a_note_and_give_a_new_key_only_when_rebuilt_or_new(emulator, model):
    values = {"project": "Use tabs."}
    chat = start(emulator, model, live("project", values))
    emulator.script(calling(), "Done.")
    chat.send("one")
    chat.send(results(chat))
    values["project"] = "Use spaces."
    assert chat.send("two").verdict == "hit"
    assert "supersedes" in sent(emulator)
    chat.rebuild()
    assert chat.send("three").verdict == "prefix_changed"
    assert chat.send("four").verdict == "hit"
    (event,) = events(chat, "ctx.prefix.break")
    assert (event.declared, event.reason, event.location.section) == (True, "rebuild", "system")
    assert event.location.layer == "project"
    fresh = start(emulator, model, live("project", values))
    fresh.send("one")
    assert keys(chat)[0] == keys(chat)[2] != keys(chat)[3] == keys(fresh)[0]
    assert not emulator.refusals


def test_an_old_note_never_outranks_a_rebuilt_prefix(emulator):
    values = {"project": "v1"}
    chat = start(emulator, ANTHROPIC, live("project", values))
    chat.send("one")
    values["project"] = "version two"
    chat.send("two")
    values["project"] = "version three"
    chat.rebuild()
    chat.send("three")
    assert "version three" in chat.messages[-2].parts[-1].text


def test_on_change_rebuild_and_a_rebuild_that_changes_nothing(emulator):
    values = {"identity": "You are A."}
    chat = start(emulator, ANTHROPIC, live("identity", values, on_change="rebuild"))
    chat.send("one")
    chat.rebuild()
    assert chat.send("two").verdict == "hit"
    values["identity"] = "You are B."
    chat.send("three")
    assert breaks(chat) == [("rebuild", "system")]
    assert "You are A." not in sent(emulator)
    assert not events(chat, "ctx.note")


def test_a_layer_that_empties_says_so_once(emulator):
    values = {"todo": "write tests"}
    chat = start(emulator, ANTHROPIC, live("todo", values, priority=900))
    chat.send("one")
    values["todo"] = ""
    chat.send("two")
    chat.send("three")
    assert sent(emulator).count("now empty") == 1


@pytest.mark.parametrize("bad", [lambda: 1 / 0, lambda: 42])
def test_a_failing_render_sends_and_loses_nothing(emulator, bad):
    renders = [bad, lambda: "fine"]
    chat = start(emulator, ANTHROPIC, Layer(id="flaky", render=lambda _: renders.pop(0)()))
    chat.note("keep me")
    with pytest.raises(LayerError, match="'flaky'"):
        chat.send("hi")
    assert not emulator.exchanges
    chat.send("hi")
    assert "keep me" in sent(emulator)


@pytest.mark.parametrize("model", MODELS)
def test_notes_wait_for_every_result_and_follow_them(emulator, model):
    chat = start(emulator, model)
    emulator.script(calling("grep", "read"))
    first, second = chat.send("go").tool_calls
    chat.note("tests pass now", reason="verify")
    with pytest.raises(ConversationError, match=second.id):
        chat.send([first.result("one")])
    chat.send([second.result("result two"), first.result("result one")])
    text = sent(emulator)
    assert text.index("result one") < text.index("result two") < text.index("tests pass now")
    assert [note.reason for note in events(chat, "ctx.note")] == ["verify"]
    assert reads_all(emulator)


@pytest.mark.parametrize(
    ("model", "in_result"),
    [
        (ANTHROPIC, False),
        ("anthropic:claude-haiku-4-5", True),
        ("openai:gpt-5.6-sol", False),
        ("openai:gpt-5.4", True),
        ("openai-chat:gpt-4.1", False),
        ("openai-chat:mistral-large", True),
        ("gemini:gemini-3.8-flash", True),
    ],
)
def test_the_carrier_of_a_mid_turn_note(emulator, model, in_result):
    chat = start(emulator, model)
    emulator.script(calling(), calling())
    chat.send("go")
    chat.note("a note")
    chat.send(results(chat))
    chat.send(results(chat))
    assert ("a note" in chat.messages[2].tool_results[0].text) is in_result
    assert chat.events[-1].verdict == "hit"


@pytest.mark.parametrize("model", MODELS)
def test_dynamic_system_is_a_second_block_and_a_declared_break(emulator, model):
    values = {"status": "one"}
    chat = start(emulator, model, live("status", values, priority=900), cache={"dynamic": "system"})
    emulator.script(calling())
    chat.send("go")
    values["status"] = "status two"
    chat.send(results(chat))
    (event,) = events(chat, "ctx.prefix.break")
    assert (event.declared, event.reason, event.location.index, event.location.layer) == (True, "dynamic", 1, "status")
    assert sent(emulator).count("status two") == 1
    assert emulator.exchanges[-1].cached_tokens > len(RULES) // 4 - 128


def todo(done):
    return "\n".join(f"- [{'x' if n < done else ' '}] implement and test part {n}" for n in range(20))


def test_a_small_change_to_a_long_layer_is_sent_as_lines_and_restated_in_time(emulator):
    values = {}
    chat = start(emulator, ANTHROPIC, live("todo", values, priority=900))
    for done in range(13):
        values["todo"] = todo(done)
        chat.send("next")
    notes = [message.parts[-1].text for message in chat.messages[::2]]
    assert [done for done, note in enumerate(notes) if todo(done) in note] == [0, 11]
    assert notes[1] == (
        '<warmprefix-note layer="todo">\nOnly these lines changed.\n'
        "Was: - [ ] implement and test part 0\nNow: - [x] implement and test part 0\n</warmprefix-note>"
    )
    rewound = chat.fork(at=4)
    rewound.send("next")
    assert todo(12) in rewound.messages[-2].parts[-1].text


@pytest.mark.parametrize(("wrapped", "on_change"), [(quote, "note"), (str, "restate")])
def test_quoted_or_restating_layers_are_always_whole(emulator, wrapped, on_change):
    values = {}
    chat = start(emulator, ANTHROPIC, live("x", values, priority=900, on_change=on_change))
    for done in range(2):
        values["x"] = wrapped(todo(done))
        chat.send("next")
        assert values["x"] in chat.messages[-2].parts[-1].text


def test_an_edit_to_long_rules_costs_its_lines_only_even_after_compaction(emulator):
    values = {"rules": RULES}
    chat = start(emulator, ANTHROPIC, layers=[live("rules", values)])
    chat.send("one")
    values["rules"] += "\nA new rule."
    chat.send("two")
    assert emulator.exchanges[-1].written_tokens < 60
    chat.compact(keep=0)
    chat.send("three")
    assert sent(emulator).count("Added: A new rule.") == 1
    assert breaks(chat) == [("compact", "messages")]


@pytest.mark.parametrize("text", ["Lighthouse.", "Lighthouse <warmprefix-note>.", "Lighthouse \ud800."])
def test_an_unchanged_layer_is_not_saved_again(emulator, text):
    chat = start(emulator, ANTHROPIC, Layer(id="memory", render=text))
    chat.send("one")
    saved = chat.dumps().count("Lighthouse")
    chat.send("two")
    assert chat.dumps().count("Lighthouse") == saved > 0
