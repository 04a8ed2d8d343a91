"""Git sources: refs, paths, protocols and what they cost."""

import random
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.support.host import Repo
from tests.support.network import Sshd, by_path, redirect
from tests.support.product import text
from tests.support.programs import program
from tests.support.syncing import codes, configure, expect, served_files, sync
from tests.support.trees import Link, skill, skills


def history(repo):
    """Three commits with one, two and three skills. Returns their ids."""
    first, second = repo.commit(skills("alpha")), repo.commit(skills("beta"))
    repo.git("tag", "-a", "v2", "-m", "Release")
    repo.git("branch", "feature/new/thing")
    repo.git("tag", "both")
    third = repo.commit(skills("gamma"))
    repo.git("branch", "both")
    return first, second, third


@pytest.mark.parametrize("version", [0, 2])
def test_each_kind_of_ref_is_fetched_over_http(product, host, version):
    host.protocol_v2 = version == 2
    repo = host.repo("group/subgroup/repo")
    first, second, third = history(repo)
    repo.git("update-ref", "refs/heads/trunk", second)
    repo.git("symbolic-ref", "HEAD", "refs/heads/trunk")
    cases = {
        "default": (repo.url, second),
        "branch": (f"{repo.url}#main:skills/gamma", third),
        "annotated": (f"{repo.url}#v2", second),
        "tag": (f"{repo.url}#refs/tags/both", second),
        "commit": (f"{repo.url}#{first}", first),
        "unknown": (f"{repo.url}#{'f' * 40}", ["does not give the commit", "has been pushed"]),
    }
    assert expect(product, cases)["branch"]["skills"] == 1
    assert all(b"deepen 1" in one.body for one in host.packs() if f"want {second}".encode() in one.body)


def test_addresses_pasted_from_a_forge_are_split_by_the_remotes_refs(product, host):
    repo = host.repo("org/project/_git/repo")
    _, second, third = history(repo)
    (host.root / "org/repo").symlink_to(repo.path)
    url = f"{host.url}/org/repo"
    cases = {
        "slashes": (f"{url}/tree/feature/new/thing/skills/beta", second),
        "gitlab": (f"{url}/-/tree/both/skills/beta?ref_type=tags", second),
        "file": (f"{url}/blob/refs/heads/both/skills/gamma/SKILL.md", third),
        "doubled": (f"{host.url}//org/repo#v2:skills/beta", second),
        "azure": (f"{repo.url}?path=/skills/gamma&version=GBboth", third),
    }
    assert [found["skills"] for found in expect(product, cases).values()] == [1] * 5


def test_each_mistake_is_told_its_cause_and_its_fix(product, host):
    repo = host.repo()
    first, *_ = history(repo)
    repo.git("init", "-q", "--object-format=sha256", host.root / "modern")
    repo.git("-C", host.root / "modern", "commit", "--allow-empty", "-m", "Start")
    page = {"Content-Type": "text/html"}
    by_path(
        host,
        page=lambda handler: handler.answer(200, b"<html>", page),
        private=redirect("/page/sign-in"),
        dumb=lambda handler: handler.answer(200, first.encode(), {"Content-Type": "text/plain"}),
    )
    cases = {
        "short": (f"{repo.url}#{first[:8]}", ["abbreviated", "git rev-parse"]),
        "typo": (f"{repo.url}#mian", ["no branch or tag 'mian'", "such as main"]),
        "both": (f"{repo.url}#both", ["both a branch and a tag", "#refs/tags/both"]),
        "path": (f"{repo.url}#:skils", ["'skils' is not a folder", "Top folders: skills"]),
        "empty": (host.repo("org/empty").url, ["empty repository"]),
        "absent": (f"{host.url}/org/absent", ["404", "SKILLPACK_SOURCE_TOKEN"]),
        "page": (f"{host.url}/page/repo", ["web page", "git+ or archive+"]),
        "login": (f"{host.url}/private/repo", ["login page", "token_env"]),
        "modern": (f"{host.url}/modern", ["SHA-256"]),
        "dumb": (f"{host.url}/dumb", ["smart protocol"]),
    }
    expect(product, cases)


def test_a_repo_on_disk_is_served_at_its_commits_with_no_git_program(product, tmp_path):
    repo = Repo(tmp_path / "my repo")
    first, second, third = history(repo)
    repo.git("clone", "-q", "--bare", ".", tmp_path / "bare.git")
    repo.git("init", "-q", "--object-format=sha256", tmp_path / "modern")
    (repo.path / "skills/alpha/SKILL.md").unlink()
    (tmp_path / "bare.git/shallow.lock").touch()  # As a killed git leaves it.
    damaged = {"config": "config", "pack": "objects/pack/*.pack", "index": "objects/pack/*.idx", "refs": "packed-refs"}
    for name, pattern in damaged.items():
        repo.git("clone", "-q", "--bare", repo.url, tmp_path / name)
        [file] = (tmp_path / name).glob(pattern)
        file.unlink()
        file.write_text("[garbled\n")
    cases = {
        "head": (repo.url, 3),
        "tag": (f"{repo.url}#v2:skills", second),
        "commit": (f"{repo.url}#{first}", first),
        "bare": (f"git+{tmp_path}/bare.git", third),
        "plain": (tmp_path.as_uri(), ["not a git repository", "drop file://"]),
        "modern": ((tmp_path / "modern").as_uri(), ["SHA-256"]),
        **{name: ((tmp_path / name).as_uri(), ["git fsck"]) for name in damaged},
    }
    expect(product, cases, env={"PATH": str(tmp_path)})


def test_ssh_uses_the_users_config_on_both_protocols_and_never_prompts(product, tmp_path):
    repo = Repo(tmp_path / "my repo")
    first, second, third = history(repo)
    asked = tmp_path / "asked"
    (askpass := tmp_path / "askpass").write_text(f"#!/bin/sh\ntouch {asked}\necho yes\n")
    askpass.chmod(0o755)
    with closing(Sshd(tmp_path / "ssh")) as sshd:
        env = {"GIT_SSH_COMMAND": sshd.command, "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        env["SSH_AUTH_SOCK"] = sshd.agent
        new, old = repo.url.replace("file://", f"ssh://127.0.0.1:{sshd.port}"), f"{sshd.user}@old:{repo.path}"
        cases = {
            "new": (f"{new}#:skills", third),
            "old": (old, third),
            "commit": (f"git+forge:{repo.path}#{first}", first),
            "tag": (f"{old}#v2:skills", second),
            "agent": (f"ssh://agent{repo.path}", third),
            "no-tip": (f"{old}#{first}", ["protocol v2"]),
            "stranger": (f"ssh://stranger{repo.path}", ["Host key verification failed", "known_hosts"]),
            "keyless": (f"ssh://keyless{repo.path}", ["Permission denied", "SSH agent"]),
            "absent": (f"{new}-absent", ["does not appear to be a git repository"]),
        }
        expect(product, cases, env)
        pushed = repo.commit(skills("delta"))
        expect(product, {name: (cases[name][0], pushed) for name in ("new", "old")}, env)
    assert not asked.exists()
    expect(product, {"old": (old, ["install OpenSSH"])}, {"PATH": str(tmp_path)})


def test_a_monorepo_costs_only_its_skills_and_a_commit_only_its_change(product, host):
    noise = random.Random(1).randbytes
    names = [f"skill-{number}" for number in range(50)]
    files = {f"skills/{name}/SKILL.md": skill(name, noise(2000).hex()) for name in names}
    linked = {"skills/linked": Link("../vendor/linked"), **skills("linked", under="vendor")}
    repo = host.repo(files={**files, **linked, **{f"assets/{number}": noise(1 << 20) for number in range(4)}})
    server = product.serve(f"{repo.url}#:skills", "--poll", "0.1")
    assert server.status()["sources"][0]["skills"] == 51
    assert host.sent < 300_000
    before = host.sent
    change = {"skills/skill-7/notes.md": "New.", "assets/0": noise(1 << 20)}
    server.wait_for_revision(repo.commit(change))
    assert host.sent - before < 20_000
    assert text(server.session().call("read_resource", name="skill-7", path="notes.md")) == "New."


@pytest.mark.parametrize("version", [0, 2])
def test_a_host_without_filters_still_sends_only_the_change_after_the_first_fetch(product, host, version):
    host.protocol_v2 = version == 2
    body = random.Random(1).randbytes(100_000).hex()
    repo = host.repo(files={"skills/alpha/SKILL.md": skill("alpha"), "skills/alpha/data.txt": body})
    repo.git("config", "uploadpack.allowFilter", "false")
    product.run("sync", f"{repo.url}#:skills")
    before = host.sent
    repo.commit({"skills/alpha/data.txt": body + "more"})
    assert served_files(product, f"{repo.url}#:skills")["alpha/data.txt"].decode() == body + "more"
    assert host.sent - before < 5000


def test_entries_that_git_itself_would_not_check_out_are_never_served(product, host):
    repo = host.repo()

    def put(kind, data):
        return bytes.fromhex(repo.git("hash-object", "-w", "--literally", "-t", kind, "--stdin", input=data))

    planted = put("blob", b"planted")
    rows = [b"100644 %b\0%b" % (name, planted) for name in (b"../up", b"..", b"a\\b", b"\xff", b".env")]
    rows += [b"40000 .GIT\0" + put("tree", b"100644 config\0" + planted), b"160000 module\0" + planted]
    rows += [b"100644 SKILL.md\0" + put("blob", skill("alpha").encode())]
    tree = put("tree", b"40000 alpha\0" + put("tree", b"".join(rows)))
    repo.git("update-ref", "HEAD", repo.git("commit-tree", tree.hex(), "-m", "Odd \x1b[31mnames"))
    assert list(served_files(product, repo.url)) == ["alpha/SKILL.md"]
    assert set(codes(product, repo.url).values()) == {"unsafe-path", "private-file", "submodule"}
    assert "\x1b" not in sync(product, {"odd": repo.url})["odd"]["subject"]


def test_a_long_path_in_a_long_address_leaves_only_short_names_in_the_cache(product, host):
    repo = host.repo("/".join(["long-group-name"] * 12), skills("alpha", under="/".join(["deep-folder"] * 17)))
    assert product.names(repo.url) == ["alpha"]
    assert max(len(str(path.relative_to(product.cache))) for path in product.cache.rglob("*")) < 64


def test_a_locked_commit_is_fetched_into_an_empty_cache_and_checked(product, host):
    repo = host.repo(files=skills("alpha"))
    config = configure(product, {"org": repo.url})
    product.run("pin", config)
    repo.commit(skills("beta"))
    shutil.rmtree(product.cache)
    assert product.names(config) == ["alpha"]
    lock = product.home / "skillpack.lock"
    lock.write_text(re.sub(r"sha256:\w+", "sha256:" + "0" * 64, lock.read_text()))
    assert "does not match the digest" in product.run("sync", config, status=1).stderr


def test_only_a_commit_or_tag_signed_by_an_allowed_key_replaces_the_last_good_one(product, host):
    repo = host.repo()
    for key in ("ours", "theirs"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", product.home / key], check=True)
    (product.home / "signers").write_text("release@example.com " + (product.home / "ours.pub").read_text())
    repo.git("config", "gpg.format", "ssh")
    signed = repo.commit(skills("alpha"), "Signed", f"-S{product.home / 'ours'}")

    def source(ref):
        return {"url": repo.url, "ref": ref, "allowed_signers": "signers"}

    expect(product, {"main": (source("main"), signed)})
    repo.commit(skills("beta"), "By a stranger", f"-S{product.home / 'theirs'}")
    repo.git("branch", "stranger")
    unsigned = repo.commit(skills("gamma"))
    repo.git("tag", "-u", product.home / "ours", "-m", "Release", "v1")
    repo.git("update-ref", "refs/tags/v2", "refs/tags/v1")
    cases = {
        "main": (source("main"), ["it is not signed"]),
        "stranger": (source("stranger"), ["not by a key in allowed_signers"]),
        "tag": (source("v1"), unsigned),
        "replayed": (source("v2"), ["it is not signed"]),
    }
    assert expect(product, cases)["main"]["revision"] == signed
