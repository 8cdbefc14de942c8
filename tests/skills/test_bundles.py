import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest
from pydantic import ValidationError

from interrupting import interrupted
from warmprefix_skills import Bundle, BundleCache, SkillError, SkillRef, linked_skills

TEXT = "---\ndescription: Rédige. 写。\n---\nBody\n"


def reference(bundle, id="s1", source="workspace"):
    return SkillRef(id=id, source=source, hash=bundle.hash)


def test_the_hash_is_the_documented_one_whatever_the_order_or_editor():
    def sha(text):
        return hashlib.sha256(text.encode()).hexdigest()

    expected = "sha256-v1:" + sha(f"cv\n{sha(TEXT)} - SKILL.md\n{sha('echo')} x bin/é.sh\n")
    for text in (TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")):
        assert Bundle({"bin/é.sh": b"echo", "SKILL.md": text}, executable=["bin/é.sh"], name="cv").hash == expected


def test_the_hash_covers_content_paths_and_modes(bundle):
    variants = [bundle(files) for files in ({}, {"a": ""}, {"a": "b"}, {"ab": ""}, {"b": "b"})]
    variants += [bundle({"a": "b"}, executable=["a"]), bundle(body="Other")]
    assert len({each.hash for each in variants}) == len(variants)


def test_a_bundle_cannot_change_after_it_was_hashed(bundle):
    with pytest.raises(TypeError):
        bundle().files["a"] = b""
    with pytest.raises(AttributeError):
        bundle().files = {}


def test_from_folder_keeps_modes_drops_litter_and_refuses_escaping_links(tmp_path, save):
    save("cv/SKILL.md", TEXT)
    save("cv/bin/run", "echo").chmod(0o755)
    for litter in (".git/config", ".DS_Store", "bin/__pycache__/a.pyc"):
        save(f"cv/{litter}", "x")
    expected = Bundle({"SKILL.md": TEXT, "bin/run": "echo"}, executable=["bin/run"], name="cv")
    assert Bundle.from_folder(tmp_path / "cv").hash == expected.hash
    (tmp_path / "cv/link").symlink_to(save("secret", "private"))
    with pytest.raises(SkillError, match="leads outside"):
        Bundle.from_folder(tmp_path / "cv")
    with pytest.raises(SkillError, match=r"has no SKILL\.md"):
        Bundle.from_folder(tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "a/../../x", "/x", "a//b", "./a", "", "a/", "..\\x", "C:x", "a\0", "a\nb", ".. ", "NUL.txt"),
        *(".git/config", "a/.GIT/x", ".warmprefix.json", "x" * 256, "a/" * 32 + "b", "\ud800", 7),
    ],
    ids=ascii,
)
def test_unsafe_paths_are_refused(bundle, path):
    with pytest.raises(SkillError, match="unsafe"):
        bundle({path: "x"})


@pytest.mark.parametrize("paths", [["skill.md"], ["a", "A/b"], ["é", "e\u0301"]])
def test_paths_that_collide_on_some_file_system_are_refused(bundle, paths):
    with pytest.raises(SkillError, match="Rename one"):
        bundle(dict.fromkeys(paths, "x"))


def test_size_limits(bundle, tmp_path, save):
    assert len(bundle({str(n): "" for n in range(1999)}).files) == 2000
    with pytest.raises(SkillError, match="at most 2,000 files"):
        bundle({str(n): "" for n in range(2000)})
    with pytest.raises(SkillError, match="64 MiB"):
        bundle(dict.fromkeys(map(str, range(64)), bytes(2**20)))
    with save("SKILL.md", TEXT).with_name("sparse").open("wb") as file:
        file.truncate(2**32)
    with pytest.raises(SkillError, match="64 MiB"):
        Bundle.from_folder(tmp_path)


def test_a_reference_carries_an_id_a_source_and_a_hash_only(bundle):
    fields = {"id": "s1", "source": "workspace", "hash": bundle().hash}
    assert SkillRef(**fields).model_dump() == fields
    for wrong in ({"hash": ""}, {"hash": "abc"}, {"content": "x"}):
        with pytest.raises(ValidationError):
            SkillRef(**fields | wrong)


def test_a_bundle_is_fetched_once_for_each_reference(bundle):
    fetched, start = [], threading.Barrier(6)

    def resolve(ref):
        fetched.append(ref.source)
        threading.Event().wait(0.02)  # Long enough for the other threads to miss too.
        return bundle()

    def get(_):
        start.wait()
        return cache.get(reference(bundle()))

    cache = BundleCache(resolve)
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(get, range(6)))) == 1
    cache.get(reference(bundle(), source="other tenant"))
    assert fetched == ["workspace", "other tenant"]


def test_failures_and_wrong_bundles_are_not_cached(bundle):
    good = bundle({"run": "echo"})
    answers = [good, None, bundle({"run": "changed"})]
    cache = BundleCache(lambda ref: answers.pop())
    for message in ("'s1' from 'workspace' has the hash", "Return a Bundle"):
        with pytest.raises(SkillError, match=message):
            cache.get(reference(good))
    assert cache.get(reference(good)) is good
    with pytest.raises(IndexError):
        cache.get(reference(good, id="s2"))


def test_the_cache_works_after_ctrl_c_at_any_call_in_a_fetch(bundle):
    def calls_cachetools(frame, event):
        return event == "call" and frame.f_globals["__name__"].startswith("cachetools")

    store = {id: bundle({"x": id * 600}) for id in "abc"}
    refs = {id: reference(store[id], id) for id in store}
    for nth in count():
        cache = BundleCache(lambda ref: store[ref.id], max_bytes=1000)
        cache.get(refs["a"])
        if not interrupted(partial(cache.get, refs["b"]), nth + 1, calls_cachetools):
            break

        assert [cache.get(refs[id]) for id in "cabc"] == [store[id] for id in "cabc"]
    assert nth > 5


def test_the_cache_is_bounded_by_bytes(bundle):
    store, fetched = {id: bundle({"x": id * size}) for id, size in (("a", 600), ("b", 600), ("c", 2000))}, []
    cache = BundleCache(lambda ref: fetched.append(ref.id) or store[ref.id], max_bytes=1000)
    for id in "aabaccaa":
        assert cache.get(reference(store[id], id)) is store[id]
    assert "".join(fetched) == "abacc"


@pytest.mark.parametrize(
    ("comment", "ids"),
    [
        ("[/b](slash://skill/s2), **[/a](slash://skill/s1)**\r\n- [/b](slash://skill/s2)", ["s2", "s1"]),
        ("请用[/简历](slash://skill/简历)。", ["简历"]),
        (r"<p>[/a\[1\]](slash://skill/s1)</p>", ["s1"]),
        ("[/a](slash://skill/not-mine) [/a](slash://skill/)", []),
        ("`[/a](slash://skill/s1)`\n```\n[/b](slash://skill/s2)\n```", []),
        ("\ufeff~~~\r\n[/a](slash://skill/s1)\r\n~~~\r\n[/b](slash://skill/s2)", ["s2"]),
        ("A stray `\r\n\r\n[/a](slash://skill/%E7%AE%80%E5%8E%86) and ``a ` [/b](slash://skill/s2)``", ["简历"]),
        ("[a](slash://skill/s1) ![/a](slash://skill/s1) [/a](slash://user/s1) slash://skill/s1", []),
    ],
)
def test_links_become_references(bundle, comment, ids):
    known = {id: reference(bundle(), id) for id in ("s1", "s2", "简历")}
    assert linked_skills(comment, known.get) == [known[id] for id in ids]


def test_comment_limits():
    with pytest.raises(SkillError, match="more than 100"):
        linked_skills(" ".join(f"[/a](slash://skill/{n})" for n in range(101)), {}.get)
    with pytest.raises(SkillError, match="longer than"):
        linked_skills("x" * 250_001, {}.get)
