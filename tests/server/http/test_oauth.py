"""The OAuth resource server, against an issuer on loopback."""

import asyncio
import base64
import ssl
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import jwt
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import ECAlgorithm
from mcp import Client
from mcp.client.auth.utils import extract_field_from_www_auth, extract_resource_metadata_from_www_auth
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


def challenged(response):
    return response.status_code, *(extract_field_from_www_auth(response, name) for name in ("error", "scope"))


@pytest.mark.filterwarnings("ignore:.*RSA key is 1024 bits")
def test_a_client_is_led_to_the_issuer_and_only_that_issuers_valid_tokens_get_in(product, host):
    issuer = Issuer(host)
    shared = {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(b"s" * 33).decode()}
    published = "first", issuer.new_key("rsa", "RS256"), issuer.new_key("edwards", "EdDSA")
    issuer.keys["short"] = rsa.generate_private_key(65537, 1024), "RS256"
    exposed, for_wrapping = (issuer.keys[issuer.new_key(id)][0] for id in ("exposed", "wrapping"))
    unfit = [
        ECAlgorithm.to_jwk(exposed, as_dict=True) | {"kid": "exposed"},
        ECAlgorithm.to_jwk(for_wrapping.public_key(), as_dict=True) | {"kid": "wrapping", "key_ops": ["wrapKey"]},
    ]
    unset = ECAlgorithm.to_jwk(issuer.keys[issuer.new_key("unset")][0].public_key(), as_dict=True)
    unset |= {"kid": "unset", "use": "sig", "key_ops": [], "x5c": []}  # As .NET writes a key.
    odd = [{"kty": "RSA", "n": 5}, {"key_ops": 5}, "nonsense"]
    issuer.publish(*published, "short", also=[shared, *unfit, *odd, unset])
    server = product.serve(configure(product, issuer.settings | {"admin_groups": ["ops"]}), env=KEYS)

    challenge = server.http.post("/mcp", json={})
    assert challenge.status_code == 401 and "error=" not in challenge.headers["www-authenticate"]
    address = extract_resource_metadata_from_www_auth(challenge)
    assert address == f"{server.url}{METADATA}/mcp"
    metadata = server.get(address).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp", [issuer.url])
    assert server.get(METADATA, headers={"X-Forwarded-Proto": "https"}).json()["resource"].startswith("https://")
    assert "scopes_supported" not in metadata and "scope=" not in challenge.headers["www-authenticate"]
    assert [server.get(f"{METADATA}/{rest}").status_code for rest in ("mcp/", "another")] == [200, 404]
    assert server.get("/mcp", params={"access_token": issuer.token()}).status_code == 401
    assert not host.requests

    for key in (*published, "unset"):
        assert server.session(token=issuer.token(key)).names() == ["plain"]
    for kind in (None, "at+jwt", "application/AT+JWT", "application/okta-internal-at+jwt"):
        assert answer(server, issuer.token(kind=kind, typ="Bearer", token_use="access")) == 200, kind
    assert answer(server, issuer.token(sub="popular", _claim_names={"groups": "src1"})) == 200
    assert "oidc:popular has no groups: the issuer left them out" in server.log()
    for groups in (["sales", "sre", 7], "sre", [{"value": "sre", "display": "Site reliability"}, {}]):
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
        "the address that it was sent to": issuer.token(aud=f"{server.url}/mcp"),
        "another type": issuer.token(kind="logout+jwt"),
        "odd type": issuer.token(kind=[1]),
        "Keycloak's ID token": issuer.token(typ="ID"),
        "Cognito's ID token": issuer.token(token_use="id"),
        "untyped logout token": issuer.token(events={"http://schemas.openid.net/event/backchannel-logout": {}}),
        "bound to a key": issuer.token(cnf={"jkt": "thumbprint"}),
        **{f"{id} key": issuer.token(id) for id in ("short", "exposed", "wrapping")},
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
    configure(product, issuer.settings | {"resource": f"{server.url}/mcp", "scopes": "skills:read profile"})
    await asyncio.to_thread(until, lambda: server.get(METADATA).json().get("scopes_supported"), "the edit")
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


def test_scopes_are_asked_for_and_required_however_the_issuer_writes_them(product, host):
    issuer = Issuer(host, discovery=".well-known/openid-configuration/{realm}")
    host.publish("realm/.well-known/openid-configuration", b'{"issuer": "https://another.example.com"}')
    server = product.serve(configure(product, issuer.settings | {"scopes": ["skills:read", "profile"]}), env=KEYS)
    assert server.get(METADATA).json()["scopes_supported"] == ["skills:read", "profile"]
    assert challenged(server.get("/mcp")) == (401, None, "skills:read profile")
    for claims in (
        {"scope": "x profile skills:read"},
        {"scp": "profile skills:read"},
        {"scp": ["profile", "skills:read"]},
    ):
        assert answer(server, issuer.token(**claims)) == 200
    assert answer(server, OUTSIDER) == 200

    for token in (
        issuer.token(),
        issuer.token(scope="profile skills:reader"),
        issuer.token(scope="profile SKILLS:READ"),
    ):
        for path in ("/mcp", "/status", "/", "/snapshot.tar.gz"):
            assert challenged(response := server.get(path, token)) == (403, "insufficient_scope", "skills:read profile")
        assert server.get(extract_resource_metadata_from_www_auth(response), token).status_code == 200
        response = server.http.post("/sign-in", data={"token": token})
        assert response.status_code == 403 and "lacks the scope skills:read" in response.text
    assert answer(server, issuer.token(aud="another")) == 401

    configure(product, issuer.settings | {"scopes": ["api://skillpack/read"], "required_scopes": ["read"]})
    until(lambda: answer(server, issuer.token(scp="read")) == 200, "the edit")
    assert challenged(server.get("/mcp", issuer.token())) == (403, "insufficient_scope", "api://skillpack/read")
    configure(product, issuer.settings | {"scopes": ["profile"], "required_scopes": []})
    until(lambda: answer(server, issuer.token()) == 200, "the edit")

    as_it_calls_itself = "https://ID.example.com:443"
    configure(product, issuer.settings | {"issuer": as_it_calls_itself})
    until(lambda: server.get(METADATA).json()["authorization_servers"] != [issuer.url], "the edit")
    assert server.get(METADATA).json()["authorization_servers"] == [as_it_calls_itself]


def test_a_large_jwt_becomes_a_small_cookie_that_is_no_token_and_that_replicas_with_the_secret_take(product, host):
    issuer = Issuer(host)
    config, secret = configure(product, issuer.settings), {"SKILLPACK_COOKIE_SECRET": "s" * 32}
    first, second, unprepared = (product.serve(config, "--stateless", env=KEYS | its) for its in (secret, secret, {}))
    token = issuer.token(groups=["sre", *(str(uuid.uuid4()) for _ in range(199))])
    cookie = sign_in(first, token)
    value = cookie["Cookie"].partition("=")[2]
    assert len(value) < 300 < 4096 < len(token) and token.rpartition(".")[2] not in value
    assert "oidc:someone" in second.get("/skills/covert", headers=cookie).raise_for_status().text
    assert second.get("/skills/covert", headers=sign_in(first, issuer.token())).status_code == 404
    assert answer(second, value) == second.get("/status", headers=cookie).status_code == 401

    claims = jwt.decode(value, options={"verify_signature": False})
    for other in (token, jwt.encode(claims, None, "none"), jwt.encode(claims, b"t" * 32, "HS256"), "a.b"):
        assert second.get("/", headers={"Cookie": f"skillpack={other}"}).status_code == 401
    assert unprepared.get("/", headers=cookie).status_code == 401
    assert "SKILLPACK_COOKIE_SECRET" in unprepared.http.post("/sign-in", data={"token": token}).text

    configure(product, issuer.settings | {"groups_claim": "roles"})
    until(lambda: second.get("/", headers=cookie).status_code == 401, "the edit to sign it out")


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
    assert answer(server, successor.token(aud=resource)) == 200
    assert f'"https://skills.example.com{METADATA}/mcp"' in server.get("/mcp").headers["www-authenticate"]


def test_a_stream_ends_with_its_token_and_a_renewed_one_carries_on(product, host):
    issuer = Issuer(host)
    server = product.serve(configure(product, issuer.settings), env=KEYS)
    lasting = issuer.token(exp=10**400)
    legacy, modern = server.session("2025-11-25", lasting), server.session(token=lasting)
    listen = modern.message("subscriptions/listen", {"notifications": {"toolsListChanged": True}})

    def streams(token):
        bearer = {"Authorization": f"Bearer {token}"}
        yield server.http.stream("GET", "/mcp", headers=legacy.headers | bearer)
        yield server.http.stream("POST", "/mcp", json=listen, headers=modern.headers_for(listen) | bearer)

    with ExitStack() as stack:
        expiry = int(time.time()) + 6
        for stream in [stack.enter_context(one) for one in streams(issuer.token(exp=expiry))]:
            assert stream.status_code == 200
            assert b'"result"' not in stream.read()  # A result would tell the client not to listen again.
            assert time.time() > expiry - 1
    with ExitStack() as stack:
        opened = [stack.enter_context(one) for one in streams(lasting)]
        write(product.home / "common", skills("last"))
        for stream in opened:
            assert any("tools/list_changed" in line for line in stream.iter_lines())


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
    issuer.publish()
    configure(product, issuer.settings)
    until(lambda: answer(server, issuer.token()) == 503 and "it has no public signing key" in server.log())
