"""What a server bounds, and what it leaves unloaded."""

import re
import socket
from contextlib import suppress

from tests.support.access import metrics
from tests.support.product import MODERN, PATIENCE, HttpSession, until


def test_requests_sessions_and_streams_are_bounded_and_room_comes_back(product):
    server = product.serve("--max-request-size", "2000", "--max-sessions", "2", "--max-streams", "1")
    first, second = server.session("2025-11-25"), server.session("2025-11-25")
    large = first.message("tools/call", {"name": "list_skills", "arguments": {"query": "x" * 2000}})
    assert first.send(large).status_code == 413
    assert server.http.post("/mcp", content=iter([b" " * 1500] * 2), headers=first.headers).status_code == 413

    third = HttpSession(server.http, "2025-11-25")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    assert third.send(third.message("initialize", hello)).status_code == 503
    server.http.delete("/mcp", headers=second.headers).raise_for_status()
    assert third.open().names()

    modern = server.session(MODERN)
    listen = modern.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    with server.http.stream("GET", "/mcp", headers=first.headers) as stream:
        assert stream.status_code == 200
        assert server.get("/mcp", headers=third.headers).status_code == modern.send(listen).status_code == 503
        assert modern.names()
        assert metrics(server)["skillpack_open_streams",] == 1
    until(lambda: metrics(server)["skillpack_open_streams",] == 0, "the stream to close")
    with server.http.stream("GET", "/mcp", headers=third.headers) as stream:
        assert stream.status_code == 200

    sent = 0
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection, suppress(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ")
        while sent < 64 << 20:
            sent += connection.send(b"x" * 65536)
    assert sent < 64 << 20
    assert server.get("/healthz", headers={"X-Long": "x" * 60_000}).status_code == 200


def test_a_client_that_is_given_the_bare_address_is_served_and_a_browsers_cookie_is_not_enough(product):
    server = product.serve(env={"SKILLPACK_API_KEY": "key"})
    session = server.session("2025-11-25", "key")
    listing = session.message("prompts/list")
    assert server.http.post("/", json=listing, headers=session.headers).json()["result"]["prompts"]
    with server.http.stream("GET", "/", headers=session.headers | {"Accept": "text/event-stream"}) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
    assert server.http.delete("/", headers=session.headers).status_code == 200

    server.http.post("/sign-in", data={"token": "key"})
    assert "markdown-lint" in server.get("/").text
    assert server.http.post("/", json=listing).status_code == 401


def test_a_server_that_only_speaks_mcp_loads_no_library_of_the_other_routes(product):
    server = product.serve(env={"PYTHONPROFILEIMPORTTIME": "1", "SKILLPACK_API_KEY": "key"})
    optional = {"jinja2", "markdown_it", "prometheus_client", "jwt"}

    def loaded():
        return optional & set(re.findall(r"\| +(\w+)\n", server.log()))

    assert "skill_content" in server.session(token="key").activate("markdown-lint")
    assert server.get("/status", "a.b.c").status_code == 401
    assert loaded() == set()
    server.get("/skills/markdown-lint", "key").raise_for_status()
    assert loaded() == {"jinja2", "markdown_it"}
