import os

import pytest

from warmprefix_skills import Bundle, Skill, SkillError, Skills

CLEAN = "---\nname: résumé\ndescription: Un CV. 撰写简历。\nallowed-tools: Read, Grep\n---\n\n# 步骤\n\n---\nÉcris.\n"


def parse(front):
    return Bundle({"SKILL.md": f"---\n{front}\n---\nBody"}, name="folder").skill


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.rstrip(),
        CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("résumé", "re\u0301sume\u0301"),
        CLEAN.replace("description: ", "Description："),
        CLEAN.replace(": ", ":\t"),
    ],
    ids=range(9),
)
def test_files_as_people_save_them(tmp_path, save, saved):
    save("简历/SKILL.md", saved)
    expected = Skill("résumé", "Un CV. 撰写简历。", ("Read", "Grep"), "# 步骤\n\n---\nÉcris.")
    assert Skills(tmp_path).available() == Skills(tmp_path / "简历").available() == [expected]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: a PDF arrives. Also: forms", None),
        ("Fix issue #12 in C# code", None),
        ("[Beta] Fill {forms} & *more*", None),
        ('"Ship it" means: deploy', None),
        ("`git` help, 100%", None),
        ("yes", None),
        ('"Say \\"hi\\": twice" # why', 'Say "hi": twice'),
        ("'It''s fine'", "It's fine"),
        (">-\n  Folded: one\n  name: two", "Folded: one name: two"),
        ("|\n  # One\n\n  Two", "# One Two"),
        ("Starts here\n  and: goes on\nhttps://example.com too", "Starts here and: goes on https://example.com too"),
        ("\n  On the next line", "On the next line"),
        ('"A\\n# Forged\\e[0m"', "A # Forged [0m"),
    ],
)
def test_descriptions(written, meant):
    assert parse(f"description: {written}\n# A comment\nlicense: MIT").description == (meant or written)


@pytest.mark.parametrize(
    "written",
    [
        "Read Bash(git add:*)",
        "Read, Bash(git add:*)",
        "[Read, 'Bash(git add:*)']",
        "\n  - Read\n  - Bash(git add:*)",
        "\n- Read # for forms\n- Bash(git add:*)",
    ],
)
def test_preferred_tools(written):
    assert parse(f"allowed-tools: {written}\ndescription: x").tools == ("Read", "Bash(git add:*)")


def test_names_and_keys_that_we_do_not_use():
    assert parse("description: x\nargument-hint: [a] [b]\nmetadata:\n  name: other").name == "folder"
    assert parse("name: 2048 # a game\ndescription: x").name == "2048"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# Just Markdown", "no front matter"),
        ("---\ndescription: never closed", "no front matter"),
        ("---\nname: x\n---", "no description"),
        ("---\ndescription: a\ndescription: b\n---", "description once"),
        (f"---\ndescription: {'x' * 9000}\n---", "at most 8,192"),
        ("---\nname: [a]\ndescription: x\n---", "needs a name"),
        (f"---\nname: {'[' * 1000}\ndescription: x\n---", "needs a name"),
        ("---\ndescription: x\nallowed-tools: [[a]]\n---", "allowed-tools"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("gb18030"), "Save it as UTF-8"),
        (CLEAN + "x" * 2**20, "larger than 1 MiB"),
    ],
    ids=range(11),
)
def test_a_broken_skill_is_named_once_and_the_rest_work(tmp_path, save, caplog, content, message):
    save("good/SKILL.md", CLEAN)
    broken = save("broken/SKILL.md", content)
    for _ in range(2):
        assert [skill.name for skill in Skills(tmp_path).available()] == ["résumé"]
    (warning,) = caplog.messages
    assert str(broken) in warning
    assert message in warning
    with pytest.raises(SkillError, match=message):
        Bundle.from_folder(broken.parent)


def test_a_skill_folder_may_be_a_link_but_its_files_may_not_leave_it(tmp_path, save, caplog):
    shared = save("shared/cv/SKILL.md", CLEAN)
    for name in ("leaky", "pipe"):
        (tmp_path / "skills" / name).mkdir(parents=True)
    (tmp_path / "skills/cv").symlink_to(shared.parent)
    (tmp_path / "skills/leaky/SKILL.md").symlink_to(shared)
    os.mkfifo(tmp_path / "skills/pipe/SKILL.md")
    assert len(Skills(tmp_path / "skills").available()) == 1
    assert "leads outside" in caplog.messages[0]
    assert "not a plain file" in caplog.messages[1]


def test_bundles_win_then_earlier_folders_and_twins_in_one_folder_are_reported(tmp_path, save, bundle, caplog):
    for path in ("a/pdf", "a/pdf copy", "b/pdf"):
        save(f"{path}/SKILL.md", f"---\nname: pdf\ndescription: {path}\n---")
    folders = [tmp_path / "a", tmp_path / "b"]
    assert [skill.description for skill in Skills(folders).available()] == ["a/pdf"]
    assert Skills(folders, bundles=[bundle()]).available() == [bundle().skill]
    assert "both named pdf" in caplog.text


def test_a_named_folder_must_exist_and_be_of_a_sane_size(tmp_path):
    with pytest.raises(SkillError, match="does not exist"):
        Skills(tmp_path / "skils")
    for n in range(2001):
        (tmp_path / str(n)).mkdir()
    with pytest.raises(SkillError, match="more than 2,000"):
        Skills(tmp_path).available()


def names(folder):
    return [skill.name for skill in Skills(folder).available()]


def test_skills_are_found_in_category_folders_but_not_inside_a_skill(tmp_path, save, caplog):
    found = ["bake", "garden/prune", "garden/trees/fruit/graft"]
    passed_over = ["bake/templates/starter", "garden/.archive/old", "garden/node_modules/dependency"]
    for path in [*found, *passed_over]:
        save(f"{path}/SKILL.md", "---\ndescription: x\n---")
    save("garden/images/logo.png", b"")
    assert names(tmp_path) == ["bake", "graft", "prune"]
    assert not caplog.messages


def test_the_shallower_of_two_skills_wins(tmp_path, save, caplog):
    for path in ("archive/pdf", "pdf"):
        save(f"{path}/SKILL.md", f"---\ndescription: {path}\n---")
    assert [skill.description for skill in Skills(tmp_path).available()] == ["pdf"]
    assert "both named pdf" in caplog.text


def test_a_category_may_be_a_link_even_in_a_circle(tmp_path, save, caplog):
    pdf = save("checkout/pdf/SKILL.md", "---\ndescription: x\n---").parent
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/office").symlink_to(pdf.parent)
    (tmp_path / "skills/pdf").symlink_to(pdf)
    (tmp_path / "checkout/again").symlink_to(pdf.parent)
    assert names(tmp_path / "skills") == ["pdf"]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("path", "message"),
    [("empty/notes.md", "no skill is below"), ("a/" * 9 + "SKILL.md", "only 8 folders deep")],
)
def test_a_folder_that_gives_no_skill_is_named(tmp_path, save, caplog, path, message):
    save(path, CLEAN)
    assert names(tmp_path) == []
    assert message in caplog.text


def test_a_large_tree_beside_the_skills_is_cut_short_and_stops_nothing(tmp_path, save, caplog, monkeypatch):
    monkeypatch.setattr("warmprefix_skills._catalog.MAX_SEARCHED_FOLDERS", 5)
    save("z/SKILL.md", CLEAN)
    for n in range(6):
        save(f"data/{n}/row.csv", "")
    assert names(tmp_path) == ["résumé"]
    assert "Only 5 folders" in caplog.text


@pytest.mark.parametrize(
    ("value", "user_only"),
    [
        *[(value, True) for value in ("true", "True", "'true'", "yes", "true # it deploys", "ture", "[true]")],
        *[(value, False) for value in ("false", "False", '"false"', "no # for now", "")],
    ],
)
def test_anything_but_a_clear_no_keeps_a_skill_for_the_user(value, user_only):
    assert parse(f"disable-model-invocation: {value}\ndescription: x").user_only is user_only


@pytest.mark.parametrize(
    ("policy", "user_only"),
    [
        ("interface:\n  display_name: CV\npolicy:\n  allow_implicit_invocation: false\n", True),
        ("\ufeffpolicy:\r\n  allow_implicit_invocation: False\r\n", True),
        ("policy: {allow_implicit_invocation: false}", True),
        ("policy:\n  allow_implicit_invocation: true\n", False),
        ("policy:\n  # allow_implicit_invocation: false\n", False),
        ("interface: [unclosed\npolicy:\n\tallow_implicit_invocation: false", True),
        ("policy:\n  allow_implicit_invocation:  # It deploys.\n    false\n", True),
        ("policy:\r\n  allow_implicit_invocation: false\r\n".encode("utf-16"), True),
    ],
)
def test_a_skill_written_for_codex_says_so_in_its_policy_file(tmp_path, save, policy, user_only):
    save("SKILL.md", CLEAN)
    save("agents/openai.yaml", policy)
    assert Skills(tmp_path).available() == [Bundle.from_folder(tmp_path).skill]
    assert Bundle.from_folder(tmp_path).skill.user_only is user_only
