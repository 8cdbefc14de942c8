"""The learner alone, on prompts that belong to no API."""

import random
from itertools import pairwise

import pytest

from warmprefix_optimize._learner import Block, Outline, Plan, Terms, hash_text

TERMS = Terms({300: 1.25, 3600: 2.0}, read_price=0.1, least_size=400, budget=4, reach=16, takes_cuts=True)
RULES = "\n".join(f"Rule {n} holds." for n in range(60))


def outline_of(*texts, own=None):
    """The first text is the system's. `own` gives the caller's markers, by block."""
    encoded = [text.encode() for text in texts]
    markers = own or {}
    blocks = [Block(hash_text(text, 1), len(text), True, 1, markers.get(n, ())) for n, text in enumerate(encoded)]
    return Outline(blocks, encoded.__getitem__, family=1, program=2, system_end=1, last_message_start=len(texts) - 1)


def send(outline, now=0, terms=TERMS):
    plan = Plan(outline, terms, now)
    plan.taken()
    return plan


def test_a_prefix_has_one_key_whether_it_ends_a_block_or_a_line():
    whole, longer = outline_of(RULES, "a\nb"), outline_of(RULES, "a\nb\n\nc")
    assert longer.key(whole.end) == whole.key(whole.end) != longer.key(longer.end)
    assert outline_of(RULES, "a\nbc").key(whole.end) is None


def test_an_entry_is_read_until_it_expires_and_a_read_renews_it():
    prompts = [outline_of(RULES, *map(str, range(count))) for count in range(1, 5)]
    plans = [send(prompt, now) for prompt, now in zip(prompts, (0, 299, 598, 899), strict=True)]
    assert [plan.read for plan in plans] == [None, prompts[0].end, prompts[1].end, None]


def test_an_entry_that_is_built_on_a_short_read_is_not_paid_for_an_hour():
    for now in (0, 400, 800):
        send(outline_of(RULES, f"Job {now}"), now, TERMS._replace(write_prices={300: 1.25}))
    send(outline_of(RULES, "Hi", own={0: (300,)}), 1200)
    plan = send(outline_of(RULES, "Hi", "OK", RULES), 1210)
    assert plan.read
    assert set(plan.markers.values()) == {300}


def test_a_failed_request_leaves_nothing_to_read():
    Plan(outline_of(RULES, "Hi"), TERMS, 0).failed()
    assert send(outline_of(RULES, "Hi")).read is None


def test_the_middle_of_a_long_history_is_found_again():
    history = [RULES, *(f"Message {n}" for n in range(400))]
    for end in range(2, 400, 2):
        send(outline_of(*history[:end]))
    assert send(outline_of(*history[:201], "Edited", *history[202:])).read.block in range(184, 201)


def test_a_growing_block_sheds_its_cuts_now_and_then():
    plans = [send(outline_of(RULES, "\n".join(["A step."] * count))) for count in range(1, 300)]
    assert max(len(plan.cuts) for plan in plans) == 200
    assert [plan.read.block for plan in plans[1:]].count(0) == 1


@pytest.mark.parametrize("seed", range(30))
def test_every_plan_is_one_that_a_provider_takes(seed):
    rng = random.Random(seed)
    words = ["", " ", "alpha " * 30, "beta " * 30, "It is 09:00.", "é" * 90]
    texts, now = [RULES, "Hi"], 0
    for _ in range(40):
        index = rng.choice([0, len(texts) - 1, rng.randrange(len(texts))])
        kept = texts[index].split("\n")[: rng.choice([1, 50, 1000, -1]) or 1] or ["Hi"]
        edited = "\n".join([*kept, *rng.choices(words, k=rng.randrange(4))])
        texts = rng.choice([[*texts, "OK", "Go on"], [*texts[:index], edited, *texts[index + 1 :]], texts[: index + 2]])
        stated = sorted(rng.choices([0, 300, 3600], k=rng.choice([0, 0, 1, 2, 4])), key=lambda each: each != 3600)
        own = dict(zip(sorted(rng.sample(range(len(texts)), min(len(stated), len(texts)))), stated, strict=False))
        now += rng.choice([1, 1, 400, 5000])
        outline = outline_of(*texts, own={block: (seconds,) for block, seconds in own.items()})

        plan = send(outline, now)

        lifetimes = list(plan.markers.values())
        assert len(lifetimes) <= 4
        assert lifetimes == sorted(lifetimes, reverse=True)
        assert all(plan.markers[outline.end_of(block)] == seconds for block, seconds in own.items() if seconds)
        assert all(place in plan.cuts for place in plan.markers if outline.is_cut(place))
        for block, text in enumerate(map(str.encode, texts)):
            ends = [0, *(cut.offset for cut in plan.cuts if cut.block == block), len(text)]
            assert all(text[start:end].decode().strip() for start, end in pairwise(ends))
            assert all(b"\n" in text[end - 1 : end + 1] for end in ends[1:-1])
