"""Signed commits and tags, judged as `git verify-commit` judges them."""

import shutil
import subprocess

import pytest

from sources.errors import SourceError
from sources.git.signature import check
from tests.support.host import Repo
from tests.support.network import sends
from tests.support.programs import program
from tests.support.syncing import expect
from tests.support.trees import skills, write


def keygen(*arguments):
    subprocess.run([program("ssh-keygen"), "-q", *arguments], check=True)


@pytest.fixture
def keys(tmp_path):
    for name in ("key", "ca"):
        keygen("-t", "ed25519", "-N", "", "-f", tmp_path / name)
    return {name: (tmp_path / f"{name}.pub").read_text() for name in ("key", "ca")}


def raw(repo, commit):
    return [("commit", (repo.git("cat-file", "commit", commit) + "\n").encode())]


def test_each_signers_option_is_judged_as_git_judges_it(tmp_path, keys, monkeypatch):
    repo = Repo(tmp_path / "repo")
    repo.git("config", "gpg.format", "ssh")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-06-01T12:00:00Z")
    plain = repo.commit({}, "Plain", f"-S{tmp_path}/key")
    keygen("-s", tmp_path / "ca", "-I", "id", "-n", "me@example.com", "-V", "20200501:20200701", tmp_path / "key.pub")
    certified = repo.commit({}, "Certified", f"-S{tmp_path}/key-cert.pub")
    cases = [
        (plain, f"a@example.com,b@example.com {keys['key']}", True),
        (plain, f'* namespaces="git" {keys["key"]}', True),
        (plain, f'me namespaces="file" {keys["key"]}', False),
        (plain, f'me valid-before="20210101" {keys["key"]}', True),
        (plain, f'me valid-before="20200101" {keys["key"]}', False),
        (plain, f'me valid-after="20210101" {keys["key"]}', False),
        (certified, f"*@example.com cert-authority {keys['ca']}", True),
        (certified, f"*@example.org cert-authority {keys['ca']}", False),
    ]
    for commit, signers, passes in cases:
        setting = f"gpg.ssh.allowedSignersFile={write(tmp_path, {'signers': signers}) / 'signers'}"
        assert (repo.git("-c", setting, "log", "-1", "--format=%G?", commit) == "G") == passes, signers
        if passes:
            check(raw(repo, commit), signers)
        else:
            with pytest.raises(SourceError, match="not by a key"):
                check(raw(repo, commit), signers)
    with pytest.raises(SourceError, match=r"line 2 of allowed_signers.*NAME"):
        check(raw(repo, plain), f"# Pasted with no name before it:\n{keys['key']}")
    [(_, data)] = raw(repo, plain)
    with pytest.raises(SourceError, match="not an SSH one"):
        check([("commit", data.replace(b"SSH SIGNATURE", b"PGP SIGNATURE"))], keys["key"])
    for odd in (b"SSH SIGNATURE", b"OTHER"), (b" 1591012800 ", b" 99999999999999999999 "), (b" +0000", b" zone"):
        with pytest.raises(SourceError, match="allowed SSH key"):
            check([("commit", data.replace(*odd))], f"me {keys['key']}")


def test_a_host_cannot_pass_off_other_files_as_a_signed_commits(product, host, tmp_path, keys):
    repo = host.repo()
    repo.git("config", "gpg.format", "ssh")
    signed = repo.commit(skills("alpha"), "Signed", f"-S{tmp_path}/key")
    repo.git("tag", "-a", "-m", "Release", "v1")
    write(product.home, {"signers": f"me {keys['key']}"})
    source = {"url": repo.url, "ref": "v1", "allowed_signers": "signers"}
    expect(product, {"tag": (source, signed), "id": (source | {"ref": repo.git("rev-parse", "v1")}, 1)})
    unsigned = repo.commit(skills("planted"))
    repo.git("tag", "-fa", "-m", "Moved", "v1")

    def lie(handler):
        status, body, headers = handler.normal_reply()
        return handler.answer(status, body.replace(f"peeled:{unsigned}".encode(), f"peeled:{signed}".encode()), headers)

    name = repo.git("pack-objects", "-q", "--all", "whole", input=b"")
    host.intercept = lambda handler: sends((repo.path / f"whole-{name}.pack").read_bytes())(handler) or lie(handler)
    shutil.rmtree(product.cache)
    expect(product, {"tag": (source, [unsigned[:12], "it is not signed"])})
