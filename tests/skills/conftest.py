import pytest

from warmprefix_skills import Bundle


@pytest.fixture
def save(tmp_path):
    """Write a file under the test's folder."""

    def save(path, content):
        file = tmp_path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return save


@pytest.fixture
def bundle():
    def bundle(files=None, name="pdf", body="Use the script.", **more):
        text = f"---\nname: {name}\ndescription: Fill in forms.\n---\n{body}\n"
        return Bundle({"SKILL.md": text, **(files or {})}, **more)

    return bundle
