"""Pins, rollback and signatures, where they meet other settings and other users of the cache."""

import hashlib
import json
import shutil
import subprocess

from tests.support.product import text, version_in
from tests.support.programs import program
from tests.support.syncing import configure, sync
from tests.support.trees import Link, skill, skills, tarball, write


def round_of(number):
    return {"a/SKILL.md": skill("a", f"Round {number}."), "a/notes.md": f"Round {number}."}


def rolled_back_to(product, config):
    return product.json("rollback", "org", config)["pinned"][0]["revision"]


def test_an_edit_to_exclude_is_no_step_for_a_rollback(product, host):
    repo, revisions = host.repo(files=skills("b")), []
    for number in range(3):
        revisions.append(repo.commit(round_of(number)))
        sync(product, {"org": repo.url})
    product.run("sync", config := configure(product, {"org": {"url": repo.url, "exclude": ["b"]}}))
    assert [rolled_back_to(product, config) for _ in range(2)] == [revisions[1], revisions[0]]


def test_a_further_rollback_never_returns_to_the_bad_push_once_the_history_is_trimmed(product, host):
    repo = host.repo(files=round_of(0))
    product.run("sync", config := configure(product, {"org": repo.url}, history={"keep": 2}))
    repo.commit(round_of(1))
    product.run("sync", config)
    product.run("rollback", "org", config)
    assert "no earlier revision" in product.run("rollback", "org", config, status=2).stderr


def test_a_rollback_spares_the_versions_of_another_source_on_the_same_repo(product, host):
    repo = host.repo(files=round_of(0))
    repo.git("branch", "stable")
    config = configure(product, {"org": f"{repo.url}#main", "stable": f"{repo.url}#stable"}, poll="0.05")
    server = product.serve(config)
    session = server.session()
    server.wait_for_revision(repo.commit(round_of(1)))
    repo.git("switch", "-q", "stable")
    server.wait_for_revision(repo.commit(round_of(2)))
    version = version_in(session.activate("a"))
    server.wait_for_revision(repo.commit(round_of(3)))
    server.wait_for_revision(rolled_back_to(product, config))
    assert "Round 2." in text(session.call("read_resource", name="a", path="notes.md", version=version))


def test_a_version_that_went_with_its_store_does_not_cost_the_new_store(product, host):
    repo = host.repo(files=round_of(0))
    config = configure(product, {"org": repo.url}, poll="1h")
    version = product.json("list", config)["skills"][0]["version"]
    repo.commit(round_of(1))
    product.run("sync", config)
    [store] = product.cache.glob("v1/*/store.db")
    shutil.rmtree(store.parent)
    product.run("sync", config)
    host.fail()
    session = product.serve(config).session()
    assert session.call("read_resource", name="a", path="notes.md", version=version)["isError"]
    assert "has lost the content" in product.run("diff", config, status=2).stderr
    assert product.names(config, "--offline", status=None) == ["a"]


def test_a_signed_tag_vouches_for_the_source_that_names_it_whatever_else_shares_the_cache(product, host, tmp_path):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    write(product.home, {"signers": f"release@example.com {(tmp_path / 'key.pub').read_text()}"})
    repo = host.repo()
    commit = repo.commit(skills("a"))
    repo.git("-c", "gpg.format=ssh", "tag", "-u", tmp_path / "key", "-m", "Release", "v1")
    tagged = {"url": repo.url, "ref": "v1", "allowed_signers": "signers"}
    product.run("sync", config := configure(product, {"org": tagged}))
    branch = product.config({"sources": [tagged | {"ref": "main", "allowed_signers": "../signers"}]}, "b/c.yaml")
    assert "not signed" in product.run("pin", "skills", commit, branch, status=1).stderr

    product.run("sync", repo.url)
    product.run("pin", config, "--offline")
    other_cache = f"--cache-dir={tmp_path / 'other'}"
    product.run("sync", repo.url, other_cache)
    assert product.names(config, other_cache) == ["a"]


def test_content_that_stands_in_for_a_pinned_archive_does_so_for_that_pin_alone(product, host):
    url, new = host.publish("skills.tar.gz", tarball(skills("old"))), tarball(skills("new"))
    product.run("pin", config := configure(product, {"org": url}))
    path, digest = product.home / "skillpack.lock", hashlib.sha256(new).hexdigest()
    lock = json.loads(path.read_text())
    lock["sources"]["org"]["revision"] = f"sha256:{digest}"  # A merge took one line from each side.
    path.write_text(json.dumps(lock))
    assert product.names(config) == ["old"]
    host.publish("skills.tar.gz", new)
    assert product.names(f"{url}#sha256={digest}") == ["new"]
    product.run("unpin", config)
    assert product.names(config) == ["new"]
    product.run("rollback", "org", config)
    assert product.names(config) == ["old"]


def test_a_pinned_archive_is_not_replaced_by_one_that_differs_where_its_links_lead(product, host, tmp_path):
    files = {"skills/a/SKILL.md": Link("../../shared/a.md"), "shared/a.md": skill("a")}
    url = host.publish("skills.tar.gz", tarball(files))
    product.run("pin", config := configure(product, {"org": {"url": url, "path": "skills", "link_roots": ["shared"]}}))
    host.publish("skills.tar.gz", tarball(files | {"shared/a.md": skill("a", "Something else.")}))
    assert "no longer matches" in product.run("list", config, "--cache-dir", tmp_path / "empty", status=1).stderr


def test_a_lock_file_that_pins_one_source_twice_is_refused(product):
    write(product.home, {"skills.tar": tarball(skills("a"))})
    product.run("pin", config := configure(product, {"org": "skills.tar"}))
    path = product.home / "skillpack.lock"
    entry = json.dumps(json.loads(path.read_text())["sources"]["org"])
    path.write_text(f'{{"version": 1, "sources": {{"org": {entry}, "org": {entry}}}}}')
    assert "'org' twice" in product.run("list", config, status=2).stderr
