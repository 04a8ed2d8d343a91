"""The user's git settings, credential helper and .netrc mean here what they mean to git."""

import os
import random
import subprocess
from contextlib import closing

import pytest

from sources.access import Access
from sources.credentials import in_order
from sources.errors import SourceError
from sources.git.config import UserConfig
from tests.support.host import Repo
from tests.support.network import SecureProxy, Sshd, authorizations, basic, require
from tests.support.syncing import expect
from tests.support.trees import skills, write

SCOPES = """https://git.example https://git.example/ https://GIT.example:443 http://git.example https://git.example:8443
https://*.example https://*.*.example https://* https://me@git.example https://git.example/org https://git.example/org/
https://git.example/or https://git.example/org/a%20b https://*.example/org/repo https://me@git.example/org git.example
https://git.example/Org https://[bad https://git.example:port"""
ADDRESSES = """https://git.example/org/repo https://me:pw@Git.Example:443/org/repo https://you@git.example/org/a%20b
https://a.git.example/org/repo http://git.example:80/org https://git.example:8443/other https://git.example.com/org"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return tmp_path


def test_a_section_applies_to_the_addresses_that_git_applies_it_to(home):
    chance = random.Random(1)
    for _ in range(40):
        scopes = chance.sample(["", *(f' "{scope}"' for scope in SCOPES.split())], 6)
        sections = [f"[http{scope}]\nproxy = {number}\n" for number, scope in enumerate(scopes)]
        write(home, {".config/git/config": "".join(sections[:2]), ".gitconfig": "".join(sections[2:])})
        for address in ADDRESSES.split():
            command = ["git", "config", "--get-urlmatch", "http.proxy", address]
            by_git = subprocess.run(command, capture_output=True, text=True, cwd=home).stdout.strip()
            assert UserConfig().get("http", "proxy", address) == (by_git or None), (address, scopes)


def test_settings_that_git_passes_over_are_passed_over_and_broken_ones_are_named(home, monkeypatch):
    write(home, {"system": "[core]\nsshCommand = ours\n[url]\nkey = value\n"})
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(home / "system"))
    monkeypatch.setenv("HOME", os.devnull)  # As some service accounts have it.
    assert UserConfig().get("core", "sshCommand") is None
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "false")
    assert UserConfig().get("core", "sshCommand") == "ours"
    assert UserConfig().rewrite("https://git.example/a") == "https://git.example/a"
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    with pytest.raises(SourceError, match="git config -l"):
        UserConfig()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("\ufeffmachine git.example login me password pw \r\n", ["me:pw"]),
        (
            "# Work\n\n# my machine git.example\nmachine git.example\n\n  # It's mine\n  login me\n  password pw",
            ["me:pw"],
        ),
        ("machine git.example login me password #pw # Until May\n", ["me:#pw"]),
        ('machine git.example login CORP\\me password "a \\"b\\""', ['CORP\\me:a "b"']),
        ("machine git.example protocol https login default password machine", ["default:machine"]),
        ("machine git.example login a password 1\nmachine git.example login b password 2", ["a:1", "b:2"]),
        ("macdef init\nmachine git.example password no\n\nMachine git.example Login me Password pw", ["me:pw"]),
        ("machine git.example\ndefault login any password one\nmachine other login no password no", []),
    ],
)
def test_a_netrc_is_read_as_people_write_it(home, text, found):
    write(home, {".netrc": text})
    tried = filter(None, in_order("https://git.example/org/repo", Access()))
    assert [f"{one.username}:{one.secret}" for one in tried] == found


def test_a_helper_may_give_a_token_as_the_name_with_no_password(home):
    write(home, {".gitconfig": '[credential]\nhelper = "!echo username=token; echo password= #"\n'})
    assert list(in_order("https://git.example/org/repo", Access()))[-1][1:] == ("token", "")


def test_helpers_proxies_and_rewrites_work_as_they_do_for_git(product, host, secure, elsewhere, authority, proxy_to):
    for name in ("named/repo", "set/repo"):
        secure.repo(name, skills("alpha"))
    direct, tunnelled = host.repo("direct/repo", skills("alpha")), elsewhere.repo(files=skills("alpha"))
    require(secure, basic("me@corp", "pw"))
    unwanted = proxy_to(host)
    plain = secure.url.replace("https:", "http:")
    settings = (
        "[credential]\nhelper = store\n"
        f'[http "{host.url}"]\nproxy =\n'
        f'[http "{plain}"]\nproxy = {proxy_to(host).url}\n'
        f'[url "ftp://127.0.0.1/"]\ninsteadOf = {host.url}/ftp/\n'
        f'[url "{plain}/plain/"]\ninsteadOf = {secure.url}/plain/\n'
    )
    accounts = (secure.url.replace("//", f"//{account}@") for account in ("other:no", "me%40corp:pw"))
    write(product.home, {".gitconfig": settings, ".git-credentials": "\n".join(accounts)})
    host.repo("plain/repo", skills("alpha"))
    with closing(SecureProxy(elsewhere, authority.context("127.0.0.1"))) as tunnel:
        cases = {
            "named": (secure.url.replace("//", "//me%40corp@") + "/named/repo", 1),
            "set": ({"url": f"{secure.url}/set/repo", "username": "me@corp"}, 1),
            "ftp": (f"{host.url}/ftp/repo", ["insteadOf", "ftp:// is not supported"]),
            "direct": (direct.url, 1),
            "plain": ({"url": f"{secure.url}/plain/repo", "token_env": "TOKEN"}, 1),
            "tunnelled": ({"url": tunnelled.url, "proxy": tunnel.url}, 1),
        }
        expect(product, cases, {"GIT_SSL_CAINFO": str(authority.file), "http_proxy": unwanted.url, "TOKEN": "token"})
    assert (unwanted.heads, authorizations(host)) == ([], [None])
    assert len(tunnel.heads) == len(elsewhere.requests)


def test_the_ssh_command_is_read_by_a_shell_and_addresses_as_git_reads_them(product, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(skills("alpha"))
    with closing(Sshd(product.home / "ssh")) as sshd:
        write(product.home, {".gitconfig": "[core]\nsshCommand = LANG=C ssh -F ~/ssh/$NAME\n"})
        encoded = "".join(f"%{byte:02x}" for byte in sshd.user.encode())
        cases = {"encoded": (f"ssh://{encoded}@forge{repo.path}", 1), "alias": (f"git+git:{repo.path}", 1)}
        expect(product, cases, {"NAME": "ssh_config"})
