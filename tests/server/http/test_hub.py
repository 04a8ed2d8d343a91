"""The downloads, and a laptop that tracks them."""

import hashlib
import io
import re
import tarfile
from urllib.parse import urljoin

import pytest

from tests.support.access import INSIDER, KEYS, OUTSIDER, TOKENS
from tests.support.product import Product, text, until
from tests.support.trees import Link, Script, needs_corpus, skill, skills, write

SNAPSHOT, INDEX = "/snapshot.tar.gz", "/.well-known/agent-skills/index.json"
GZIP = "application/gzip"
FIRST = {
    **skills("contested"),
    "skills/linker/SKILL.md": skill("linker", "[Guide](../../docs/guide.md), [peer](../peer/notes.md)"),
    "skills/linker/run.sh": Script("#!/bin/sh\n"),
    f"skills/linker/{'long-' * 30}/é 日本.bin": bytes(range(256)),
    "skills/linker/alias.md": Link("../../docs/guide.md"),
    "skills/peer/SKILL.md": skill("peer"),
    "skills/peer/notes.md": "The peer's notes.",
    "skills/wordy/SKILL.md": skill("wordy", description="Many words. " * 100),
    "skills/Needs_Repair/skill.md": "No frontmatter.\r\n",
    "skills/outer/SKILL.md": "---\nname: Outer Skill\n---\nOuter.",
    "skills/outer/inner/skill.md": "Inner, and [up](../SKILL.md).",
    "skills/outer/tests/sample/SKILL.md": skill("sample"),
    "skills/by-hand/SKILL.md": skill("by-hand", extra="disable-model-invocation: true\n"),
    "chat/skills/setup/SKILL.md": skill("setup", "For chat."),
    "mail/skills/setup/SKILL.md": skill("setup", "For mail."),
    ".claude/skills/peer/SKILL.md": skill("peer"),
    ".claude/skills/peer/notes.md": "The peer's notes.",
    ".claude/skills/aside/SKILL.md": skill("aside", "[Peer](../peer/notes.md)"),
    "plugin/.claude-plugin/plugin.json": "{}",
    "plugin/deep/skills/tooling/SKILL.md": skill("tooling", "Run ${CLAUDE_PLUGIN_ROOT}/bin/tool.py"),
    "plugin/bin/tool.py": Script("import helper\n"),
    "plugin/bin/helper.py": "",
    "docs/guide.md": "The guide.",
    "docs/unlinked.md": "Not for agents.",
    "commands/ship.md": "Ship $ARGUMENTS.",
    "commands/greet/COMMAND.md": "---\narguments: [{name: who, required: true}]\n---\nHello {{who}}.",
}
SECOND = {"skills/contested/SKILL.md": skill("contested", "The winner."), "commands/ship.md": "Ship it twice."}
SINGLE = {"SKILL.md": "At the top: ${CLAUDE_PLUGIN_ROOT}/data.txt, ../first/docs/guide.md", "data.txt": "Data."}


@pytest.fixture
def laptop(tmp_path):
    laptop = Product(tmp_path / "laptop")
    yield laptop
    laptop.close()


def everything(session):
    """Each skill with its version and its files' digests, and each prompt."""
    found = {}
    for method, key in (("skills/list", "skills"), ("resources/list", "resources"), ("prompts/list", "prompts")):
        page = {"nextCursor": None}
        while "nextCursor" in page:
            page = session.result(method, {"cursor": page["nextCursor"]} if page["nextCursor"] else {})
            found |= {(key, entry.get("uri") or entry["name"]): entry for entry in page[key]}
    return found


def track(laptop, server, token, path=SNAPSHOT):
    arguments = server.url + path, "--poll", "0.2"
    session = laptop.stdio(*arguments, env={"SKILLPACK_SOURCE_TOKEN": token}).open()
    until(session.names, "the laptop's first sync")
    return session


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {member.name: (member.mode, tar.extractfile(member).read()) for member in tar}


def test_a_laptop_with_one_token_gets_what_the_hub_serves_and_follows_it(product, laptop, host):
    first = host.repo("first", FIRST)
    sources = [
        {"name": "first", "url": first.url},
        {"name": "second", "url": write(product.home / "second", SECOND), "groups": ["sre"]},
        {"name": "single", "url": write(product.home / "Single Skill", SINGLE)},
    ]
    server = product.serve(product.config({"poll": 0.2, "sources": sources, "auth": {"tokens": TOKENS}}), env=KEYS)
    hub, local = server.session("2025-11-25", INSIDER), track(laptop, server, INSIDER)
    assert {"first/contested", "mail/setup", "needs-repair", "inner", "single-skill"} <= set(hub.names())
    assert everything(local) == everything(hub)
    for name, path, content in (
        ("linker", "../../docs/guide.md", "The guide."),
        ("linker", "../peer/notes.md", "The peer's notes."),
        ("aside", "../peer/notes.md", "The peer's notes."),
        ("tooling", "../../../bin/tool.py", "import helper\n"),
    ):
        assert [text(one.call("read_resource", name=name, path=path)) for one in (hub, local)] == [content] * 2
    for name in ("ship", "first/ship", "greet", "by-hand"):
        asked = {"name": name, "arguments": {"who": "you", "arguments": "this"}}
        assert local.result("prompts/get", asked) == hub.result("prompts/get", asked)

    files = members(server.get(SNAPSHOT, INSIDER).content)
    assert {path.partition("/")[0] for path in files} == {"skillpack"}
    assert files["skillpack/first/skills/linker/run.sh"] == (0o755, b"#!/bin/sh\n")
    assert "skillpack/first/docs/unlinked.md" not in files

    response = server.get(INDEX, INSIDER)
    entries = {entry["name"]: entry for entry in response.json()["skills"]}
    assert len(entries) == len(hub.names()) + 1 and {"first-contested", "mail-setup", "by-hand"} <= entries.keys()
    for entry in entries.values():
        entry["data"] = (fetched := server.get(address := urljoin(INDEX, entry["url"]), INSIDER)).content
        assert fetched.headers["content-type"].startswith({"skill-md": "text/markdown", "archive": GZIP}[entry["type"]])
        head = server.http.head(address, headers={"Authorization": f"Bearer {INSIDER}"})
        assert (head.status_code, int(head.headers["content-length"])) == (200, len(entry["data"]))
        assert (
            re.fullmatch(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", entry["name"]) and 0 < len(entry["description"]) <= 1024
        )
        assert entry["digest"] == f"sha256:{hashlib.sha256(entry['data']).hexdigest()}"
    assert response.headers["content-type"] == "application/json"
    for absent in ("peer/SKILL.md", "0/nobody.tar.gz", "nonsense/peer/SKILL.md", entries["peer"]["url"] + "/notes.md"):
        assert server.get(urljoin(INDEX, absent), INSIDER).status_code == 404, absent
    assert set(members(entries["peer"]["data"])) == {"SKILL.md", "notes.md"}
    by_index = laptop.names(server.url + INDEX, env={"SKILLPACK_SOURCE_TOKEN": OUTSIDER})
    assert {"contested", "linker", "needs-repair"} <= set(by_index)

    first.commit({"skills/peer/notes.md": "Newer notes.", "skills/linker/SKILL.md": None, **skills("fresh")})
    until(lambda: "fresh" in local.names(), "the push to reach the laptop")
    assert everything(local) == everything(hub)
    assert server.get(urljoin(INDEX, entries["peer"]["url"]), INSIDER).content == entries["peer"]["data"]


def test_downloads_wait_for_every_source_and_are_alike_on_replicas_with_a_tag_for_each_view(product, laptop, host):
    first, second = host.repo("first", FIRST), host.repo("second", SECOND)
    sources = [{"url": first.url}, {"url": second.url, "groups": ["sre"]}]
    config = product.config({"poll": 0.2, "sources": sources, "auth": {"tokens": TOKENS}})
    host.intercept = lambda handler: handler.path.startswith("/second") and handler.answer(500)
    server = product.serve(config, env=KEYS, ready=False)
    until(lambda: server.get(SNAPSHOT, OUTSIDER).status_code == 200, "the outsider's one source")
    assert [server.get(path, INSIDER).status_code for path in ("/readyz", SNAPSHOT, INDEX)] == [503] * 3
    host.recover()
    replica = laptop.serve(config, env=KEYS | {"TZ": "Asia/Tokyo"})
    until(lambda: server.get("/readyz").status_code == 200)

    tags = {}
    for key in [(path, token) for path in (SNAPSHOT, INDEX) for token in (INSIDER, OUTSIDER)]:
        response = server.get(*key)
        tag = tags[key] = response.headers["etag"]
        unchanged = replica.get(*key, headers={"If-None-Match": f'"other", W/{tag}'})
        assert (unchanged.status_code, unchanged.headers["etag"]) == (304, tag)
        assert replica.get(*key).content == response.content
        head = server.http.head(key[0], headers={"Authorization": f"Bearer {key[1]}"})
        assert int(head.headers["content-length"]) == len(response.content)
    assert len(set(tags.values())) == 4

    server.wait_for_revision(second.commit(skills("more")), INSIDER)
    for (path, token), tag in tags.items():
        assert server.get(path, token, headers={"If-None-Match": tag}).status_code == (200 if token == INSIDER else 304)


@needs_corpus
def test_a_laptop_gets_the_same_skills_and_commands_from_a_hub_of_real_repos(product, laptop, corpus):
    repos = sorted(path for path in corpus.iterdir() if path.is_dir())
    server = product.serve(*repos, "--poll", "0", env={"SKILLPACK_API_KEY": "key"})
    served = everything(server.session("2025-11-25", "key"))
    assert len(served) > 3000
    tracked = everything(track(laptop, server, "key"))
    assert [key for key in served | tracked if served.get(key) != tracked.get(key)] == []


def test_a_laptop_is_told_while_its_hub_is_stale_and_still_gets_its_other_pushes(product, laptop, host, tmp_path):
    repo, folder = host.repo(files=skills("alpha")), write(tmp_path / "folder", skills("beta"))
    hub = product.serve(repo.url, folder, "--poll", "0.05")
    session = laptop.stdio(hub.url + SNAPSHOT, "--poll", "0.05").open()
    assert "stale" not in session.activate("alpha")
    host.fail()
    until(lambda: "a source of that hub is failing" in session.activate("alpha"))
    notice = session.activate("alpha")
    write(folder, skills("gamma"))
    until(lambda: "gamma" in session.names())
    assert session.activate("alpha") == notice
    assert "last synced" not in notice
    for together in [laptop.stdio(hub.url + INDEX) for _ in range(3)]:
        assert "may be stale" in together.open().activate("alpha")
    host.recover()
    until(lambda: "stale" not in session.activate("alpha"))
