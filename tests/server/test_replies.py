"""The reply cache is invisible: a server with it and a server without it give the same replies."""

import copy
import json
import random

import pytest

from skillpack.server.replies import ReplyCache, parse
from skillpack.server.wire import Wire
from skillpack.snapshots.ledger import open_ledger
from tests.support.product import MODERN, REVISIONS, Product, Session, until, version_in
from tests.support.trees import skill, skills

TOKENS = {"ADMIN": "admin-token", "SRE": "sre-token", "GUEST": "guest-token"}


def tool(name, /, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


REQUESTS = [
    *((f"{kind}/list", {}) for kind in ("tools", "resources", "resources/templates", "prompts", "skills")),
    *(tool("activate_skill", name=name) for name in ("alpha", "shared", "runbook", "org/shared", "alpah", 1, True)),
    *(tool("activate_skill", name="alpha", header_only=value) for value in (True, 1, "false")),
    *(tool("list_skills", **arguments) for arguments in ({}, {"limit": 1}, {"limit": True}, {"query": "runbook"})),
    *(tool("read_resource", name="alpha", path=path) for path in ("notes.md", "../shared/SKILL.md", "none")),
    *(
        (method, {"uri": f"skill://{name}/SKILL.md"})
        for method in ("resources/read", "skills/get")
        for name in ("shared", "runbook")
    ),
    ("resources/directory/read", {"uri": "skill://alpha"}),
    ("prompts/get", {"name": "go", "arguments": {"arguments": "é"}}),
    ("prompts/get", {"name": "go", "arguments": {"arguments": 1}}),
    ("tools/list", {"cursor": "bad"}),
    tool("no_such_tool"),
    ("ping", {}),
    ("server/discover", {}),
    ("no/such/method", {}),
]
META = [{}, {}, {}, {"progressToken": 7}, {"progressToken": "p"}, {"progressToken": [1]}, {"vendor/trace": "x"}]
META += [{"turn": {"at": 1.5, "folders": ["é"], "sandbox": None}}, {"traceparent": [1]}, {"progress_token": [1]}]
VERSION = "io.modelcontextprotocol/protocolVersion"
HEADERS = [
    {"Accept": "text/html"},
    {"Content-Type": "text/plain"},
    {"Mcp-Name": "other"},
    {"Mcp-Method": "ping"},
    {"MCP-Protocol-Version": "2025-06-18"},
    {"MCP-Protocol-Version": "1999-01-01"},
    {"Mcp-Session-Id": "unknown"},
    {"Origin": "http://evil.example"},
    {"Authorization": "Bearer wrong"},
    {"Authorization": f"Bearer {TOKENS['GUEST']}"},
]


def ask(session, message, headers):
    if not hasattr(session, "http"):
        return session.exchange(message)
    response = session.http.post("/mcp", json=message, headers=session.headers_for(message) | headers)
    shown = {key: value for key, value in response.headers.items() if key != "date"}
    if "mcp-session-id" in shown:
        shown["mcp-session-id"] = shown["mcp-session-id"] == session.headers.get("Mcp-Session-Id")
    return response.status_code, shown, response.content


@pytest.mark.parametrize(("transport", "seed"), [("stdio", 1), ("http", 2), ("stateless", 3)])
def test_replies_are_the_same_with_and_without_the_cache(product, host, tmp_path, transport, seed):
    chance, plain = random.Random(seed), Product(tmp_path / "plain")
    org = host.repo(
        "org", {**skills("alpha", "shared"), "skills/alpha/notes.md": "0", "commands/go.md": "Go $ARGUMENTS"}
    )
    team = host.repo("team", {**skills("runbook"), "shared/SKILL.md": skill("shared", "The team's.")})
    tokens = [
        {"name": "admin", "token_env": "ADMIN", "admin": True},
        {"name": "sre", "token_env": "SRE", "groups": ["sre"]},
        {"name": "guest", "token_env": "GUEST"},
    ]

    def configure(group="sre", exclude=(), budget=4000):
        sources = [{"url": org.url, "exclude": exclude}, {"url": team.url, "groups": [group]}]
        content = {"poll": 1, "catalog_budget": budget, "sources": sources, "auth": {"tokens": tokens}}
        return [one.config(content) for one in (product, plain)]

    def connect(one, *arguments):
        if transport == "stdio":
            return [one.stdio(*arguments, revision=revision).open() for revision in REVISIONS]
        server = one.serve(*arguments, *["--stateless"] * (transport == "stateless"), env=TOKENS)
        return [server.session(revision, token) for revision in REVISIONS for token in TOKENS.values()]

    def compare(requests):
        for _ in range(350):
            pair = chance.choice(pairs)
            method, params = chance.choice(requests)
            meta = chance.choice([*META * 3, {VERSION: MODERN}, {VERSION: "1999-01-01"}])
            message = pair[0].message(method, copy.deepcopy(params) | ({"_meta": meta} if meta else {}))
            message["id"] = chance.choice([message["id"], f"id-{message['id']}", f'"é{message["id"]}', -message["id"]])
            headers = chance.choice([{}] * 40 + HEADERS)
            assert ask(pair[0], message, headers) == ask(pair[1], message, headers), (message, headers)

    def settle(condition):
        until(lambda: all(condition(session) for pair in pairs for session in pair))

    configs = configure()
    try:
        pairs = list(zip(connect(product, configs[0]), connect(plain, configs[1], "--no-reply-cache"), strict=True))
        old = tool("read_resource", name="alpha", path="notes.md", version=version_in(pairs[0][0].activate("alpha")))
        compare([*REQUESTS, old])
        org.commit({"skills/alpha/notes.md": "1", **skills("beta")})
        settle(lambda session: "beta" in session.names())
        compare([*REQUESTS, old])
        host.fail()
        settle(lambda session: "failing to sync" in session.activate("alpha"))
        host.recover()
        settle(lambda session: "diagnostics" not in session.call("list_skills")["structuredContent"])
        compare(REQUESTS)
        configure(group="nobody", exclude=["beta"], budget=560)
        settle(lambda session: "beta" not in session.names() and "alpha" in session.names())
        compare(REQUESTS)
    finally:
        plain.close()


def test_a_session_that_has_ended_gets_no_repeated_reply(product):
    session = product.serve().session("2025-11-25")
    assert session.activate("markdown-lint") == session.activate("markdown-lint")
    assert session.http.delete("/mcp", headers=session.headers).status_code == 200
    assert session.send(session.message(*tool("activate_skill", name="markdown-lint"))).status_code == 404


def test_a_request_before_the_handshake_gets_no_repeated_reply(product):
    product.stdio().open().result("tools/list")
    hasty = product.stdio()
    hasty.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    hasty.result("tools/list")
    assert "before initialization" in product.stdio().request("tools/list")["error"]["message"]


class Front:
    """A wire whose SDK is the test, since no client can choose the order in which the real one answers."""

    def __init__(self, folder):
        self.written, self.passed_on = [], []
        ledger = open_ledger(str(folder), "key")
        self.wire = Wire(lambda line: self.written.append(json.loads(line)), lambda: ledger, lambda: "stamp")
        self.wire.cache = ReplyCache()
        self.wire.attach(lambda line: self.passed_on.append(json.loads(line)))

    def ask(self, method, id):
        self.wire.receive(json.dumps(Session(MODERN).message(method) | {"id": id}).encode())

    def answer(self, position):
        id, method = (self.passed_on[position][key] for key in ("id", "method"))
        self.wire.ticket(id).stamp = "stamp"
        self.wire.emit(json.dumps({"jsonrpc": "2.0", "id": id, "result": method}, separators=(",", ":")).encode(), id)

    def results(self):
        return [reply["result"] for reply in self.written]


def test_an_id_that_is_used_again_never_gets_another_requests_reply(tmp_path):
    first = Front(tmp_path)
    first.ask("server/discover", 1)
    first.answer(0)
    first.ask("tools/list", 2)
    first.wire.receive(b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}')
    first.ask("prompts/list", 2)
    first.answer(1)

    warm = Front(tmp_path)
    warm.ask("server/discover", 1)
    warm.ask("prompts/list", 1)
    assert warm.results() == ["server/discover"]
    warm.answer(1)
    warm.answer(0)
    assert warm.results() == ["server/discover", "prompts/list"]


def test_only_ids_and_tracing_are_left_out_of_a_requests_key():
    def key(id, params):
        return parse(b'{"jsonrpc":"2.0","id":%b,"method":"m","params":%b}' % (id, params)).key

    assert key(b"1", b'{"_meta":{"progressToken":1}}') == key(b'"b"', b'{"_meta":{"progressToken":"2"}}')
    assert key(b"1", b'{"_meta":{"x-codex-turn-metadata":{"turn_id":"a"}}}') == key(b"2", b'{"_meta":{}}')
    assert key(b"1", b'{"_meta":{"deep":%b}}' % (b"[" * 200 + b"]" * 200)) == b""
    assert len({key(b"1", b'{"a":%b}' % value) for value in (b"1", b"1.0", b"true", b'"1"')}) == 4
    assert key(b"1", b"[]") == key('"é"'.encode(), b"{}") == b""
