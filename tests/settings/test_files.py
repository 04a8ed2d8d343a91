import os

import pytest

from skillpack.errors import UsageError
from skillpack.settings.files import write_text


@pytest.mark.parametrize(("refusals", "content"), [(2, "new"), (1000, "old")])
def test_a_rename_that_is_refused_is_tried_again_for_a_while(tmp_path, monkeypatch, refusals, content):
    path, replace, calls = tmp_path / "file", os.replace, []
    path.write_text("old")

    def held_by_a_scanner(old, new):
        calls.append(path.read_text())
        if len(calls) <= refusals:
            raise PermissionError(13, "Access is denied")
        replace(old, new)

    monkeypatch.setattr(os, "replace", held_by_a_scanner)
    if content == "old":
        with pytest.raises(UsageError, match="Access is denied"):
            write_text(str(path), "new")
    else:
        write_text(str(path), "new")
    assert (set(calls), path.read_text(), os.listdir(tmp_path)) == ({"old"}, content, ["file"])
