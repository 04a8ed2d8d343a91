"""How a server starts and stops."""

import json
import os
import signal
import threading
import time

import psutil
import pytest

from skillpack.settings.load import load_settings
from skillpack.snapshots.ledger import Ledger
from tests.support.product import MODERN, REVISIONS, text, until
from tests.support.trees import skill, skills, write


def without_sdk(product):
    """An environment in which importing the SDK blocks for ever, once its first dependency is reached."""
    return {
        "PYTHONPATH": str(write(product.home / "trap", {"pydantic.py": "import threading\nthreading.Event().wait()"}))
    }


def test_with_no_source_the_embedded_skills_are_served(product):
    session = product.stdio().open()
    assert session.names() == ["markdown-lint", "writing-skills"]
    assert "one-title" in text(session.call("read_resource", name="markdown-lint", path="references/rules.md"))
    prompt = session.result("prompts/get", {"name": "commit", "arguments": {"context": "A typo."}})
    assert "The author says: A typo." in prompt["messages"][0]["content"]["text"]
    assert product.json("doctor", "--mode", "strict")["diagnostics"] == []


def test_a_failed_source_says_why_and_nothing_stands_in_for_it(product, host):
    session = product.stdio(f"{host.url}/missing").open()
    for result in (session.call("list_skills"), session.call("activate_skill", name="markdown-lint")):
        assert result["isError"]
        assert "HTTP 404" in text(result)
    assert "failed to sync" in session.hello["instructions"]
    assert session.result("prompts/list")["prompts"] == []


def test_a_slow_first_sync_holds_the_handshake_briefly_and_tool_calls_to_its_end(product, host):
    repo, release = host.repo(files=skills("alpha")), threading.Event()
    host.intercept = lambda handler: not release.wait()
    session = product.stdio(repo.url).open()
    assert "first sync" in session.hello["instructions"]
    session.send(session.message("tools/call", {"name": "activate_skill", "arguments": {"name": "alpha"}}))
    assert session.result("ping") == {}
    release.set()
    assert "Follow these steps." in text(session.reply()["result"])
    until(lambda: "notifications/tools/list_changed" in session.notifications)


@pytest.mark.parametrize("revision", REVISIONS[1:])
def test_a_warm_start_is_answered_before_the_sdk_has_loaded_even_after_a_swap(product, host, revision):
    repo = host.repo(files=skills("alpha"))
    first = product.stdio(repo.url, "--poll", "0.05", revision=revision).open()
    tools = first.result("tools/list")
    warm = product.stdio(repo.url, revision=revision, env=without_sdk(product)).open()
    assert (warm.hello, warm.result("tools/list")) == (first.hello, tools)
    assert warm.process.poll() is None

    ledger = Ledger(str(product.cache), load_settings({"sources": [repo.url]}).key)
    repo.commit(skills("beta"))
    until(lambda: len(ledger.database.query("SELECT 1 FROM openings WHERE instr(data, CAST('beta' AS BLOB))")) == 2)
    warm = product.stdio(repo.url, revision=revision, env=without_sdk(product)).open()
    assert "- beta" in warm.hello["instructions"]
    assert "- beta" in warm.result("tools/list")["tools"][1]["description"]


def test_a_client_that_got_a_stored_opening_hears_of_the_sync_behind_it(product, host):
    repo = host.repo(files=skills("alpha"))
    first = product.stdio(repo.url).open()
    first.result("tools/list")
    assert first.close() == 0
    repo.commit(skills("beta"))
    session = product.stdio(repo.url).open()
    assert "beta" not in session.hello["instructions"]
    until(lambda: "notifications/tools/list_changed" in session.notifications)
    assert session.names() == ["alpha", "beta"]


def listen(session):
    wanted = {"notifications": {"toolsListChanged": True}}
    session.send(session.message("subscriptions/listen", wanted) | {"id": "listen:0"})
    until(lambda: session.notifications)
    return session


def test_a_client_that_listens_before_it_lists_starts_warm_too_and_misses_no_change(product, host):
    repo = host.repo(files=skills("alpha"))
    first = listen(product.stdio(repo.url, "--poll", "0.05", revision=MODERN).open())
    first.result("tools/list")
    ledger = Ledger(str(product.cache), load_settings({"sources": [repo.url]}).key)
    repo.commit(skills("beta"))
    until(lambda: len(ledger.database.query("SELECT 1 FROM openings WHERE instr(data, CAST('beta' AS BLOB))")) == 2)
    assert first.close() == 0
    warm = listen(product.stdio(repo.url, revision=MODERN, env=without_sdk(product)).open())
    assert "- beta" in warm.result("tools/list")["tools"][1]["description"]
    warm.process.kill()

    repo.commit(skills("gamma"))
    session = listen(product.stdio(repo.url, revision=MODERN).open())
    assert "gamma" not in session.hello["instructions"]
    until(lambda: len(session.notifications) > 1)
    assert session.notifications == ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"]
    assert session.close() == 0
    assert session.reply()["id"] == "listen:0"


def test_a_stream_that_replaces_one_acknowledged_from_the_store_hears_what_that_one_would_have(product, host, tmp_path):
    repo = host.repo(files=skills("alpha"))
    first = listen(product.stdio(repo.url, revision=MODERN).open())
    first.result("tools/list")
    assert first.close() == 0
    repo.commit(skills("beta"))
    os.mkfifo(gate := tmp_path / "gate")
    late_sdk = {"uvloop.py": f"open({str(gate)!r}).read()\nfrom asyncio import new_event_loop"}
    session = product.stdio(repo.url, revision=MODERN, env={"PYTHONPATH": str(write(tmp_path / "late", late_sdk))})
    assert "beta" not in listen(session.open()).result("tools/list")["tools"][1]["description"]
    session.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "listen:0"}})
    session.send(session.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}}))
    until(lambda: "serving snapshot" in session.process.log.read_text())
    gate.write_text("")
    until(lambda: "notifications/tools/list_changed" in session.notifications)
    assert session.notifications.count("notifications/subscriptions/acknowledged") == 2


def sync_long_ago(product, repo):
    product.run("sync", repo.url)
    settings = load_settings({"sources": [repo.url]})
    ledger, [source] = Ledger(str(product.cache), settings.key), settings.sources
    long_ago = time.time() - 4000
    ledger.record(source, ledger.states()[source.key]._replace(synced_at=long_ago, checked_at=long_ago))


def test_the_first_tool_call_waits_for_a_source_that_has_long_gone_unchecked(product, host):
    repo, release = host.repo(files=skills("alpha")), threading.Event()
    sync_long_ago(product, repo)
    repo.commit(skills("beta"))
    host.intercept = lambda handler: not release.wait()
    session = product.stdio(repo.url).open()
    session.send(session.message("tools/call", {"name": "list_skills"}))
    assert session.result("ping") == {}
    release.set()
    assert "beta" in text(session.reply()["result"])


def test_an_agent_is_told_while_a_long_unchecked_source_has_yet_to_answer(product, host):
    repo, release = host.repo(files=skills("alpha")), threading.Event()
    sync_long_ago(product, repo)
    host.intercept = lambda handler: not release.wait()
    session = product.stdio(repo.url).open()
    assert "has yet to answer, so its skills may be stale" in session.activate("alpha")
    assert "has yet to answer" in text(session.call("list_skills"))
    release.set()
    until(lambda: "stale" not in session.activate("alpha"))


def test_a_folder_edited_between_runs_is_served_as_it_now_stands(product, tmp_path):
    folder = write(tmp_path / "source", skills("alpha"))
    assert product.stdio(folder).open().close() == 0
    write(folder, {"skills/alpha/SKILL.md": skill("alpha", "Edited.", "Edited too.")})
    session = product.stdio(folder).open()
    assert "Edited too." in session.hello["instructions"]
    assert "Edited." in session.activate("alpha")


def test_a_projects_own_sources_package_is_not_imported(product, host, tmp_path):
    project = write(tmp_path / "project", {"sources/__init__.py": "raise SystemExit(9)"})
    assert product.stdio(host.repo(files=skills("alpha")).url, cwd=project).open().names() == ["alpha"]


def test_requests_piped_in_are_answered_before_the_exit(product):
    session = product.stdio()
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "script", "version": "1"}}
    session.process.stdin.write(b"not json\n\xff\n")
    for method, params in (("initialize", hello), ("tools/call", {"name": "list_skills"})):
        session.send(session.message(method, params))
    assert session.close() == 0
    assert session.reply()["result"]["serverInfo"]["name"] == "skillpack"
    assert json.loads(text(session.reply()["result"]))["total"] == 2


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, None])
def test_a_stdio_server_exits_cleanly_and_leaves_no_worker(product, host, stop):
    repo = host.repo(files=skills("alpha"))
    product.run("sync", repo.url)
    host.hang()
    session = product.stdio(repo.url, revision=MODERN).open()
    session.send(session.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}}))
    until(lambda: session.notifications)
    workers = until(psutil.Process(session.process.pid).children)
    session.process.send_signal(stop) if stop else session.process.stdin.close()
    assert session.reply()["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == 2
    assert session.process.wait(20) == 0
    until(lambda: all(not one.is_running() or one.status() == "zombie" for one in workers))


def test_an_http_server_exits_cleanly_with_streams_open(product):
    server = product.serve()
    legacy, modern = server.session("2025-11-25"), server.session()
    listen = modern.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    with (
        server.http.stream("GET", "/mcp", headers=legacy.headers) as one,
        server.http.stream("POST", "/mcp", json=listen, headers=modern.headers_for(listen)) as other,
    ):
        assert (one.status_code, other.status_code) == (200, 200)
        assert server.stop() == 0
    assert "ERROR" not in server.log()


def test_debug_logging_names_each_request_and_stays_off_the_wire(product):
    session = product.stdio(env={"LOG_LEVEL": "DEBUG"}).open()
    for _ in range(2):
        session.activate("markdown-lint")
    line = "method=tools/call target='activate_skill markdown-lint' session=stdio duration="
    until(lambda: session.process.log.read_text().count(line) == 2)


def test_a_taken_port_is_named(product):
    result = product.run("--addr", f"127.0.0.1:{product.serve().port}", status=2)
    assert "Address already in use" in result.stderr
    assert "--addr" in result.stderr


def test_sighup_syncs_now(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0")
    revision = repo.commit(skills("beta"))
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_revision(revision)
    assert server.session().names() == ["alpha", "beta"]


def test_a_stdio_server_loads_no_http_server(product):
    session = product.stdio(env={"PYTHONPROFILEIMPORTTIME": "1"}).open()
    assert "skill_content" in session.activate("markdown-lint")
    imports = session.process.log.read_text()
    assert "mcp.server.stdio" in imports
    assert "uvicorn.config" not in imports
