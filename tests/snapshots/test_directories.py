"""Which names are written on Windows."""

from types import SimpleNamespace

import pytest

from skillpack.snapshots import directories


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(directories, "_ON_WINDOWS", True)
    held = SimpleNamespace(read=lambda file: b"Text.")
    return lambda path: directories.write_files(
        str(tmp_path), "skills/a", held, [SimpleNamespace(path=path, executable=False)]
    )


@pytest.mark.parametrize("path", ["../../bin/tool.sh", "../notes.md", "console.md", ".hidden/a.md"])
def test_a_skills_own_and_linked_files_are_written(write, tmp_path, path):
    write(path)
    assert next(tmp_path.rglob(path.rpartition("/")[2])).read_text() == "Text."


@pytest.mark.parametrize("path", ["a:b.md", "notes.", "dir /a.md", "aux.md", "NUL", "a\\b.md", "../../../outside.md"])
def test_a_name_that_would_lead_elsewhere_is_refused(write, tmp_path, path):
    with pytest.raises(OSError, match="cannot hold the name"):
        write(path)
    assert not list(tmp_path.iterdir())
