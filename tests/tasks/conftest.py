import pytest

from warmprefix_tasks import Assignment, Chat, Comment, QuickCreate, Scheduled, Tasks, WakeUp


@pytest.fixture
def commands():
    return {
        "read_issue": "acme issue view -- {issue}",
        "list_threads": "acme thread list --issue={issue}",
        "read_thread": "acme thread view --issue={issue} -- {thread}",
        "post_comment": "acme comment add --issue={issue} --body-file {file}",
        "reply": "acme comment add --issue={issue} --parent={thread} --body-file {file}",
        "create_issue": "acme issue create --title={title} --body-file {file}",
        "read_channel": "acme channel history -- {channel}",
        "read_transcript": "acme transcript view -- {transcript}",
    }


@pytest.fixture
def tasks(commands):
    return Tasks(commands)


@pytest.fixture
def kinds():
    every = [
        Assignment(issue="ENG-41"),
        Comment(issue="ENG-42", thread="th-7", text="Does this cover SSO?\n\n请确认。"),
        Chat(text="What is left for the release?", channel="ch-3"),
        WakeUp(issue="ENG-43", goal="The fix is merged and CI is green.", trigger="CI run 88 finished."),
        Scheduled(text="Sum up the open bugs.", output_format="A table.", recipients=["#eng", "qa"], issue="ENG-44"),
        QuickCreate(text="Login hangs on slow networks", workspace={"projects": ["Café"], "labels": ["bug"]}),
    ]
    return {task.kind: task for task in every}
