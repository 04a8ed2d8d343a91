"""The OAuth resource server, against an issuer on loopback."""

import asyncio
import base64
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import jwt
import pytest
import trustme
from mcp import Client
from mcp.client.auth.utils import extract_resource_metadata_from_www_auth
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support.access import KEYS, OUTSIDER, TOKENS, sign_in
from tests.support.host import Host
from tests.support.issuer import Issuer
from tests.support.product import until
from tests.support.trees import skills, write

METADATA = "/.well-known/oauth-protected-resource"


def configure(product, oidc):
    sources = [
        {"name": "common", "url": write(product.home / "common", skills("plain"))},
        {"name": "vault", "url": write(product.home / "vault", skills("covert")), "groups": ["sre"]},
    ]
    return product.config({"sources": sources, "auth": {"tokens": TOKENS, "oidc": oidc}})


def answer(server, token):
    return server.get("/status", token).status_code


def test_a_client_is_led_to_the_issuer_and_only_that_issuers_valid_tokens_get_in(product, host):
    issuer = Issuer(host)
    shared = {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(b"s" * 33).decode()}
    published = "first", issuer.new_key("rsa", "RS256"), issuer.new_key("edwards", "EdDSA")
    issuer.publish(*published, also=[shared, {"kty": "RSA", "n": 5}, "nonsense"])
    server = product.serve(configure(product, issuer.settings | {"admin_groups": ["ops"]}), env=KEYS)

    challenge = server.http.post("/mcp", json={})
    assert challenge.status_code == 401 and "error=" not in challenge.headers["www-authenticate"]
    address = extract_resource_metadata_from_www_auth(challenge)
    assert address == f"{server.url}{METADATA}/mcp"
    metadata = server.get(address).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp", [issuer.url])
    assert server.get(METADATA, headers={"X-Forwarded-Proto": "https"}).json()["resource"].startswith("https://")
    assert not host.requests

    for key in published:
        assert server.session(token=issuer.token(key)).names() == ["plain"]
    for groups in (["sales", "sre", 7], "sre"):
        assert server.session(token=issuer.token(groups=groups, aud=["x", "skillpack"])).names() == ["covert", "plain"]
    assert server.session(token=issuer.token(groups="not sre")).names() == ["plain"]
    assert "location" not in server.status(issuer.token())["sources"][0]
    assert "location" in server.status(issuer.token(groups=["ops"]))["sources"][0]

    refused = {
        "expired": issuer.token(exp=int(time.time()) - 2),
        "endless": issuer.token(exp=None),
        "odd expiry": issuer.token(exp=[1]),
        "early": issuer.token(nbf=int(time.time()) + 600),
        "other audience": issuer.token(aud="skillpack-2"),
        "no audience": issuer.token(aud=None),
        "other issuer": issuer.token(iss=issuer.url[:-1]),
        "no subject": issuer.token(sub=None),
        "other key": issuer.token(issuer.new_key("unpublished"), named="first"),
        "other kind of key": issuer.token("rsa", named="first"),
        "unsigned": jwt.encode(issuer.claims(), None, "none"),
        "symmetric": jwt.encode(issuer.claims(), b"s" * 33, "HS256", {"kid": "shared"}),
        "odd algorithm": base64.urlsafe_b64encode(b'{"alg":[1]} ').decode() + ".e30.AA",
        "garbage": "a.b.c",
    }
    for reason, token in refused.items():
        response = server.get("/status", token)
        assert response.status_code == 401, reason
        assert 'error="invalid_token"' in response.headers["www-authenticate"]

    session = server.session("2025-11-25", OUTSIDER)
    assert session.names() == ["plain"]
    session.headers["Authorization"] = f"Bearer {issuer.token(sub='outsider', groups=['sales'])}"
    assert session.send(session.message("tools/list")).status_code == 404

    brief = issuer.token(exp=(expiry := int(time.time()) + 4))
    cookie = sign_in(server, brief)
    assert answer(server, brief) == server.get("/", headers=cookie).status_code == 200
    until(lambda: time.time() > expiry)
    assert answer(server, brief) == server.get("/", headers=cookie).status_code == 401


@pytest.mark.anyio
async def test_the_sdks_client_signs_in_knowing_only_the_servers_address(product, host):
    issuer = Issuer(host)
    issuer.approve_everyone(groups=["sre"])
    server = await asyncio.to_thread(product.serve, configure(product, issuer.settings), env=KEYS)
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        visits = []

        async def visit(address):
            visits.append(asyncio.create_task(browser.get(address)))

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("test", open_url=visit), trust_env=False) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
        ):
            assert "covert: Helps with covert." in client.instructions
        await asyncio.gather(*visits)


def test_rotated_keys_are_followed_with_few_fetches_and_so_is_an_edit_of_the_issuer(product, tmp_path, request):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    issuer = Issuer(host := Host(tmp_path / "host", tls))
    request.addfinalizer(host.close)
    server = product.serve(configure(product, issuer.settings), env=KEYS | {"SSL_CERT_FILE": str(trusted)})
    old, new = issuer.token(), issuer.token(issuer.new_key("second"))
    started = time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda token: answer(server, token), [old] * 8)) == {200}
    assert {answer(server, issuer.token(named=f"unknown-{number}")) for number in range(30)} == {401}

    issuer.publish("second")
    until(lambda: answer(server, new) == 200, "the new key")
    assert answer(server, old) == 401
    assert issuer.key_fetches() <= 1 + (time.monotonic() - started) / 5
    host.fail()
    assert answer(server, issuer.token("second", sub="another")) == 200
    host.recover()

    successor = Issuer(host, "other", ".well-known/oauth-authorization-server/{realm}")
    resource = "https://skills.example.com/mcp"
    configure(product, successor.settings | {"groups_claim": "realm.roles", "resource": resource})
    until(lambda: answer(server, new) == 401, "the edit")
    assert server.session(token=successor.token(realm={"roles": ["sre"]})).names() == ["covert", "plain"]
    assert server.get(METADATA).json()["resource"] == resource
    assert f'"https://skills.example.com{METADATA}/mcp"' in server.get("/mcp").headers["www-authenticate"]


def test_an_issuer_that_hangs_or_is_misnamed_holds_up_nobody_else_and_is_not_blamed_on_the_token(product, host):
    issuer = Issuer(host)
    server = product.serve(configure(product, issuer.settings), env=KEYS)
    host.hang()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.get, "/status", issuer.token())
        until(lambda: host.requests, "the request for keys")
        assert server.session(token=OUTSIDER).names() == ["plain"]
        assert not waiting.done()
        assert (waiting.result().status_code, waiting.result().headers["retry-after"]) == (503, "5")
    assert server.http.post("/sign-in", data={"token": issuer.token()}).status_code == 503
    assert "no answer in time" in server.log()

    host.recover()
    configure(product, issuer.settings | {"issuer": issuer.url + "/"})
    until(lambda: answer(server, issuer.token()) == 503 and f"it calls itself '{issuer.url}'" in server.log())
