"""Private sources: which credential is sent, through what, and where it must never go."""

from contextlib import suppress

import psutil

from tests.support.network import authorizations, basic, by_path, redirect, require
from tests.support.product import text, until
from tests.support.syncing import configure, expect, failure
from tests.support.trees import skills, tarball, write

CANARY = "canary-7f3a9c1e"


def token(value):
    return basic("x-access-token", value)


def test_a_private_repo_with_no_credential_fails_at_once_and_says_how_to_give_one(product, host, tmp_path):
    repo = host.repo(files=skills("alpha"))
    require(host, token(CANARY))
    (askpass := tmp_path / "askpass").write_text(f"#!/bin/sh\necho {CANARY}\n")
    askpass.chmod(0o755)
    said = product.run("sync", repo.url, env={"GIT_ASKPASS": str(askpass)}, status=1).stderr
    assert all(words in said for words in (repo.url, "401", "SKILLPACK_SOURCE_TOKEN", "SSH"))
    assert authorizations(host) == [None]
    assert product.names(repo.url, env={"SKILLPACK_SOURCE_TOKEN": f"{CANARY}\n"}) == ["alpha"]


def test_the_shared_token_is_refused_for_sources_on_several_hosts(product, host, elsewhere):
    sources = f"{host.url}/a", f"{elsewhere.url}/b"
    assert "several hosts" in product.run("sync", *sources, env={"SKILLPACK_SOURCE_TOKEN": CANARY}, status=2).stderr
    assert host.requests == elsewhere.requests == []


def test_credentials_are_tried_in_order_and_a_forges_variable_goes_to_that_forge_alone(
    product, secure, authority, proxy_to
):
    proxy = proxy_to(secure)
    secure.fail(401)
    stores = {
        ".gitconfig": '[credential]\nhelper = "!echo username=me; echo password=helper #"\n',
        ".netrc": "machine GitHub.com login me password netrc\r\ndefault login me password anyone\r\n",
    }
    write(product.home, stores)
    env = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": str(authority.file), "OWN": "own"}
    env |= {"GITHUB_TOKEN": "github", "GH_TOKEN": "gh", "GITLAB_TOKEN": "gitlab"}
    # No forge is named until the proxy is seen to be in use.
    expect(product, {"first": (f"{secure.url}/first", ["401"])}, env)
    assert len(proxy.heads) == len(secure.requests) > 0

    def bare(*values):
        return [header for value in values for header in (token(value), f"Bearer {value}")]

    stored = [None, basic("me", "helper")]
    cases = {
        "own": ({"url": "https://github.com/own/r", "token_env": "OWN"}, bare("own")),
        "url": ("https://me:p%40ss@github.com/url/r", [basic("me", "p@ss")]),
        "hub": ("github:hub/r", [*bare("github", "gh"), *stored, basic("me", "netrc")]),
        "lab": ("https://gitlab.com/lab/r", [*bare("gitlab"), *stored]),
        "alike": ("https://github.com.example/alike/r", stored),
        "port": ("https://gitlab.com:8443/port/r", stored),
    }
    expect(
        product, {name: (source, ["401"]) for name, (source, _) in cases.items()}, env | {"SKILLPACK_SOURCE_TOKEN": "x"}
    )
    assert {name: authorizations(secure, f"/{name}/") for name in cases} == {
        name: one[1] for name, one in cases.items()
    }


def test_a_name_in_the_address_may_be_a_token_or_the_shared_tokens_user(product, host):
    repo = host.repo(files=skills("alpha"))
    require(host, basic(CANARY, ""))
    assert product.names(repo.url.replace("//", f"//{CANARY}@"), env={"SKILLPACK_SOURCE_TOKEN": "other"}) == ["alpha"]
    require(host, basic("org", "other"))  # Azure's addresses hold a mere user name there.
    assert product.names(repo.url.replace("//", "//org@"), env={"SKILLPACK_SOURCE_TOKEN": "other"}) == ["alpha"]


def test_a_credential_is_found_however_the_host_asks_for_one(product, host):
    for name in ("redirects", "azure", "late"):
        host.repo(f"{name}/repo", skills("alpha"))
    archive = host.publish("bearer/skills.tgz", tarball(skills("alpha")))
    write(product.home, {".netrc": f"machine 127.0.0.1 login me password {CANARY}\n", "token": f"\ufeff{CANARY} \r\n"})
    page = {"Content-Type": "text/html; charset=utf-8"}

    def unless(header, refuse):
        return lambda handler: handler.headers.get("authorization") != header and refuse(handler)

    by_path(
        host,
        login=lambda handler: handler.answer(200, b"<html>", page),
        redirects=unless(basic("me", CANARY), redirect("/login")),
        azure=unless(basic("me", CANARY), lambda handler: handler.answer(203, b"<html>", page)),
        late=unless(basic("me", CANARY), lambda handler: handler.command == "POST" and handler.answer(401)),
        bearer=unless(f"Bearer {CANARY}", lambda handler: handler.answer(404)),
    )
    cases = {name: (f"{host.url}/{name}/repo", 1) for name in ("redirects", "azure", "late")}
    cases["bearer"] = ({"url": archive, "token_file": "token"}, 1)
    cases["unset"] = ({"url": f"{host.url}/a", "token_env": "ORG_TOKEN"}, ["ORG_TOKEN", "forward"])
    cases["missing"] = ({"url": f"{host.url}/b", "token_file": "absent"}, ["cannot read token_file"])
    expect(product, cases)


def test_a_rotated_token_file_is_read_at_the_next_poll(product, secure, authority):
    repo = secure.repo(files=skills("alpha"))
    require(secure, basic("deploy", "first"))
    write(product.home, {"token": "first\n"})
    source = {"url": repo.url, "token_file": "token", "username": "deploy", "ca_file": authority.file}
    server = product.serve(configure(product, {"org": source}, poll=0.05))
    require(secure, basic("deploy", "second"))
    until(lambda: "401" in failure(server))
    assert server.session().names() == ["alpha"]
    write(product.home, {"token": "second\n"})
    server.wait_for_revision(repo.commit(skills("beta")))


def test_a_private_ca_and_a_proxy_are_named_when_missing_and_used_when_set(product, secure, host, authority, proxy_to):
    repo, plain = secure.repo(files=skills("alpha")), host.repo(files=skills("alpha"))
    tunnel, forwarder = proxy_to(secure, basic("me", CANARY)), proxy_to(host)
    trusted = {"url": repo.url, "ca_file": authority.file}
    cases = {
        "untrusted": (f"{repo.url}#:skills", ["ca_file", "SSL_CERT_FILE"]),
        "misnamed": ({**trusted, "url": repo.url.replace("127.0.0.1", "localhost")}, ["mismatch"]),
        "no-pem": ({"url": f"{secure.url}/a", "ca_file": "skillpack.yaml"}, ["give a PEM file"]),
        "tunnel": ({**trusted, "proxy": f"http://me:{CANARY}@{tunnel.address}"}, 1),
        "refused": ({**trusted, "path": "skills/alpha", "proxy": tunnel.url}, ["407", "user and password"]),
        "plain": (plain.url, 1),
    }
    # Variables that these requests do not need must not break them.
    expect(product, cases, {"http_proxy": forwarder.address, "FTP_PROXY": "socks4://x", "NO_PROXY": "fd00::/8,[::1]"})
    assert len(forwarder.heads) == len(host.requests)
    assert authorizations(secure) == [None]
    env = {"ALL_PROXY": f"socks5://{tunnel.address}", "NO_PROXY": "127.0.0.1", "GIT_SSL_CAINFO": str(authority.file)}
    assert product.names(repo.url, env=env) == ["alpha"]


def test_the_users_git_settings_are_followed_and_a_rewrite_takes_no_token_along(
    product, host, elsewhere, secure, authority, proxy_to, tmp_path
):
    moved = elsewhere.repo("moved/repo", skills("alpha"))
    secure.repo("tls/repo", skills("alpha"))
    proxy = proxy_to(secure)
    settings = (
        f'[url "{elsewhere.url}/moved/"]\ninsteadOf = {host.url}/old/\n'
        f'[url "{moved.path.parent}/"]\ninsteadOf = {host.url}/mirrored/\n'
        f'[http "{secure.url}"]\nsslCAInfo = {authority.file}\nproxy = {proxy.address}\n'
    )
    write(product.home, {".gitconfig": "[include]\npath = more\n", "more": settings})
    env = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{secure.url}/tls/.insteadOf",
        "GIT_CONFIG_VALUE_0": "git@localhost:",
    }
    cases = {
        "moved": ({"url": f"{host.url}/old/repo", "token_env": "TOKEN"}, 1),
        "mirrored": (f"{host.url}/mirrored/repo", 1),
        "tls": (f"{secure.url}/tls/repo", 1),
        "ssh": ("git@localhost:repo", 1),
    }
    expect(product, cases, env | {"TOKEN": CANARY, "GIT_SSH": "false"})
    assert (host.requests, authorizations(elsewhere)) == ([], [None])
    assert len(proxy.heads) == len(secure.requests)
    write(product.home, {".gitconfig": f'[url "https://{CANARY}@host\n'})
    assert CANARY not in expect(product, {"moved": (moved.url, ["git config -l"])})["moved"]["error"]


def test_a_secret_reaches_no_other_host_log_reply_cache_file_or_process_argument(
    product, host, secure, elsewhere, authority, proxy_to
):
    files = skills("alpha")
    host.repo("good/repo", files)
    elsewhere.repo("moved/repo", files)
    elsewhere.publish("moved/a.tgz", tarball(files))
    refusing = proxy_to(host, "Basic other")
    secure.intercept = redirect(lambda path: elsewhere.url + "/downgraded")
    git_type = {"Content-Type": "application/x-git-upload-pack-advertisement"}

    def echo(handler):
        said = f"ERR {handler.headers['authorization']} {CANARY}".encode()
        return handler.answer(200, b"%04x%b" % (len(said) + 4, said), git_type)

    by_path(
        host,
        moved=redirect(lambda path: elsewhere.url + (path if "git-" in path else path.partition("?")[0])),
        lost=redirect(f"{elsewhere.url}/lost"),
        circle=redirect(lambda path: path),
        local=redirect(f"file:///{CANARY}"),
        broken=redirect(f"http://me:{CANARY}@[bad/"),
        denied=lambda handler: handler.answer(403, CANARY.encode()),
        garbled=lambda handler: handler.wfile.write(
            f"{handler.path} {handler.headers['authorization']}\r\n\r\n".encode()
        ),
        echo=echo,
        hangs=lambda handler: host.closed.wait() or True,
    )
    url = host.url.replace("//", f"//me:{CANARY}@")
    sources = {
        "good": f"{url}/good/repo",
        "moved": {"url": f"{host.url}/moved/repo", "token_env": "TOKEN"},
        "moved-archive": f"{url}/moved/a.tgz?private_token={CANARY}",
        **{name: f"{url}/{name}/a.zip?sig={CANARY}" for name in ("lost", "circle", "local", "broken", "garbled")},
        "denied": host.url.replace("//", f"//{CANARY}@") + "/denied/repo",
        "echo": {"url": f"{host.url}/echo/repo", "token_env": "TOKEN"},
        "two-lines": {"url": f"{host.url}/repo", "token_file": write(product.home, {"t": f"{CANARY}\nx"}) / "t"},
        "downgrade": {"url": f"{secure.url}/a.zip", "token_env": "TOKEN", "ca_file": authority.file},
        "proxy": {"url": f"{host.url}/a", "proxy": f"http://me:{CANARY}@{refusing.address}"},
        "hangs": f"{url}/hangs/repo",
    }
    config = configure(product, sources, poll=0)
    server = product.serve(config, "--log-level", "debug", env={"TOKEN": CANARY}, ready=False)
    arguments = set()

    def settled():
        for child in psutil.Process(server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                arguments.update(child.cmdline())
        return [one["name"] for one in server.status()["sources"] if one["health"] == "syncing"] == ["hangs"]

    until(settled)
    errors = {one["name"]: one["error"] for one in server.status()["sources"]}
    assert [name for name, error in errors.items() if not error] == ["good", "moved", "moved-archive", "hangs"]
    assert "never followed" in errors["local"] and "never followed" in errors["downgrade"]
    assert "gets no credential" in errors["lost"] and "circle" in errors["circle"]
    assert "failed unexpectedly" not in str(errors)
    assert "skillpack.snapshots.worker" in arguments and len(elsewhere.requests) > 3
    assert "/downgraded" not in str(elsewhere.requests)
    replies = [server.get(path).text for path in ("/status", "/", "/metrics", "/readyz")]
    replies += [text(server.session().call("list_skills")), product.run("status", config, status=None).stdout]
    server.stop()
    shown = f"{replies} {server.log()} {arguments} {elsewhere.requests}".encode()
    kept = b"".join(bytes(path) + path.read_bytes() for path in product.cache.rglob("*") if path.is_file())
    for secret in (CANARY, token(CANARY)[6:], basic("me", CANARY)[6:], basic(CANARY, "")[6:]):
        assert secret.encode() not in shown + kept
