"""What the MCP specification asks of a server, where the SDK leaves that to us."""

import json
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest

from tests.support.product import MODERN, HttpSession, until
from tests.support.trees import skill, skills, write

TOOLS, RESOURCES = (f"notifications/{kind}/list_changed" for kind in ("tools", "resources"))
ALL_LISTS = {"notifications": {f"{kind}ListChanged": True for kind in ("tools", "resources", "prompts")}}


def test_each_refusal_has_the_code_of_its_revision(product):
    server = product.serve("--stateless")
    legacy, modern = server.session("2025-11-25"), server.session()
    absent = {"uri": "skill://absent/SKILL.md"}
    for session, not_found in ((legacy, -32002), (modern, -32602)):
        error = session.request("resources/read", absent)["error"]
        assert (error["code"], error["data"]) == (not_found, absent)
        assert session.request("skills/get", absent)["error"]["code"] == -32602
        for kind in ("tools", "resources", "resources/templates", "prompts", "skills"):
            assert session.request(f"{kind}/list", {"cursor": "made-up"})["error"]["code"] == -32602
    message = modern.message("prompts/list")
    for header in ({}, {"MCP-Protocol-Version": "2025-11-25"}):
        response = server.http.post("/mcp", json=message, headers=modern.headers | header)
        assert response.status_code == 400
        assert (response.json()["id"], response.json()["error"]["code"]) == (message["id"], -32020)


def test_a_handshake_on_a_damaged_cache_is_an_internal_error_until_the_host_is_back(product, host):
    repo = host.repo(files=skills("alpha"))
    product.run("sync", repo.url)
    (store,) = product.cache.glob("*/*/store.db")
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE objects SET checksum = 0 WHERE substr(key, 1, 7) = ?", [b"record "])
    host.fail()
    server = product.serve(repo.url, env={"SKILLPACK_API_KEY": "key"})
    legacy, modern = (HttpSession(server.http, revision, "key") for revision in ("2025-11-25", MODERN))
    hello = {"protocolVersion": legacy.revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    for reply in (legacy.request("initialize", hello), modern.request("server/discover")):
        assert reply["error"] == {"code": -32603, "message": "The server's cache is in trouble. Try again."}
    host.recover()
    assert "alpha: Helps" in until(lambda: modern.request("server/discover").get("result"))["instructions"]


def test_a_request_that_is_cut_short_by_its_sessions_end_or_a_shutdown_logs_no_traceback(product):
    server = product.serve()
    session = server.session("2025-11-25")
    message = session.message("ping")
    headers = session.headers_for(message) | {"Content-Type": "application/json"}
    asking, leaving, stalled = connections = [HTTPConnection("127.0.0.1", server.port) for _ in range(3)]
    for connection in connections:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
    server.process.send_signal(signal.SIGSTOP)  # It then finds all three at once.
    stalled.request("POST", "/mcp", "{", headers | {"Content-Length": "2"})
    asking.request("POST", "/mcp", json.dumps(message), headers)
    leaving.request("DELETE", "/mcp", None, headers)
    server.process.send_signal(signal.SIGCONT)
    assert leaving.getresponse().status == 200
    assert server.stop() == 0
    assert "Cancel 1 running task" in server.log() and "Traceback" not in server.log()
    for connection in connections:
        connection.close()


def test_a_client_that_disconnects_cancels_its_request(product, tmp_path):
    script = "import json, os, sys, time\nos.symlink(str(os.getpid()), json.loads(sys.argv[1])['to'])\ntime.sleep(300)"
    folder = write(tmp_path / "source", {"slow/SKILL.md": skill("slow"), "slow/scripts/wait.py": script})
    source = {"url": folder, "run_scripts": "unsandboxed", "scripts": {"python": sys.executable, "timeout": 300}}
    server = product.serve(product.config({"sources": [source]}))
    session, pid = server.session(), tmp_path / "pid"
    arguments = {"skill_name": "slow", "script_name": "wait", "params": {"to": str(pid)}}
    message = session.message("tools/call", {"name": "execute_skill_script", "arguments": arguments})
    headers = session.headers_for(message) | {"Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", "/mcp", json.dumps(message), headers)
        until(pid.is_symlink)
        running = psutil.Process(int(pid.readlink().name))
    until(lambda: not running.is_running())
    assert session.names() == ["slow"]


@contextmanager
def listening(session):
    """Gives a function that waits for the next notification."""
    message = session.message("subscriptions/listen", ALL_LISTS)
    if not hasattr(session, "http"):
        session.send(message)
        yield lambda: until(lambda: session.notifications).pop(0)
        return
    with session.http.stream("POST", "/mcp", json=message, headers=session.headers_for(message)) as response:
        events = (line.removeprefix("data:") for line in response.iter_lines() if line.startswith("data:"))
        yield lambda: json.loads(next(events))["method"]


@pytest.mark.parametrize("how", ["stdio", "stdio from the store", "http"])
def test_a_swap_between_a_list_and_the_listening_is_announced(product, host, how):
    repo = host.repo(files=skills("alpha"))
    arguments = repo.url, "--poll", "0.05"

    def open_and_list(session):
        session.open()
        for kind in ("tools", "resources", "prompts"):
            session.result(f"{kind}/list")
        return session

    if how == "stdio from the store":
        assert open_and_list(product.stdio(*arguments, revision=MODERN)).close() == 0
    session = product.serve(*arguments).session() if how == "http" else product.stdio(*arguments, revision=MODERN)
    assert session.names() == ["alpha"]
    open_and_list(session)
    repo.commit(skills("beta"))
    until(lambda: "beta" in session.names())
    if how == "http":  # Another client, which is up to date.
        session.result("tools/list")
    with listening(session) as hear:
        assert [hear() for _ in range(3)] == ["notifications/subscriptions/acknowledged", TOOLS, RESOURCES]
        repo.commit({"skills/beta/SKILL.md": skill("beta", "Rewritten.")})
        assert hear() == RESOURCES


def test_a_stdio_client_that_listed_again_after_a_revert_hears_of_the_next_swap(product, host):
    repo = host.repo(files=skills("alpha"))
    session = product.stdio(repo.url, "--poll", "0.05", revision=MODERN).open()
    assert session.names() == ["alpha"]
    session.result("tools/list")  # The store has this reply from now on.
    for files in (skills("beta"), {"skills/beta/SKILL.md": None}, skills("beta")):
        session.result("tools/list")
        before = session.names()
        repo.commit(files)
        until(lambda before=before: session.names() != before)
    with listening(session) as hear:
        assert hear() == "notifications/subscriptions/acknowledged"
        repo.commit({"skills/alpha/SKILL.md": skill("alpha", "Rewritten.")})
        assert hear() == TOOLS
