"""Settings that would show more than their author meant are refused, at the start and on a reload."""

import socket

import pytest

from tests.support.access import ADMIN, INSIDER, KEYS, OUTSIDER, TOKENS, sign_in
from tests.support.product import until
from tests.support.trees import skills, write

BEYOND, PROXIED = ["--addr", ":0"], ["--addr", "127.0.0.1:0", "--allow-host", "skills.example.com"]
NAMED = {"tokens": [{"name": "api-key", "token_env": "KEY"}]}


def oauth(**given):
    return {"auth": {"oidc": {"issuer": "https://id.example.com", "audience": "a", **given}}}


@pytest.mark.parametrize(
    ("flags", "source", "rest", "env", "words"),
    [
        (BEYOND, {}, {}, {}, "beyond loopback with no access control. Set SKILLPACK_API_KEY"),
        (PROXIED, {}, {}, {}, "behind a proxy with no access control"),
        ([*BEYOND, "--public"], {"run_scripts": True}, {}, {}, "scripts or upstreams"),
        ([*PROXIED, "--public"], {}, {"upstreams": {"other": {"command": "true"}}}, {}, "scripts or upstreams"),
        ([], {"groups": ["sre"]}, {}, {}, "has groups, but no caller can prove any"),
        ([], {}, {"upstreams": {"other": {"command": "true", "groups": ["sre"]}}}, {}, "has groups"),
        ([], {}, {}, {"SKILLPACK_API_KEY": " "}, "SKILLPACK_API_KEY, which holds a token, is unset or empty"),
        ([], {}, {"auth": NAMED}, {}, "KEY, which holds a token, is unset or empty"),
        ([], {}, {"auth": NAMED}, {"KEY": "a", "SKILLPACK_API_KEY": "b"}, "Rename the token"),
        ([], {}, oauth(issuer="http://id.example.com"), {}, "plain http"),
        ([], {}, oauth(issuer="https://["), {}, "not a valid address"),
        ([], {}, oauth(resource="https://skills.example.com/mcp#x"), {}, "resource has a query, a fragment"),
        ([], {}, oauth(issuer="https://me:secret@id.example.com"), {}, "issuer has a query, a fragment or a user"),
        ([], {}, oauth(scopes="read offline_access"), {}, "offline_access is for a client to ask for"),
        ([], {}, oauth(scopes=['re"ad']), {}, "scopes must be OAuth scopes"),
        ([], {}, oauth(), {"SKILLPACK_COOKIE_SECRET": "short"}, "SKILLPACK_COOKIE_SECRET is short enough to guess"),
    ],
)
def test_an_unsafe_start_is_refused_with_the_way_out(product, host, flags, source, rest, env, words):
    config = product.config({"sources": [{"url": f"{host.url}/skills", **source}], **rest})
    assert words in product.run(config, *(flags or ["--addr", "127.0.0.1:0"]), env=env, status=2).stderr
    assert not host.requests


def test_a_taken_port_is_named(product):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen on {address}" in product.run("--addr", address, status=2).stderr


def test_a_public_server_lets_anyone_read_but_shows_no_address_and_checks_host_and_origin(product, host):
    repo = host.repo(files=skills("plain"))
    server = product.serve(repo.url, "--public", "--allow-host", "Skills.Example.com")
    assert server.session().names() == ["plain"]
    for path in ("/status", "/sources", "/history", "/metrics"):
        assert repo.url not in (page := server.get(path).text) and "Add the skills" not in page
    assert server.get("/sign-in").headers["location"] == "/"
    assert server.get("/.well-known/oauth-protected-resource").status_code == 404

    for path in ("/mcp", "/", "/status", "/snapshot.tar.gz", "/sign-in"):
        for name in ("other.example.com", "localhost.example.com", "skills.example.com.example.org"):
            assert server.get(path, headers={"Host": name}).status_code == 421
        for origin in ("https://other.example.com", "null", "file://localhost"):
            assert server.get(path, headers={"Origin": origin}).status_code == 403
    for name in ("skills.example.com", "SKILLS.example.com:443", "localhost:1", "[::1]:8080"):
        assert server.get("/status", headers={"Host": name, "Origin": f"https://{name}"}).status_code == 200
    for path in ("/healthz", "/readyz"):
        assert server.get(path, headers={"Host": "pod.example.com"}).status_code == 200


def test_a_reload_revokes_tokens_and_groups_at_once_and_never_turns_access_control_off(product):
    folder = {"name": "team", "url": write(product.home / "team", skills("plain"))}
    server = product.serve(product.config({"sources": [folder], "auth": {"tokens": TOKENS}}), env=KEYS)
    sessions = {token: server.session("2025-11-25", token) for token in (INSIDER, OUTSIDER, ADMIN)}
    assert [session.names() for session in [*sessions.values()] * 2] == [["plain"]] * 6
    cookie = sign_in(server, INSIDER)
    assert server.get("/status", INSIDER, headers={"Host": "other.example.com"}).status_code == 200
    assert server.get("/status", INSIDER, headers={"Origin": "https://other.example.com"}).status_code == 403
    assert server.get("/status", headers={"Authorization": f"bearer  {INSIDER}"}).status_code == 200
    assert server.get("/status", headers={"Authorization": f"Basic {INSIDER}"}).status_code == 401

    product.config({"sources": [folder]})
    until(lambda: "would turn access control off" in server.status(ADMIN).get("settings_error", ""))
    assert server.get("/status").status_code == 401
    assert "settings_error" not in server.status(INSIDER)

    others = [token for token in TOKENS if token["name"] != "insider"]
    product.config({"sources": [folder | {"groups": ["sales"]}], "auth": {"tokens": others}})
    until(lambda: server.get("/status", INSIDER).status_code == 401, "the token to go")
    assert sessions[INSIDER].send(sessions[INSIDER].message("tools/list")).status_code == 401
    assert server.get("/", headers=cookie).status_code == 401
    assert (sessions[OUTSIDER].names(), sessions[ADMIN].names()) == (["plain"], [])
