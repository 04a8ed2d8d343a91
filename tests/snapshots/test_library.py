"""A running server, among other processes, edited settings, a clock that jumps and clients that come and go."""

import itertools
import json
import os
import re
import select
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from skillpack.errors import CacheError
from skillpack.settings.load import load_settings
from skillpack.settings.lock import with_current_pins
from skillpack.snapshots import keeper, lookup
from skillpack.snapshots.jobs import Outcome, Worker
from skillpack.snapshots.ledger import Ledger, open_ledger
from skillpack.snapshots.library import Library
from tests.support.product import PATIENCE, Session, text, until, version_in
from tests.support.trees import skill, skills, write

CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + int(os.readlink(os.environ["CLOCK"]))
"""


class Clock:
    """The wall clock of the processes that are given `env`."""

    def __init__(self, folder):
        self._link = write(folder, {"sitecustomize.py": CLOCK}) / "offset"
        self.env = {"PYTHONPATH": str(folder), "CLOCK": str(self._link)}
        self.set(0)

    def set(self, offset):
        (draft := self._link.with_name("draft")).symlink_to(str(offset))
        draft.replace(self._link)


def test_another_processs_failure_neither_marks_a_server_stale_nor_costs_it_a_push(product, host):
    repo, asked, release = host.repo(files=skills("alpha")), threading.Event(), threading.Event()
    server = product.serve(repo.url, "--poll", "0")
    revision = repo.commit(skills("beta"))
    host.intercept = lambda handler: asked.set() or not release.wait()
    server.process.send_signal(signal.SIGHUP)
    assert asked.wait(PATIENCE)
    product.run("sync", repo.url, "--timeout", "0.3", status=1)
    release.set()
    server.wait_for_revision(revision)
    assert server.status()["sources"][0]["health"] == "ok"


def test_settings_that_are_changed_back_keep_the_latest_revision_with_the_host_down(product, host):
    repo = host.repo(files=skills("alpha", "withdrawn"))
    product.run("sync", product.config({"sources": [repo.url]}))
    repo.commit({"skills/withdrawn/SKILL.md": None})
    product.run("sync", product.config({"sources": [{"url": repo.url, "exclude": ["other"]}]}))
    host.fail()
    assert product.names(product.config({"sources": [repo.url]}), status=1) == ["alpha"]


def test_a_machine_that_wakes_from_sleep_syncs_at_once(product, host, tmp_path):
    repo, clock = host.repo(files=skills("alpha")), Clock(tmp_path / "clock")
    server = product.serve(
        product.config({"poll": "1h", "sources": [{"url": repo.url, "max_stale": "4h"}]}), env=clock.env
    )
    revision = repo.commit(skills("beta"))
    clock.set(86400)
    server.wait_for_revision(revision)


def test_a_version_and_its_folder_are_kept_for_an_hour_and_then_given_back(product, host, tmp_path):
    clock, repo = Clock(tmp_path / "clock"), host.repo(files=skills("alpha") | {"skills/alpha/run.sh": "echo 0"})
    config = product.config({"poll": 0.05, "history": {"keep": 1}, "sources": [repo.url]})
    session = product.stdio(config, env=clock.env).open()
    activated = session.activate("alpha")
    folder = re.search('directory="([^"]+)"', activated)[1]

    def read_after_a_push(seconds):
        clock.set(seconds)
        repo.commit({"skills/alpha/run.sh": f"echo at {seconds}"})
        until(lambda: text(session.call("read_resource", name="alpha", path="run.sh")) == f"echo at {seconds}")
        return session.call("read_resource", name="alpha", path="run.sh", version=version_in(activated))

    assert [text(read_after_a_push(seconds)) for seconds in (0, 1, 3400)] == ["echo 0"] * 3
    assert os.listdir(folder)
    assert read_after_a_push(3800)["isError"]
    later = itertools.count(3801)  # A sweep that meets a fetch is left for the next push.
    until(lambda: read_after_a_push(next(later)) and not os.path.exists(folder), "the folder to be removed")


def test_an_answer_from_before_the_clock_was_put_back_does_not_pass_for_a_new_one(product, host, tmp_path):
    repo, clock = host.repo(files=skills("alpha")), Clock(tmp_path / "clock")
    clock.set(86400)
    product.run("sync", repo.url, env=clock.env)
    repo.commit(skills("beta"))
    assert product.stdio(product.config({"poll": 0, "sources": [repo.url]})).open().names() == ["alpha", "beta"]


def test_retry_after_holds_without_polling_too(product, host):
    repo, times = host.repo(files=skills("alpha")), []
    host.intercept = lambda handler: times.append(time.monotonic()) or handler.answer(429, b"", {"Retry-After": 3})
    process = product.stdio(repo.url, "--poll", "0").process
    until(lambda: "429" in process.log.read_text())
    asked = len(times)
    process.send_signal(signal.SIGHUP)
    until(lambda: len(times) > asked)
    assert times[asked] - times[asked - 1] >= 3


def test_an_edit_takes_effect_once_the_file_that_it_names_is_there(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(product.config({"sources": [repo.url]}))
    product.config({"sources": [{"url": repo.url, "name": "signed", "allowed_signers": "signers"}]})
    until(lambda: "keeping the settings in force" in server.log())
    write(product.home, {"signers": f"team ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43}\n"})
    until(lambda: server.status()["sources"][0]["name"] == "signed")
    assert server.log().count("keeping the settings in force") == 1


def test_a_session_hears_of_what_changed_while_its_stream_was_closed_and_of_its_new_groups(product, host):
    repo, private = host.repo(files=skills("alpha")), host.repo("private", {"commands/page.md": "Page."})

    def config(*groups):
        auth = {"tokens": [{"name": "ci", "token_env": "KEY", "groups": groups}]}
        return product.config(
            {"poll": 0.1, "auth": auth, "sources": [repo.url, {"url": private.url, "groups": ["sre"]}]}
        )

    key = "a-long-enough-key-for-the-test"
    server = product.serve(config("dev"), env={"KEY": key})
    session = server.session("2025-11-25", key)
    assert session.names() == ["alpha"]
    for name in ("beta", "gamma"):
        server.wait_for_revision(repo.commit(skills(name)), key)
    with server.http.stream("GET", "/mcp", headers=session.headers) as stream:
        lines = (line for line in stream.iter_lines() if line.startswith(("data:", ": ping")))
        heard = (json.loads(line.removeprefix("data:"))["method"].split("/")[1] for line in lines)
        assert [next(heard), next(heard)] == ["tools", "resources"]
        config("dev", "sre")
        assert next(heard) == "prompts"


def test_sigterm_ends_a_stdio_server_whose_client_has_stopped_reading(product, tmp_path):
    folder = write(tmp_path / "source", {"big/SKILL.md": skill("big", "Long. " * 30_000)})
    process = product.spawn("--transport", "stdio", folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    request = Session("2026-07-28").message("resources/read", {"uri": "skill://big/SKILL.md"})
    os.write(process.stdin.fileno(), json.dumps(request).encode() + b"\n")
    assert select.select([process.stdout], [], [], PATIENCE)[0]
    process.terminate()
    assert process.wait(20) == 0


@pytest.fixture
def following(product):
    """Starts a library in this process, so that a test can choose the moment of a step."""
    libraries = []

    def start(**flags):
        libraries.append(Library(load_settings({"cache_dir": str(product.cache), **flags})))
        libraries[-1].start(follow=True)
        return libraries[-1]

    yield start
    for library in libraries:
        library.stop()


@pytest.fixture
def serving_a_bad_push(product, host, following):
    """The library, its config, and the skill that a rollback takes away."""
    repo = host.repo(files=skills("alpha"))
    config = product.config({"poll": 0, "sources": [{"name": "org", "url": repo.url}]})
    product.run("sync", config)
    repo.commit({"skills/alpha/SKILL.md": skill("alpha", "Bad.")})
    library = following(config=config.partition("=")[2])
    assert library.wait(lambda: not library.starting(), PATIENCE)
    return library, config, library.snapshot.view().skills["alpha"]


def test_a_request_that_spans_a_rollback_does_not_keep_its_version_readable(product, serving_a_bad_push):
    library, config, bad = serving_a_bad_push
    product.run("rollback", "org", config)
    library.reload(with_current_pins(library.settings))
    library.publisher.hand_out(bad)
    assert lookup.at_version(library, library.snapshot.view(), "alpha", bad.item.version) is None


def test_a_poll_that_comes_before_the_lock_file_is_read_does_not_undo_a_rollback(product, serving_a_bad_push):
    library, config, _ = serving_a_bad_push
    product.run("rollback", "org", config)
    library.refresh()
    asked_at = time.time()
    library.sync_now()
    assert library.wait(lambda: library.snapshot.standings[0].state.checked_at > asked_at, PATIENCE)
    library.reload(with_current_pins(library.settings))
    assert library.wait(lambda: library.snapshot.standings[0].served, PATIENCE)
    good, bad, first = [kept.id for kept in library.publisher.history.snapshots()]
    assert library.snapshot.id == good == first != bad


def test_a_server_that_stops_before_it_has_seen_a_rollback_leases_nothing_of_it(product, serving_a_bad_push):
    library, config, bad = serving_a_bad_push
    library.publisher.hand_out(bad)
    product.run("rollback", "org", config)
    library.stop()
    assert library.publisher.history.versions(bad.item.version) == []


def test_a_fixed_commit_that_a_server_has_served_for_months_is_not_forgotten(product, host, following, monkeypatch):
    repo = host.repo(files=skills("alpha"))
    library = following(sources=[f"{repo.url}#{repo.git('rev-parse', 'HEAD')}"])
    assert library.wait(lambda: not library.starting(), PATIENCE)
    months_on = time.time() + 60 * 86400
    monkeypatch.setattr(time, "time", lambda: months_on)
    library.publisher.hold(library.snapshot)
    other = following(sources=[repo.url])
    assert other.wait(lambda: not other.starting(), PATIENCE)
    assert [state.served.skills for state in library.publisher.ledger.states().values() if state.served.skills] == [1]


def test_a_poller_outlives_an_unexpected_error_and_says_so(host, following, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "run", lambda *_: 1 / 0)
        library = following(sources=[host.repo(files=skills("alpha")).url], poll=0.05)
        until(lambda: "ZeroDivisionError" in library.snapshot.standings[0].error, seconds=20)
    until(lambda: "alpha" in library.snapshot.view().skills)


def test_without_polling_a_file_that_was_being_written_is_read_once_it_is_whole(tmp_path, following, monkeypatch):
    run, outcomes = Worker.run, [Outcome(busy=True)]
    monkeypatch.setattr(Worker, "run", lambda *given: outcomes.pop() if outcomes else run(*given))
    library = following(sources=[str(write(tmp_path / "source", skills("alpha")))], poll=0)
    until(lambda: "alpha" in library.snapshot.view().skills, seconds=20)


def test_a_ledger_that_cannot_be_written_stops_no_push_and_is_reported_once(host, following, caplog):
    repo = host.repo(files=skills("alpha"))
    library = following(sources=[repo.url], poll=0.05)
    library.publisher.ledger.database.query("PRAGMA query_only = ON")
    repo.commit(skills("beta"))
    until(lambda: "beta" in library.snapshot.view().skills)
    assert caplog.text.count("make it writable") == 1


def test_a_deleted_store_is_asked_for_less_and_less_often_while_its_host_is_down(product, host, following, monkeypatch):
    library = following(sources=[host.repo(files=skills("alpha")).url], poll=0)
    assert library.wait(lambda: not library.starting(), PATIENCE)
    now, asked = [1000.0], []
    monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: now[0], time=time.time))
    monkeypatch.setattr(library, "recover", lambda: asked.append(now[0]))
    watching = keeper.Keeper(library, lambda: library.settings)
    os.remove(next(product.cache.glob("v1/*/store.db")))
    for _ in range(130):
        now[0] += 1
        watching._follow_cache()
    assert [later - earlier for earlier, later in itertools.pairwise(asked)] == [6, 11, 21, 41, 41]


def test_a_source_past_max_stale_that_nothing_syncs_says_why(product, host):
    config = product.config({"poll": 0, "sources": [{"url": host.repo(files=skills("alpha")).url, "max_stale": 0.3}]})
    server = product.serve(config, ready=False)
    assert "leave polling on" in until(lambda: server.status()["sources"][0]["error"])


def test_a_damaged_ledger_that_cannot_be_deleted_is_explained(tmp_path):
    ledger = Ledger(str(tmp_path), "")
    ledger.close()
    os.mkdir(f"{ledger.database.path}-wal")
    with pytest.raises(CacheError, match="--cache-dir"):
        open_ledger(str(tmp_path), "", discard=True)
