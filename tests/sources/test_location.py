"""Locations, as people type, paste and mistype them."""

import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sources.errors import SourceError
from sources.location import parse

COMMIT, DIGEST = "a1" * 20, "b2" * 32
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=500)


@pytest.mark.parametrize(
    ("text", "kind", "url", "ref", "path"),
    [
        ("https://git.example.com/team/skills", "git", "https://git.example.com/team/skills", "", ""),
        ("https://gitlab.com/group/subgroup/repo/", "git", "https://gitlab.com/group/subgroup/repo", "", ""),
        (" HTTPS://h.example/a.git#v1:x/y/ \r\n", "git", "https://h.example/a.git", "v1", "x/y"),
        ("https://h.example:8443/a#pkg@1.0:skills/x", "git", "https://h.example:8443/a", "pkg@1.0", "skills/x"),
        ("https://h.example/a#:.\\x\\y", "git", "https://h.example/a", "", "x/y"),
        (f"github:org/repo#{COMMIT.upper()}", "git", "https://github.com/org/repo", COMMIT, ""),
        ("https://dev.azure.com/org/project/_git/repo", "git", "https://dev.azure.com/org/project/_git/repo", "", ""),
        (
            "https://o@h.example/p/_git/r?path=/x&version=GBa/b",
            "git",
            "https://h.example/p/_git/r",
            "refs/heads/a/b",
            "x",
        ),
        ("https://h.example/o/r/tree/a/b/c#readme", "git", "https://h.example/o/r", "a/b/c", ""),
        ("https://h.example/o/r/blob/main/x/SKILL.md#L3", "git", "https://h.example/o/r", "main/x", ""),
        (f"https://h.example/o/r/tree/{COMMIT}/my%20skills", "git", "https://h.example/o/r", COMMIT, "my skills"),
        ("https://h.example/g/s/r/-/tree/v1/x?ref_type=tags", "git", "https://h.example/g/s/r", "refs/tags/v1/x", ""),
        ("https://h.example/o/r/src/branch/main/x", "git", "https://h.example/o/r", "refs/heads/main/x", ""),
        ("https://bitbucket.org/o/r/src/main/x", "git", "https://bitbucket.org/o/r", "main/x", ""),
        ("git+https://h.example/a/b/tree/c", "git", "https://h.example/a/b/tree/c", "", ""),
        ("git+https://h.example/a.zip", "git", "https://h.example/a.zip", "", ""),
        ("git@h.example:org/repo.git#main:x", "git", "git@h.example:org/repo.git", "main", "x"),
        ("git+ssh://git@h.example:22/org/repo", "git", "ssh://git@h.example:22/org/repo", "", ""),
        ("git+work:org/repo", "git", "work:org/repo", "", ""),
        ("file:///srv/my%20repo#main", "git", "/srv/my repo", "main", ""),
        ("file:///srv/a.tgz", "archive", "/srv/a.tgz", "", ""),
        (
            f"https://h.example/A.ZIP?sig=1#sha256={DIGEST}:x",
            "archive",
            "https://h.example/A.ZIP",
            f"sha256={DIGEST}",
            "x",
        ),
        ("https://h.example/@scope/a/-/a.tgz", "archive", "https://h.example/@scope/a/-/a.tgz", "", ""),
        ("https://h.example:8443/%40o/a#a%40b:%40c", "git", "https://h.example:8443/%40o/a", "a@b", "@c"),
        ("https://me:p@ss w:rd@gitbox:8443/a", "git", "https://gitbox:8443/a", "", ""),
        ("https://gitbox/a#next@b:@org/x", "git", "https://gitbox/a", "next@b", "@org/x"),
        ("http://127.0.0.1:8080/@o/a#a@b", "git", "http://127.0.0.1:8080/@o/a", "a@b", ""),
        ("ssh://git@gitbox:2222/a#:@org/x", "git", "ssh://git@gitbox:2222/a", "", "@org/x"),
        ("git@gitbox:a#:@org/x", "git", "git@gitbox:a", "", "@org/x"),
        ("deploy@gitbox:org/a#pkg@1.2.3", "git", "deploy@gitbox:org/a", "pkg@1.2.3", ""),
        ("github:org/repo#:@org/x", "git", "https://github.com/org/repo", "", "@org/x"),
        ("node_modules/@org/skills#:@a/b", "folder", "/base/node_modules/@org/skills", "", "@a/b"),
        ("archive+https://h.example/tarball/main?sig=a%0A", "archive", "https://h.example/tarball/main", "", ""),
        (
            "http://h/.well-known/agent-skills/index.json",
            "index",
            "http://h/.well-known/agent-skills/index.json",
            "",
            "",
        ),
        ("team/skills#:x", "folder", "/base/team/skills", "", "x"),
        ("~/skills", "folder", os.path.expanduser("~/skills"), "", ""),
    ],
)
def test_each_form_of_location_is_understood(text, kind, url, ref, path):
    found = parse(text, base="/base")
    assert (found.kind, found.url, found.ref, found.path) == (kind, url, ref, path)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "give a URL"),
        ("~a\0b", "control character"),
        ("file:///a%00b", "control character"),
        ("https://h.example/o/r/tree/a%0Ab", "control character"),
        ("/srv/\udcff", "UTF-8"),
        ("git://h.example/a", "use https://"),
        ("github:org", "github:ORG/REPO"),
        ("https:/h.example/a", "mistyped"),
        ('"https://h.example/a"', "mistyped"),
        ("https://h.example:port/a", "host or port"),
        ("https://h.example:8443/@scope/a.tgz", "%40"),
        ("file://relative/a", "absolute"),
        ("ssh://-oProxyCommand=x@h.example/a", "git@host"),
        ("-F@h.example:a", "git@host"),
        ("https://h.example/a#:../x", "leaves its source"),
        ("https://h.example/o/r/tree/main/%2e%2e/x", "leaves its source"),
        ("https://h.example/a.zip#main", "sha256="),
        ("folder#main", "file://"),
        ("https://h.example/o/r/tree/main#v1", "repo's own address"),
    ],
)
def test_a_wrong_location_is_told_how_to_be_written(text, advice):
    with pytest.raises(SourceError, match=advice):
        parse(text)


@pytest.mark.parametrize("name", ["c#", "a@b.example:c", "http:notes", "notes.zip", "github:x"])
def test_a_folder_that_exists_is_a_folder_whatever_its_name(tmp_path, name):
    (tmp_path / name).mkdir()
    assert parse(name, base=str(tmp_path))[:2] == ("folder", str(tmp_path / name))


PIECES = (
    "https:// http:// ssh:// file:// git+ archive+ github: git@ h.example [ ] ::1 : / // \\ # ? @ % %00 %2f ~ .. - "
    ".git .zip /tree/ /blob/ /-/tree/ /_git/ version=GT sha256= 99999 a \u2100 \udcff \ud800 \0"
)


@SEEDED
@given(st.lists(st.sampled_from(PIECES.split()) | st.text(max_size=3), max_size=9).map("".join))
def test_any_text_is_refused_in_words_or_gives_a_location_that_stays_in_its_source(text):
    with suppress(SourceError):
        found = parse(text)
        assert ".." not in found.path.split("/")
        assert f"{found!r} {found.name} {found.identity}".encode()


@settings(SEEDED, max_examples=1500)
@given(
    start=st.sampled_from(["https://", "git+http://", "ssh://", "ftp://", "https:/", "htps//", "'https://", ""]),
    user=st.sampled_from(["user", "first.last", "me@corp.example", "CORP\\me", "corp/me", ""]),
    before=st.text("1a.:/\\?#@%[ ", max_size=4),
    after=st.text("1a.:/\\?#@%] ", max_size=4),
    host=st.sampled_from(["h.example", "h.example:8443", "10.0.0.1", "localhost:1", "gitbox", "box2:81", "[::1]"]),
    rest=st.sampled_from(["", "#v1", "/o/r", "/a.zip#v1", "/o/r/tree/a/b#v1", "/p/_git/r", "/o/r#:..", "/o/r#v1:x"]),
)
def test_no_password_shows_however_the_address_is_mistyped(start, user, before, after, host, rest):
    try:
        found = parse(f"{start}{user}:{before}CANARY{after}@{host}{rest}")
        shown = f"{found!r} {found.url} {found.name} {found.ref} {found.path}"
    except SourceError as error:
        shown = str(error)
    assert "canary" not in shown.lower()


@pytest.mark.parametrize(
    "text",
    [
        "CANARY@h.example/o/r",
        "CANARY@gitbox/o/r",
        "https//CANARY@h/o/r",
        "https://CANARY@/o/r",
        "https://a/CANARY@h/o/r",
    ],
)
def test_no_lone_token_shows_in_a_mistyped_address(text):
    with pytest.raises(SourceError) as caught:
        parse(text)
    assert "CANARY" not in str(caught.value)
