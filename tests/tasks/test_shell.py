"""The commands in a prompt, run by real shells against a fake CLI."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warmprefix_tasks import Assignment, Chat, Comment, QuickCreate, TaskError, Tasks

FAKE_CLI = """#!/bin/sh
printf '%s\\0' "$@"
for last; do :; done
if [ -f "$last" ]; then cat "$last"; else cat; fi
exit "${ACME_STATUS:-0}"
"""
AWKWARD = [
    *("a b", "it's", 'say "hi"', "$(touch oops)", "`touch oops`", "x; touch oops", "'; touch oops; '", "$HOME"),
    *("*", "~", "=ls", "a\\", "#1", "> oops", "a && b", "{file}", "{a,b}", "!", "é　中文", "-rf", "--help", "-", "--"),
]


@pytest.fixture(scope="module")
def cli_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "acme").write_text(FAKE_CLI)
    (folder / "acme").chmod(0o755)
    return folder


@pytest.fixture(params=[name for name in ("sh", "bash", "zsh") if shutil.which(name)])
def shell(request, tmp_path, cli_folder):
    def run(line, **env):
        env = {"PATH": f"{cli_folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path), **env}
        done = subprocess.run([request.param, "-c", line], cwd=tmp_path, env=env, input=b"", capture_output=True)
        *arguments, body = done.stdout.decode().split("\0")
        return done.returncode, arguments, body

    return run


def lines(run):
    return [line[4:] for line in run.prompt.split("\n") if line.startswith("    ")]


@pytest.mark.parametrize("value", AWKWARD)
def test_a_reply_reaches_its_thread_and_only_its_body_file_is_removed(tasks, shell, tmp_path, value):
    (tmp_path / value).write_text("$(answer) 好", encoding="utf-8")
    (tmp_path / "bystander").touch()
    *_, reply = lines(tasks.run(Comment(issue=value, thread=value, text="Hi"), body_file=value))
    file = "./" + value if value.startswith("-") else value
    expected = ["comment", "add", f"--issue={value}", f"--parent={value}", "--body-file", file]
    assert shell(reply) == (0, expected, "$(answer) 好")
    assert os.listdir(tmp_path) == ["bystander"]  # noqa: PTH208


@pytest.mark.parametrize("slot", ["{channel}", '"{channel}"', "'{channel}'"])
def test_quotes_in_the_template_do_not_undo_ours(shell, tmp_path, slot):
    tasks = Tasks({"read_channel": f"acme -- {slot}"})
    for value in AWKWARD:
        (line,) = lines(tasks.run(Chat(text="Hi", channel=value), resume_failed=True))
        assert shell(line) == (0, ["--", value], "")
    assert not list(tmp_path.iterdir())


def test_any_id_is_one_argument(tasks, shell):
    @settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @given(st.text(st.sampled_from("'\"\\$`(){}[]*?~#&|;<>!=- é中a"), min_size=1).filter(str.strip))
    def check(value):
        assert shell(lines(tasks.run(Assignment(issue=value)))[0]) == (0, ["issue", "view", "--", value], "")

    check()


@pytest.mark.parametrize("kind", ["assignment", "comment", "wake_up", "quick_create"])
def test_clean_up_cannot_hide_a_failed_post(tasks, kinds, shell, tmp_path, kind):
    post = lines(tasks.run(kinds[kind]))[-1]
    (body := tmp_path / post.split()[-1]).write_text("Answer")
    assert shell(post, ACME_STATUS="3")[0] == 3
    assert body.read_text() == "Answer"
    assert shell(post)[0] == 0
    assert not body.exists()


def test_runs_that_share_a_folder_do_not_share_a_body_file(tasks):
    def body_file(task):
        return lines(tasks.run(task))[-1].split()[-1]

    comments = [Comment(issue="1", thread=thread, text=text) for thread in "ab" for text in ("Why?", "How?")]
    work = [*comments, Assignment(issue="1"), Assignment(issue="2")]
    assert len({body_file(task) for task in work}) == len(work)
    assert body_file(Assignment(issue="1")) == body_file(Assignment(issue="1"))


def test_runs_of_an_equal_task_differ_by_their_values(tasks):
    def body_file(**values):
        prompt = tasks.run(Assignment(issue="1"), **values).prompt
        return re.search(r"\.task-body-\w+\.md", prompt).group()

    runs = [{}, {"branch": "a"}, {"branch": "b"}, {"authorised_by": "a"}, {"parent_issue": "a"}, {"apps": ["a"]}]
    assert len({body_file(**values) for values in runs}) == len(runs)
    assert body_file(apps=["a"]) == body_file(apps=("a",), resume_failed=True)


def test_a_template_may_use_variables_json_and_standard_input(shell, tmp_path):
    template = """LANG=C acme --url "${URL}" --jq '{id: .id} | .id' 'new/{title}' < {file}"""
    tasks = Tasks({"create_issue": template, "clean_up": "mv -- {file} sent"})
    (tmp_path / "a b").write_text("Body")
    (line,) = lines(tasks.run(QuickCreate(text="A bug"), body_file="a b"))
    assert shell(line, URL="u v") == (0, ["--url", "u v", "--jq", "{id: .id} | .id", "new/TITLE"], "Body")
    assert (tmp_path / "sent").exists()


@pytest.mark.parametrize("template", ["acme view {issue}", "acme view --id {issue}", "acme view '{issue}/x'"])
def test_an_id_that_would_become_an_option_is_refused(commands, template):
    tasks = Tasks(commands | {"read_issue": template})
    assert "ENG-1" in lines(tasks.run(Assignment(issue="ENG-1")))[0]
    with pytest.raises(TaskError, match=r"'--force.*read as an option.*--option=\{issue\}"):
        tasks.run(Assignment(issue="--force"))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        *(
            (f"acme {{thread}} {{file}} {tail}", "one command")
            for tail in ("| cat", "; true", "|| true", "&", "# note", "\ntrue", "'open", '"$(id)"', "> log", "<<E")
        ),
        ("", "one command"),
        (["acme"], "one command"),
        ("acme {file}", r"lacks \{thread\}"),
        ("acme {thread} {file} {parent}", r"unknown placeholder \{parent\}"),
        ("{thread} {file}", "cannot quote"),
        ("A=1 B={thread} acme {file}", "cannot quote"),
        ("acme $URL/{thread} {file}", "cannot quote"),
    ],
)
def test_templates_that_cannot_be_made_safe_fail_at_once(template, message):
    with pytest.raises(TaskError, match=message):
        Tasks({"reply": template})


def test_a_misspelt_command_is_named():
    with pytest.raises(TaskError, match="Unknown command 'replay'"):
        Tasks({"replay": "acme"})


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("read_transcript", Chat(text="Hi", transcript="tr-9")),
        ("read_channel", Chat(text="Hi", channel="ch-3")),
        ("read_issue", Assignment(issue="ENG-1")),
        ("list_threads", Assignment(issue="ENG-1")),
    ],
)
def test_a_command_may_take_no_id(commands, name, task):
    tasks = Tasks(commands | {name: "acme current"})
    assert "acme current" in lines(tasks.run(task, resume_failed=True))
    assert "\n    acme current\n" in tasks.brief + "\n"


def test_a_post_may_take_no_id_but_needs_its_file(commands):
    tasks = Tasks(commands | {"post_comment": "acme post < {file}"})
    assert lines(tasks.run(Assignment(issue="1"), body_file="a.md"))[-1] == "acme post < a.md && rm -- a.md"
    with pytest.raises(TaskError, match=r"lacks \{file\}"):
        Tasks({"post_comment": "acme post"})


@pytest.mark.parametrize("misspelt", ["{{issue}}", "${issue}", "$issue", "{ issue }", "{issue"])
def test_a_misspelt_placeholder_does_not_pass_for_a_command_without_an_id(misspelt):
    with pytest.raises(TaskError, match=r"lacks \{issue\}"):
        Tasks({"read_issue": f"acme view {misspelt}"})
