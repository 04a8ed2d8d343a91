"""The main job: a live repo, served and swapped under connected clients."""

import asyncio
import re
import threading

import pytest
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged

from tests.support.product import MODERN, REVISIONS, eventually, text, until, version_in
from tests.support.trees import Script, skill, skills, tarball, write

TOOLS, RESOURCES, PROMPTS = (f"notifications/{kind}/list_changed" for kind in ("tools", "resources", "prompts"))


async def names(client):
    return [entry["name"] for entry in (await client.call_tool("list_skills")).structured_content["skills"]]


@pytest.mark.anyio
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_pushes_reach_a_connected_client_with_one_notification_for_each_changed_list(
    product, host, transport, mode
):
    repo = host.repo(files=skills("alpha"))
    heard = []

    async def hear(message):
        if mode == "legacy":
            heard.append(message.method)

    async def listen(client, listening):
        methods = {ToolsListChanged: TOOLS, ResourcesListChanged: RESOURCES, PromptsListChanged: PROMPTS}
        async with client.listen(
            tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
        ) as events:
            listening.set()
            async for event in events:
                heard.append(methods[type(event)])

    async def expect(*methods):
        await asyncio.to_thread(until, lambda: len(heard) >= len(methods), f"{methods}, having heard {heard}")
        assert sorted(heard) == sorted(methods)
        heard.clear()

    async with product.client(transport, repo.url, "--poll", "0.05", mode=mode, message_handler=hear) as client:
        assert "alpha: Helps with alpha." in client.instructions
        assert (client.protocol_version == MODERN) == (mode == "auto")
        if mode == "auto":
            listener = asyncio.create_task(listen(client, listening := asyncio.Event()))
            await listening.wait()
        assert await names(client) == ["alpha"]

        repo.commit({**skills("beta"), "commands/ship.md": "Ship it."})
        await expect(TOOLS, RESOURCES, PROMPTS)
        assert await names(client) == ["alpha", "beta"]
        assert "beta: Helps with beta." in (await client.list_tools()).tools[1].description

        repo.commit({"skills/beta/SKILL.md": skill("beta", "Rewritten.")}, "Force-push", "--amend")
        await expect(RESOURCES)
        assert "Rewritten." in text(await client.call_tool("activate_skill", {"name": "beta"}))

        repo.commit({"skills/alpha/SKILL.md": None})
        await expect(TOOLS, RESOURCES)
        assert (await client.call_tool("activate_skill", {"name": "alpha"})).is_error

        repo.commit({"commands/ship.md": "Ship it now."})
        await expect(PROMPTS)
        if mode == "auto":
            listener.cancel()


def test_the_oldest_protocol_revision_is_notified_too(product, host):
    repo = host.repo(files=skills("alpha"))
    session = product.stdio(repo.url, "--poll", "0.05", revision="2025-06-18").open()
    assert session.hello["protocolVersion"] == "2025-06-18"
    assert session.names() == ["alpha"]
    repo.commit(skills("beta"))
    until(lambda: sorted(session.notifications) == [RESOURCES, TOOLS])


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_new_connection_gets_the_current_instructions(product, host, revision):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.05")
    assert "beta" not in server.session(revision).hello["instructions"]
    server.wait_for_revision(repo.commit(skills("beta")))
    assert "- beta: Helps with beta." in server.session(revision).hello["instructions"]


def test_an_idle_poll_fetches_and_rebuilds_nothing(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.05")
    before, sent = len(host.requests), host.sent
    until(lambda: len(host.requests) >= before + 20)
    assert len(host.packs()) == 1
    assert (host.sent - sent) / (len(host.requests) - before) < 300
    assert server.log().count("serving snapshot") == 1
    assert len(product.json("history", repo.url)["snapshots"]) == 1


def test_a_pinned_commit_stays_put_and_needs_no_network_once_cached(product, host):
    repo = host.repo(files=skills("alpha"))
    old = repo.git("rev-parse", "HEAD")
    repo.commit(skills("beta"))
    pinned = f"{repo.url}#{old}"
    assert product.names(pinned) == ["alpha"]
    repo.commit(skills("gamma"))
    asked = len(host.requests)
    server = product.serve(pinned, "--poll", "0.05")
    assert server.session().names() == ["alpha"]
    assert product.json("sync", pinned)["sources"][0]["revision"] == old
    assert len(host.requests) == asked


def test_a_cached_revision_never_stands_in_for_another_pin(product, host):
    repo = host.repo(files=skills("alpha"))
    product.run("sync", repo.url)
    newer = repo.commit(skills("beta"))
    host.fail()
    assert product.names(f"{repo.url}#{newer}", status=1) == []


def test_readers_see_no_error_and_no_mixed_reply_through_200_swaps(product, host):
    def files(number):
        return {
            **{f"{name}/SKILL.md": skill(name, f"round {number}", f"round {number}") for name in ("alpha", "beta")},
            "alpha/notes.md": f"round {number}",
        }

    repo = host.repo(files=files(0))
    server = product.serve(repo.url, "--poll", "0.01")
    first = version_in(server.session().activate("alpha"))
    done, rounds, faults = threading.Event(), set(), []

    def read(revision):
        session = server.session(revision)
        while not done.wait(0.01):
            listed, activated = text(session.call("list_skills")), session.activate("alpha")
            notes = text(session.call("read_resource", name="alpha", path="notes.md", version=version_in(activated)))
            if len(set(re.findall(r"round \d+", listed))) != 1 or f"\n{notes}\n" not in activated:
                faults.append((listed, activated, notes))
            rounds.add(notes)

    readers = [threading.Thread(target=read, args=(revision,)) for revision in REVISIONS[1:]]
    for reader in readers:
        reader.start()
    try:
        for number in range(1, 201):
            server.wait_for_revision(repo.commit(files(number)))
        assert all(reader.is_alive() for reader in readers)
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert faults == []
    assert len(rounds) > 20
    assert text(server.session().call("read_resource", name="alpha", path="notes.md", version=first)) == "round 0"


@pytest.mark.anyio
async def test_the_last_good_snapshot_outlives_its_remote(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.05")
    good = server.status()
    host.close()
    until(lambda: server.status()["sources"][0]["error"])
    assert "failing to sync" in server.session().activate("alpha")
    assert server.stop() == 0

    async with product.client("stdio", repo.url) as client:
        assert await names(client) == ["alpha"]

        async def diagnostics():
            return (await client.call_tool("list_skills")).structured_content.get("diagnostics")

        assert "may be stale" in (await eventually(diagnostics))[0]
    assert "cannot fetch" in product.run("sync", repo.url, status=1).stderr
    status = product.json("status", repo.url)
    assert status["snapshot"] == good["snapshot"]
    assert status["sources"][0]["revision"] == good["sources"][0]["revision"]
    assert status["sources"][0]["health"] == "stale"


def test_a_stale_notice_goes_when_the_source_recovers(product, host):
    server = product.serve(host.repo(files=skills("alpha")).url, "--poll", "0.05")
    session = server.session()
    healthy = session.activate("alpha")
    host.fail()
    until(lambda: "failing to sync" in session.activate("alpha"))
    host.recover()
    until(lambda: session.activate("alpha") == healthy)


@pytest.mark.parametrize("extra", [{}, {"commands/ship.md": "Ship."}])
def test_one_tree_has_one_snapshot_id_by_git_archive_and_folder(product, host, tmp_path, extra):
    files = {**skills("alpha", "beta"), "skills/alpha/run.sh": Script("echo hi\n"), **extra}
    places = [
        host.repo(files=files).url,
        host.publish("wrapped.tar.gz", tarball(files, "skills-1a2b3c/")),
        host.publish("bare.tar.xz", tarball(files, mode="w:xz")),
        write(tmp_path / "folder", files),
    ]
    ids = {product.json("sync", place)["snapshot"] for place in places}
    assert len(ids) == 1
    write(tmp_path / "folder", {"skills/alpha/run.sh": "echo hi\n"})
    assert product.json("sync", tmp_path / "folder")["snapshot"] not in ids


def test_a_hung_source_holds_up_no_other(product, host, tmp_path):
    repo = host.repo(files=skills("alpha"))
    host.hang()
    folder = write(tmp_path / "folder", skills("beta"))
    server = product.serve(repo.url, folder, ready=False)
    session = server.session()
    assert "Follow these steps." in session.activate("beta")
    assert "still on its first sync" in text(session.call("list_skills"))
    write(folder, skills("gamma"))
    until(lambda: session.names() == ["beta", "gamma"])
    assert server.get("/readyz").status_code == 503
    assert server.get("/healthz").status_code == 200
