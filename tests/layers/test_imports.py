"""`@path` imports in a project's rules files."""

import pytest

from warmprefix.toolkit import reset_memory


def test_an_import_stands_before_the_file_that_has_the_last_word(render, save):
    save("CLAUDE.md", "@docs/style.md\nBut use tabs.")
    save("docs/style.md", "\ufeffUse spaces.\r\n写测试。\r\n")
    expected = "## From docs/style.md\nUse spaces.\n写测试。\n\n## From CLAUDE.md\n@docs/style.md\nBut use tabs."
    assert render("project_rules").endswith(expected)


@pytest.mark.parametrize(
    "written",
    [
        "@./docs/_my_style_.md",
        "See @docs/_my_style_.md, and obey it.",
        "Style (@docs/_my_style_.md).",
        "- Style\n  - **@docs/_my_style_.md**",
        "> # @docs/_my_style_.md#naming",
        "[@docs/_my_style_.md](docs/_my_style_.md)",
        "风格：@docs/_my_style_.md。请遵守",
        "<important>\n@docs/_my_style_.md\n</important>",
        "```\ncode\n```\n`<!--` @docs\\_my_style_.md",
        "@docs/../docs/_my_style_.md @docs/_my_style_.md",
        "@PROJECT/docs/_my_style_.md",
    ],
)
def test_imports_as_people_write_them(shown, save, project, written):
    save("docs/_my_style_.md", "Use spaces.")
    save("AGENTS.md", written.replace("PROJECT", str(project)))
    assert shown() == ["docs/_my_style_.md", "AGENTS.md"]


def test_any_text_file_can_be_imported(shown, save):
    names = ["README", "package.json", ".github/my rules.md", ".env.example"]
    for name in names:
        save(name, f"content of {name}")
    save("AGENTS.md", "@README @package.json @.github/my\\ rules.md @.env.example")
    assert shown() == [*names, "AGENTS.md"]


@pytest.mark.parametrize(
    "written",
    [
        "`@style.md` and ``a ` @style.md``",
        "```sh\n@style.md\n```",
        "- Example:\n\n  ~~~\n  @style.md\n  ~~~",
        "Example:\n\n    @style.md",
        "<!-- old:\n\n@style.md -->",
        "Write to help@style.md, not \\@style.md",
        "Ask @maintainers about @types/node, @docs, @~nobody/x and @" + "x" * 900,
    ],
    ids=range(7),
)
def test_what_is_no_import_stays_as_written_without_a_warning(render, save, caplog, written):
    save("style.md", "Use spaces.")
    save("docs/a.md", "In a folder.")
    save("AGENTS.md", written)
    assert render("project_rules").endswith(f"wins.\n\n## From AGENTS.md\n{written}")
    assert not caplog.messages


def test_paths_start_from_the_importing_file_and_cycles_end(shown, save, repository):
    save("app/AGENTS.md", "@../docs/a.md")
    save("docs/a.md", "@b.md @a.md @c.md")
    save("docs/b.md", "@a.md @../app/AGENTS.md @c.md")
    save("docs/c.md", "The end.")
    assert shown(folder="app") == ["docs/c.md", "docs/b.md", "docs/a.md", "app/AGENTS.md"]


def test_a_linked_rules_file_imports_from_where_it_really_is(shown, save, project):
    (project / "CLAUDE.md").symlink_to(save("docs/rules.md", "@style.md"))
    save("docs/style.md", "Use spaces.")
    assert shown() == ["docs/style.md", "CLAUDE.md"]


def test_rules_files_that_import_each_other_keep_their_order(shown, save):
    save("AGENTS.md", "First. See @CLAUDE.md")
    save("CLAUDE.md", "Second. See @AGENTS.md")
    assert shown() == ["AGENTS.md", "CLAUDE.md"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        *[(path, "outside the project") for path in ("../home/diary.md", "~/diary.md", "HOME/diary.md")],
        *[(path, "outside the project") for path in ("link.md", "linked/diary.md")],
        *[(path, "credentials") for path in (".env", "app/.env.local", ".git/config", "alias.md")],
        ("latin.md", "not UTF-8"),
        ("huge.md", "larger than 1 MiB"),
        ("absent.md", "no such file"),
        ("loop.md", "no such file"),
    ],
)
def test_an_import_that_cannot_be_followed_is_named_once(shown, save, project, home, caplog, path, reason):
    (home / "diary.md").write_text("private")
    for name in (".env", "app/.env.local", ".git/config"):
        save(name, "private")
    for link, target in {
        "link.md": home / "diary.md",
        "linked": home,
        "alias.md": ".env",
        "loop.md": "loop.md",
    }.items():
        (project / link).symlink_to(target)
    save("latin.md", "Règles".encode("cp1252"))
    save("huge.md", "x" * (2**20 + 1))
    save("good.md", "Use spaces.")
    path = path.replace("HOME", str(home))
    save("AGENTS.md", f"@{path} @good.md")

    assert shown() == shown() == ["good.md", "AGENTS.md"]
    (warning,) = caplog.messages
    assert f"@{path} in {project / 'AGENTS.md'}" in warning
    assert reason in warning
    reset_memory()
    shown()
    assert caplog.messages == [warning, warning]


def test_global_rules_import_nothing(render, home):
    (home / "rules.md").write_text("@more.md")
    (home / "more.md").write_text("More.")
    assert render("global_rules", global_rules=["~/rules.md"]).endswith("project\n\n## From rules.md\n@more.md")


def test_the_limit_of_depth(shown, save, caplog):
    save("AGENTS.md", "@1.md")
    for n in range(1, 13):
        save(f"{n}.md", f"@{n + 1}.md")
    assert shown() == [*(f"{n}.md" for n in range(10, 0, -1)), "AGENTS.md"]
    assert "more than 10 deep" in caplog.text


def test_the_limits_of_size_and_number(shown, save, caplog):
    for n in range(5):
        save(f"{n}.md", str(n) * 1_000_000)
    save("late.md", "Too late.")
    people = " ".join(f"@user{n}" for n in range(2000))
    save("AGENTS.md", f"@0.md @1.md @2.md @3.md @4.md {people} @late.md")
    assert shown() == ["0.md", "1.md", "2.md", "3.md", "AGENTS.md"]
    too_large, too_many = caplog.messages
    assert "over 4,000,000 characters" in too_large
    assert "over 2,000 @ mentions" in too_many


def test_an_edited_import_is_a_note_at_the_next_turn(open_chat, save, notes):
    save("CLAUDE.md", "@style.md")
    save("style.md", "Use spaces.")
    chat = open_chat()
    chat.send("one")
    save("style.md", "Use tabs.")
    chat.send("two")
    assert ["Use tabs." in note for note in notes(chat)] == [True]
    assert "ctx.prefix.break" not in {event.type for event in chat.events}
