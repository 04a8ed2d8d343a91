"""A session's stream, across edits to the setting that let its caller in."""

import json

from tests.support.access import KEYS, OUTSIDER, TOKENS
from tests.support.issuer import Issuer
from tests.support.trees import skills, write


def events(response):
    return (json.loads(line[5:])["method"] for line in response.iter_lines() if line.startswith("data:"))


def test_an_edit_of_the_oauth_settings_ends_a_stream_and_the_next_one_misses_nothing(product, host):
    issuer = Issuer(host)
    common = write(product.home / "common", skills("plain"))
    vault = write(product.home / "vault", {"commands/unlock.md": "Unlock."})

    def configure(**oidc):
        sources = [{"url": common}, {"url": vault, "groups": ["sre"]}]
        return product.config({"poll": 0.1, "sources": sources, "auth": {"tokens": TOKENS, "oidc": oidc}})

    server = product.serve(configure(**issuer.settings), env=KEYS)
    session, bystander = (server.session("2025-11-25", token) for token in (issuer.token(roles=["sre"]), OUTSIDER))
    with server.http.stream("GET", "/mcp", headers=bystander.headers) as unaffected:
        with server.http.stream("GET", "/mcp", headers=session.headers) as first:
            configure(**issuer.settings, groups_claim="roles")
            assert list(events(first)) == []
        with server.http.stream("GET", "/mcp", headers=session.headers) as second:
            heard = events(second)
            assert next(heard) == "notifications/prompts/list_changed"
            write(common, skills("later"))
            assert {next(heard), next(heard)} == {
                f"notifications/{kind}/list_changed" for kind in ("tools", "resources")
            }
            configure(**issuer.settings | {"audience": "another"})
            assert list(heard) == []
        assert server.get("/mcp", headers=session.headers).status_code == 401
        assert next(events(unaffected)).endswith("list_changed")
    assert "ERROR" not in server.log().upper()
