"""Stateless replicas, each with a cache of its own, that learn of a push at different times."""

import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.support.examples import KEY
from tests.support.product import REVISIONS, text, until, version_in
from tests.support.proxy import Proxy, replica_flags
from tests.support.trees import skill

NAMES = ["alpha", "beta", "gamma"]
NO_VERSION = "is not available. Call activate_skill again"
NO_CURSOR = "This cursor's snapshot is not held here. Start again without it."


def files(number):
    mark = f"round {number}"
    return {**{f"{name}/SKILL.md": skill(name, mark, mark) for name in NAMES}, "alpha/notes.md": mark}


@pytest.fixture
def repo(host):
    return host.repo(files=files(0))


@pytest.fixture
def replica(product, repo):
    def start(name, poll):
        arguments = (repo.url, *replica_flags(), "--poll", poll, "--cache-dir", product.home / name)
        return product.serve(*arguments, env={"SKILLPACK_API_KEY": KEY})

    return start


def read_notes(session, version):
    return text(session.call("read_resource", name="alpha", path="notes.md", version=version))


def load_skill(session):
    activated = session.activate("alpha")
    mark, notes = re.search(r"round \d+", activated)[0], read_notes(session, version_in(activated))
    assert notes == mark or NO_VERSION in notes
    return mark if notes == mark else NO_VERSION


def list_by_pages(session):
    listed, cursor = [], None
    for _ in NAMES:
        result = session.call("list_skills", limit=1, cursor=cursor)
        if result["isError"]:
            assert cursor and text(result) == NO_CURSOR
            return NO_CURSOR
        listed += result["structuredContent"]["skills"]
        cursor = result["structuredContent"].get("next_cursor")
    assert cursor is None
    assert listed == [{"name": name, "description": listed[0]["description"]} for name in NAMES]
    return listed[0]["description"]


def test_replicas_behind_nginx_give_no_wrong_reply_through_pushes_and_a_kill(product, repo, replica, tmp_path):
    replicas = [replica(name, poll) for name, poll in (("quick", "0.1"), ("doomed", "0.3"), ("slow", "1"))]
    quick, doomed, slow = replicas
    done, killed = threading.Event(), threading.Event()
    seen = {(revision, task): Counter() for revision in REVISIONS for task in (load_skill, list_by_pages)}

    def work(revision, task):
        session, cut_off = proxy.session(revision, KEY), 0
        assert "Mcp-Session-Id" not in session.headers
        while not done.wait(0.02):
            try:
                seen[revision, task][task(session)] += 1
            except httpx.RemoteProtocolError:  # No proxy can repeat a reply that it has begun to pass on.
                cut_off += 1
                assert killed.is_set() and cut_off == 1

    def all_have_seen(number):
        for worker in workers:
            assert not worker.done(), worker.result()
        return all(f"round {number}" in outcomes for outcomes in seen.values())

    unlimited = {"rate=200r/s": "rate=100000r/s"}
    with closing(Proxy(tmp_path / "proxy", replicas, unlimited)) as proxy, ThreadPoolExecutor(len(seen)) as pool:
        assert proxy.http.get("/status", headers={"Authorization": f"Bearer {'x' * 12_000}"}).status_code == 401
        workers = [pool.submit(work, *job) for job in seen]
        try:
            until(lambda: all_have_seen(0))
            for number in range(1, 17):
                revision = repo.commit(files(number))
                if number == 8:
                    shares = Counter(proxy.ports_used())
                    killed.set()
                    doomed.process.kill()
                quick.wait_for_revision(revision, KEY)
                if number % 4 == 0:  # The pushes between come too fast for the slower replicas to see them all.
                    until(lambda: all_have_seen(number))  # noqa: B023
        finally:
            done.set()
        for worker in workers:
            worker.result()

        assert min(shares[one.port] for one in replicas) > shares.total() / 4
        assert set(proxy.ports_used()[-10:]) == {quick.port, slow.port}
        survivors = [quick, slow, replica("doomed", "0.3")]
        for server in survivors:
            server.wait_for_revision(revision, KEY)
        assert {server.status(KEY)["snapshot"] for server in survivors} == {product.json("sync", repo.url)["snapshot"]}
        for session in (proxy.session(revision, KEY) for revision in REVISIONS):
            assert load_skill(session) == list_by_pages(session) == "round 16"

        assert proxy.http.get("/").status_code == 401
        assert "; secure" in proxy.http.post("/sign-in", data={"token": KEY}).headers["set-cookie"].lower()
        assert all("round 16" in proxy.http.get("/").text for _ in replicas)


def test_a_replica_that_is_behind_catches_up_or_says_what_to_do(host, repo, replica):
    ahead, behind, also_behind, frozen = (replica(*one) for one in (("a", "1h"), ("b", "1h"), ("c", "1h"), ("d", "0")))

    def push(number):
        """To the first replica alone. Returns a version and a cursor that only it holds."""
        revision = repo.commit(files(number))
        ahead.process.send_signal(signal.SIGHUP)
        ahead.wait_for_revision(revision, KEY)
        session = ahead.session(token=KEY)
        page = session.call("list_skills", limit=2)["structuredContent"]
        return version_in(session.activate("alpha")), page["next_cursor"]

    def next_page(server, cursor):
        return text(server.session(token=KEY).call("list_skills", cursor=cursor))

    def syncs():
        return sum(b"ls-refs" in seen.body for seen in host.requests) - len(host.packs())

    first_version = version_in(behind.session(token=KEY).activate("alpha"))
    (skipped_version, skipped_cursor), (version, cursor) = push(1), push(2)

    asked = len(host.requests)
    assert NO_VERSION in read_notes(frozen.session(token=KEY), version)
    assert next_page(frozen, cursor) == NO_CURSOR
    assert len(host.requests) == asked

    assert '{"name":"gamma","description":"round 2"}' in next_page(also_behind, cursor)
    assert next_page(also_behind, skipped_cursor) == NO_CURSOR

    session, before, started = behind.session(REVISIONS[0], KEY), syncs(), time.monotonic()
    assert read_notes(session, version) == "round 2"
    assert read_notes(session, first_version) == "round 0"
    for unknown in (skipped_version, *(f"{number:016x}" for number in range(50))):
        assert NO_VERSION in read_notes(session, unknown)
    assert 1 <= syncs() - before <= 1 + (time.monotonic() - started) // 5

    # The refusal that it gives until the next catch-up is due must not be repeated after it.
    version, _ = push(3)
    assert until(lambda: NO_VERSION not in (notes := read_notes(session, version)) and notes) == "round 3"

    version, _ = push(4)
    host.hang()
    assert NO_VERSION in read_notes(also_behind.session(token=KEY), version)
