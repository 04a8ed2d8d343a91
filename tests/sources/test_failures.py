"""Hosts that misbehave: the deadline holds, the last good revision stays, and the next poll recovers."""

import itertools
import re
import signal
import time
from email.utils import formatdate

import psutil
import pytest

from tests.support.network import by_path, sends
from tests.support.product import PATIENCE, until
from tests.support.syncing import configure, expect, failure
from tests.support.trees import skill, skills, tarball


def trickle(handler):
    handler.answer(200, b"", {"Content-Length": 10**6, "Content-Type": "application/x-git-upload-pack-advertisement"})
    while not handler.server.owner.closed.wait(0.1):
        handler.wfile.write(b"1")
    return True


def spoil(change, *, keep_length=False):
    """Changes the reply that holds a pack."""

    def intercept(handler):
        status, body, headers = handler.normal_reply()
        if b"PACK" in body:
            headers, body = headers | ({"Content-Length": len(body)} if keep_length else {}), change(body)
        return handler.answer(status, body, headers)

    return intercept


def test_the_last_good_revision_is_served_through_each_failure_and_the_next_poll_recovers(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.02")
    session = server.session()
    failures = {
        "HTTP 500": lambda handler: handler.answer(500),
        "complete message": spoil(lambda body: body[:-60], keep_length=True),
        "HTTP 404": lambda handler: handler.answer(404),
        "transfer broke off": spoil(lambda body: body[:-60]),
        "malformed pack": spoil(lambda body: body.replace(b"PACK\0\0\0\2\0", b"PACK\0\0\0\2\1")),
        "disconnected": lambda handler: True,
    }
    for number, (words, intercept) in enumerate(failures.items()):
        good, host.intercept = session.names(), intercept
        pushed = repo.commit(skills(f"skill-{number}"))
        until(lambda: words in failure(server), words)  # noqa: B023
        assert session.names() == good
        assert server.status()["sources"][0]["health"] == "stale"
        host.recover()
        server.wait_for_revision(pushed)
        assert not failure(server)


def test_a_private_repo_that_stops_answering_is_never_called_up_to_date(product, host):
    repo, env = host.repo(files=skills("alpha")), {"SKILLPACK_SOURCE_TOKEN": "token"}
    [good] = product.json("sync", repo.url, env=env)["sources"]
    host.fail(404)
    [failed] = product.json("sync", repo.url, env=env, status=1)["sources"]
    assert (failed["health"], failed["revision"], failed["synced_at"]) == ("stale", good["revision"], good["synced_at"])
    assert "404" in failed["error"] and "$SKILLPACK_SOURCE_TOKEN" in failed["error"]


def test_a_host_that_hangs_or_trickles_meets_the_deadline_while_serving_goes_on(product, host):
    repos = [host.repo(f"{name}/repo", skills(name)) for name in ("hangs", "trickles")]
    sources = [repo.url for repo in repos] + [host.publish("trickles/a.tgz", tarball(skills("packed")))]
    product.run("sync", *sources)
    by_path(host, hangs=lambda handler: host.closed.wait() or True, trickles=trickle)
    server = product.serve(*sources, "--poll", "0.05", "--timeout", "3")
    session = server.session()

    def timed_out():
        assert len(session.names()) == 3
        return all("timed out after 3 s" in failure(server, index) for index in range(3))

    until(timed_out)
    host.recover()
    for repo in repos:
        server.wait_for_revision(repo.commit(skills("beta")))


@pytest.mark.parametrize(
    "when", [lambda: "1", lambda: formatdate(time.time() + 2.1, usegmt=True)], ids=["seconds", "date"]
)
def test_a_host_that_asks_for_a_pause_gets_it(product, host, when):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.02")
    times = []

    def limit(handler):
        times.append(time.monotonic())
        return len(times) == 1 and handler.answer(429, b"", {"Retry-After": when()})

    host.intercept = limit
    until(lambda: "asks for a pause" in server.log())
    server.wait_for_revision(repo.commit(skills("beta")))
    assert times[1] - times[0] > 0.9


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_sync_can_be_ended_and_leaves_nothing_that_blocks_the_next(product, host, ending):
    repo = host.repo(files=skills("alpha"))
    host.hang()
    process = product.spawn("sync", repo.url)
    until(lambda: host.requests)
    process.send_signal(ending)
    assert process.wait(PATIENCE) != 0
    host.recover()
    assert product.names(repo.url) == ["alpha"]


def test_max_stale_withdraws_a_source_until_it_is_checked_again(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(configure(product, {"org": {"url": repo.url, "max_stale": "1s"}}))
    session = server.session()
    host.fail()
    until(lambda: re.search("max_stale.*HTTP 500", failure(server)))
    assert session.names() == []
    assert "Follow these steps." not in session.activate("alpha")
    host.recover()
    until(lambda: session.names() == ["alpha"])


@pytest.mark.parametrize("left_out", ["skills/beta", "skills/beta/SKILL.md"])
def test_a_commit_that_arrives_incomplete_does_not_cost_the_last_good_one(product, host, left_out):
    repo = host.repo(files=skills("alpha"))
    product.run("sync", repo.url)
    repo.commit(skills("beta"))
    keys = [line[:40] for line in repo.git("rev-list", "--objects", "HEAD").splitlines() if line[41:] != left_out]
    name = repo.git("pack-objects", "-q", "part", input="\n".join([*keys, ""]).encode())
    host.intercept = sends((repo.path / f"part-{name}.pack").read_bytes())
    assert product.names(repo.url, status=1) == ["alpha"]
    assert product.names(repo.url, "--offline", status=None) == ["alpha"]
    host.recover()
    assert product.names(repo.url) == ["alpha", "beta"]


def test_an_answer_that_is_not_gits_is_explained(product, host):
    def says(body):
        return lambda handler: handler.answer(
            200, body, {"Content-Type": "application/x-git-upload-pack-advertisement"}
        )

    opening = b"001e# service=git-upload-pack\n0000"
    bodies = {"blank": b"", "noise": b"zzzz", "cut": opening + b"00ffab", "ref": opening + b"000cxy HEAD\n0000"}
    by_path(host, **{name: says(body) for name, body in bodies.items()})
    expect(product, {name: (f"{host.url}/{name}/repo", [f"{host.url}/{name}/repo"]) for name in bodies})


def test_updates_leave_no_file_open_and_no_pack_behind(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.01")
    numbers, main = itertools.count(), psutil.Process(server.process.pid)

    def push(times):
        for number in itertools.islice(numbers, times):
            server.wait_for_revision(repo.commit({"skills/alpha/SKILL.md": skill("alpha", "x" * number)}))

    def open_files():
        try:
            return max(process.num_fds() for process in main.children())
        except (psutil.Error, ValueError):
            return 0

    push(3)
    before = until(open_files), len(list(product.cache.rglob("*")))
    push(15)
    assert until(open_files) < before[0] + 8
    assert len(list(product.cache.rglob("*"))) < before[1] + 8
