import json
import runpy

import pytest
from fastapi.testclient import TestClient

from manual import reader_environment
from support import MODELS, ROOT, reads_all, sent
from warmprefix.toolkit import reset_memory

SCRIPT = str(ROOT / "docs/examples/chat_service.py")


def new_worker():
    reset_memory()
    return TestClient(runpy.run_path(SCRIPT)["app"])


def post(path, message, user="ann"):
    """The events of one answer, from a worker that has seen nothing before."""
    with new_worker() as worker:
        lines = worker.post(path, json={"message": message}, headers={"x-user": user}).text.splitlines()
    fields = [line.partition(": ")[2] for line in lines if line.startswith(("event:", "data:"))]
    return list(zip(fields[::2], map(json.loads, fields[1::2]), strict=True))


@pytest.mark.parametrize("model", MODELS)
def test_tenants_share_the_rules_and_any_worker_goes_on(emulator, tmp_path, monkeypatch, model):
    monkeypatch.setenv("MODEL", model)
    emulator.script("Yes, on the day of sale.")
    with reader_environment(emulator, tmp_path, monkeypatch):
        *texts, _ = post("/bakery/chats/1", "Can I get a refund?")
        assert "".join(text for _, text in texts) == "Yes, on the day of sale."

        _, usage = post("/garage/chats/1", "Can I get a refund?")[-1]
        assert usage["cached"] > 0.9 * usage["input"]
        assert ("Unused parts" in sent(emulator), "Cakes" in sent(emulator)) == (True, False)

        emulator.fail(400, "No")
        assert [event for event, _ in post("/bakery/chats/1", "LOST")] == ["error"]
        post("/bakery/chats/1", "When do you open?")
    assert [text in sent(emulator) for text in ("Cakes", "We open at six", "LOST")] == [True, True, False]
    assert reads_all(emulator, -1, 0)


def test_it_runs_without_a_key_and_refuses_bad_requests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODEL", raising=False)
    assert post("/bakery/chats/1", "Hello")[-1][0] == "done"
    assert new_worker().post("/nobody/chats/1", json={"message": "Hi"}).status_code == 404
    assert new_worker().post("/bakery/chats/1", json={"message": " "}).status_code == 422
    assert new_worker().delete("/bakery/chats", headers={"x-user": "a/b"}).status_code == 422
    assert new_worker().delete("/bakery/chats").json() == {"erased": 0}


def test_a_chat_stops_at_its_budget_and_a_user_can_be_erased(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.setenv("BUDGET", "0.001")
    for user, chat in (("ann", 1), ("ann", 2), ("anne", 1)):
        assert post(f"/bakery/chats/{chat}", f"I am {user}!", user)[-1][0] == "done"
    assert post("/bakery/chats/1", "More") == [("error", "BudgetError")]

    assert new_worker().delete("/bakery/chats", headers={"x-user": "ann"}).json() == {"erased": 2}
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert (b"I am ann!" in stored, b"I am anne!" in stored) == (False, True)
