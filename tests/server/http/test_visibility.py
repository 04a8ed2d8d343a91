"""One filter behind every surface: to a caller outside its groups, a source is not there."""

import asyncio
import gzip
import json
import re

from skillpack.server.http.app import App
from skillpack.server.http.exposure import Listening
from skillpack.server.replies import ReplyCache
from skillpack.server.service import Service
from skillpack.server.usage import Usage
from skillpack.settings.load import load_settings
from skillpack.snapshots.library import Library
from tests.support.access import ADMIN, INSIDER, KEYS, OUTSIDER, PAGE, TOKENS, sign_in
from tests.support.issuer import Issuer
from tests.support.product import MODERN, Product, until, version_in
from tests.support.trees import skill, skills

WEBHOOK = {"SKILLPACK_WEBHOOK_SECRET": "hook-secret"}
COOKIES = {"SKILLPACK_COOKIE_SECRET": "s" * 32}
NEEDS_NO_CREDENTIAL = r"/healthz|/readyz|/webhook|/sign-in|/sign-out|/\.well-known/oauth-protected-resource.*"
NAMES = ("shared", "covert", "vault/shared", "covrt", "deploy", "unlock")


def tables(tmp_path):
    """The routes and the MCP methods that the app really has, so that none can be added unseen."""

    async def build():
        library = Library(load_settings({"cache_dir": str(tmp_path / "unused"), "config": str(config)}))
        app = App(Service(library, 0, lambda settings: None), Listening(), Usage(library), ReplyCache())
        return app.site.routes, set(app.endpoint.manager.app._request_handlers)

    (config := tmp_path / "unused.yaml").write_text("poll: 0")
    return asyncio.run(build())


def addresses(route, versions):
    filled = {
        re.sub(r"\{(\w+)(?::path)?\}", lambda hole: values[hole[1]], route.path)  # noqa: B023
        for name in NAMES
        for version in versions
        for values in [{"name": name, "version": version, "rest": "mcp"}]
    }
    queries = {
        "/": ["", "?q=covert", "?q=covrt", "?q=shared", "?source=vault"],
        "/files/{name:path}": ["", "?path=notes.md", *(f"?path=notes.md&version={one}" for one in versions)],
    }
    return [path + query for path in sorted(filled) for query in queries.get(route.path, [""])]


def mcp_requests(versions):
    def tool(tool, **arguments):
        return {"name": tool, "arguments": arguments}

    documents = [{"uri": f"skill://{'_' * ('/' in name)}{name}/SKILL.md"} for name in NAMES]
    return {
        **{f"{kind}/list": [{}] for kind in ("tools", "resources", "resources/templates", "prompts", "skills")},
        "ping": [{}],
        "server/discover": [{}],
        "resources/read": documents,
        "skills/get": documents,
        "resources/directory/read": [{"uri": one["uri"].removesuffix("/SKILL.md")} for one in documents],
        "prompts/get": [{"name": name} for name in (*NAMES, "unlok")],
        "tools/call": [
            *(tool("list_skills", query=query) for query in ("", "covert", "covrt", "shared")),
            *(tool("activate_skill", name=name) for name in NAMES),
            tool("read_resource", name="shared", path="../covert/notes.md"),
            *(tool("read_resource", name="covert", path="notes.md", version=one) for one in ("", *versions)),
        ],
    }


def shown(server, response):
    """All of a response, less what differs between any two servers."""
    body = gzip.decompress(response.content) if response.content[:2] == b"\x1f\x8b" else response.content
    headers = {name: value for name, value in response.headers.items() if name not in ("date", "content-length")}
    text = f"{response.status_code} {headers}\n{body.decode()}".replace(server.url, "SERVER")
    text = re.sub(r"(?m)^(skillpack_(?:syncs|loads|source_sync_)\S*) .*", r"\1", text)
    return re.sub(r"\d{4}-\d\d-\d\d.\d\d:\d\d(:\d\d)?|expires=[^;]+", "TIME", text)


def walk(server, routes, versions, headers):
    seen = {}
    for route in routes:
        for address in addresses(route, versions):
            for method in sorted(route.methods - {"HEAD"}):
                response = server.http.request(method, address, headers=headers | PAGE)
                assert "private" in response.headers["cache-control"], address
                assert response.status_code < 500, address
                seen[method, address] = shown(server, response)
    return seen


def walk_mcp(server, versions, token):
    seen = {}
    for revision in ("2025-06-18", MODERN):
        session = server.session(revision, token)
        seen[revision, "opening"] = json.dumps(session.hello)
        for method, variants in mcp_requests(versions).items():
            for params in variants:
                response = session.send(session.message(method, params))
                assert "private" in response.headers["cache-control"]
                seen[revision, f"{method} {params}"] = response.text
    return seen


def first_event(server, token, *pushes):
    """On a stream that follows the hidden skill and the prompts, across some pushes."""
    session = server.session(MODERN, token)
    wanted = {
        "promptsListChanged": True,
        "resourceSubscriptions": ["skill://covert/notes.md", "skill://plain/SKILL.md"],
    }
    message = session.message("subscriptions/listen", {"notifications": wanted})
    with server.http.stream("POST", "/mcp", json=message, headers=session.headers_for(message)) as response:
        events = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        next(events)
        for repo, files in pushes:
            server.wait_for_revision(repo.commit(files, "A private subject"), ADMIN)
        return next(events)


def test_every_route_and_method_answers_an_outsider_as_a_server_without_the_hidden_source_does(
    product, host, tmp_path, monkeypatch, request
):
    monkeypatch.setenv(*next(iter(WEBHOOK.items())))
    routes, methods = tables(tmp_path)
    assert methods - {"initialize"} == {*mcp_requests([]), "subscriptions/listen"}
    issuer = Issuer(host)
    common = host.repo("common", {**skills("shared", "plain"), "commands/deploy.md": "Deploy."})
    hidden = host.repo(
        "hidden",
        {
            "skills/shared/SKILL.md": skill("shared", "classified rival"),
            "skills/covert/SKILL.md": skill("covert", "classified [link](nowhere.md)", "classified work"),
            "skills/covert/notes.md": "classified, at first",
            "commands/deploy.md": "classified deploy",
            "commands/unlock.md": "classified unlock",
        },
    )
    auth = {"tokens": TOKENS, "oidc": issuer.settings}
    sources = [{"name": "common", "url": common.url}, {"name": "vault", "url": hidden.url, "groups": ["sre"]}]
    other = Product(tmp_path / "other")
    request.addfinalizer(other.close)
    full, bare = (
        one.serve(one.config({"poll": 0.3, "sources": its, "auth": auth}), env=KEYS | WEBHOOK | COOKIES)
        for one, its in ((product, sources), (other, sources[:1]))
    )
    versions = [version_in(full.session(token=INSIDER).activate("covert"))]

    hidden_push = hidden, {"skills/covert/notes.md": "classified, later", "commands/more.md": "classified"}
    event = first_event(full, OUTSIDER, hidden_push, (common, {"skills/plain/SKILL.md": skill("plain", "New.")}))
    assert event["params"]["uri"] == "skill://plain/SKILL.md"
    bare.wait_for_revision(common.git("rev-parse", "HEAD"), ADMIN)
    versions += [version_in(full.session(token=INSIDER).activate("covert"))]
    host.intercept = lambda handler: handler.path.startswith("/hidden") and handler.answer(500)
    error = until(lambda: full.status(ADMIN)["sources"][1]["error"], "the hidden source to fail")

    # The insider goes first, to fill every cache with what the outsider must not get.
    inside = walk_mcp(full, versions, INSIDER) | walk(full, routes, versions, {"Authorization": f"Bearer {INSIDER}"})
    for address in ("/", "/snapshot.tar.gz", "/skills/shared", f"/files/covert?path=notes.md&version={versions[0]}"):
        assert "classified" in inside["GET", address]
    for address in ("/status", "/metrics", "/history", "/sources"):
        assert "vault" in inside["GET", address]
    assert "classified" in inside[MODERN, "opening"]
    for private in (common.url, hidden.url, "A private subject", error[-30:]):
        assert not [key for key, text in inside.items() if private in text]

    admin = walk_mcp(full, versions, ADMIN) | walk(full, routes, versions, {"Authorization": f"Bearer {ADMIN}"})
    assert not [key for key, text in admin.items() if "classified" in text]
    assert hidden.url in admin["GET", "/status"] and hidden.url in admin["GET", "/sources"]
    assert "A private subject" in admin["GET", "/history"] and "covert" not in admin["GET", "/history"]
    assert 'skillpack_source_up{source="vault"} 0.0' in admin["GET", "/metrics"]

    for name in ("skillpack_requests_total", "skillpack_request_duration", "skillpack_open_streams"):
        assert name in admin["GET", "/metrics"] and name not in inside["GET", "/metrics"]

    for token in (OUTSIDER, issuer.token(groups=["sales"])):
        assert walk_mcp(full, versions, token) == walk_mcp(bare, versions, token)
    for credential in ({"Authorization": f"Bearer {OUTSIDER}"}, sign_in(full, issuer.token(groups=["sales"]))):
        outside = walk(full, routes, versions, credential)
        assert outside == walk(bare, routes, versions, credential)
        assert outside["GET", "/skills/shared"].startswith("200") and outside["GET", "/skills/covert"].startswith("404")

    for credential in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": f"skillpack={INSIDER}"}):
        for (_, address), text in walk(full, routes, versions, credential).items():
            assert text.startswith("401") or re.fullmatch(NEEDS_NO_CREDENTIAL, address), address
            assert "classified" not in text and "Helps with" not in text
        for method in ("GET", "POST", "DELETE"):
            assert full.http.request(method, "/mcp", headers=credential).status_code == 401
