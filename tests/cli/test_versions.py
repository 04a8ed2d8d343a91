"""History, diff, pins, rollback and the checks on a revision."""

import json
import subprocess

import pytest

from tests.support.product import Product, text, until, version_in
from tests.support.programs import program
from tests.support.trees import Script, skill, skills, tarball, write


def revision_of(report):
    return report["sources"][0]["revision"]


@pytest.fixture
def pushed(product, host):
    """Three revisions that were each served, and the config that follows them."""
    repo = host.repo()
    config = product.config({"poll": "1h", "sources": [{"name": "org", "url": repo.url}]})
    revisions = []
    for number in range(3):
        files = {"a/SKILL.md": skill("a", f"Round {number}."), "a/notes.md": f"Round {number}."}
        revisions.append(repo.commit(files, f"Round {number}"))
        product.run("sync", config)
    return repo, config, revisions


def test_history_and_diff_say_what_was_served_and_what_changed(product, host):
    repo = host.repo(files={**skills("kept", "gone", "edited"), "skills/edited/run.sh": "ls"})
    first = product.json("sync", repo.url)["snapshot"]
    repo.commit({"README.md": "No skill changes."})
    product.run("sync", repo.url)
    edits = {"skills/edited/SKILL.md": skill("edited", "New step."), "skills/edited/run.sh": Script("ls")}
    revision = repo.commit(
        {**skills("new"), **edits, "skills/gone/SKILL.md": None, "commands/go.md": "Go"}, "Rework \x1b[2J"
    )
    second = product.json("sync", repo.url)["snapshot"]

    newest, oldest = product.json("history", repo.url)["snapshots"]
    assert (newest["id"], oldest["id"]) == (second, first)
    assert (newest["added"], newest["removed"], newest["changed"]) == (2, 1, 1)
    assert newest["sources"] == [{"name": "skills", "revision": revision, "subject": "Rework [2J", "pinned": False}]
    assert f"+2 -1 ~1\tskills\t{revision[:12]}" in product.run("history", repo.url).stdout

    forward, back = product.json("diff", repo.url), product.json("diff", second[:6], first, repo.url)
    assert (forward["added"], forward["removed"], forward["changed"]) == (["new", "go"], ["gone"], ["edited"])
    assert (back["added"], back["removed"]) == (["gone"], ["new", "go"])
    patch = product.run("diff", "--patch", repo.url).stdout
    assert "-Follow these steps.\n+New step.\n" in patch
    assert "edited/run.sh is now executable" in patch
    assert "not a kept snapshot" in product.run("diff", "ffffff", repo.url, status=2).stderr


@pytest.mark.parametrize(("history", "kept"), [({"keep": 3}, 3), ({"max_age": "1ms"}, 2)])
def test_history_is_kept_by_count_and_by_age(product, tmp_path, history, kept):
    config = product.config({"history": history, "sources": [tmp_path / "source"]})
    for number in range(5):
        write(tmp_path / "source", skills(f"s{number}"))
        product.run("list", config)
    assert len(product.json("history", config)["snapshots"]) == kept


def test_each_rollback_goes_further_back_with_no_network_and_a_running_server_follows(product, host, pushed):
    _, config, revisions = pushed
    server = product.serve(config)
    session = server.session()
    bad = version_in(session.activate("a"))
    host.fail()
    for number in (1, 0):
        assert revisions[number] in product.run("rollback", "org", config).stdout
        assert revision_of(product.json("status", config)) == revisions[number]
        server.wait_for_revision(revisions[number])
        assert f"Round {number}." in session.activate("a")
        assert session.call("read_resource", name="a", path="notes.md", version=bad)["isError"]
    assert "no earlier revision" in product.run("rollback", "org", config, status=2).stderr
    host.recover()
    product.run("unpin", "org", config)
    server.wait_for_revision(revisions[2])


def test_a_broken_config_edit_holds_up_no_rollback(product, pushed):
    repo, config, revisions = pushed
    server = product.serve(config)
    refused = {"poll": "1h", "sources": [{"name": "org", "url": repo.url, "groups": ["sre"]}]}
    product.config(refused)
    until(lambda: "keeping the settings in force" in server.log())
    product.run("rollback", "org", config)
    server.wait_for_revision(revisions[1])


def test_a_cursor_into_a_rolled_back_snapshot_stays_dead_after_an_unpin(product, pushed):
    repo, config, revisions = pushed
    bad = repo.commit(skills("bad"))
    server = product.serve(config)
    server.wait_for_revision(bad)
    cursor = server.session().call("list_skills", limit=1)["structuredContent"]["next_cursor"]
    product.run("rollback", "org", config)
    server.wait_for_revision(revisions[2])
    fixed = repo.commit({"skills/bad/SKILL.md": None, **skills("good")})
    product.run("unpin", "org", config)
    server.wait_for_revision(fixed)
    assert "Start again" in text(server.session().call("list_skills", cursor=cursor))


def test_a_version_that_a_revert_brings_back_is_kept_for_its_hour_again(product, pushed):
    repo, _, revisions = pushed
    config = product.config({"poll": 0.05, "history": {"keep": 2}, "sources": [{"name": "org", "url": repo.url}]})
    server = product.serve(config)
    session = server.session()
    version = version_in(session.activate("a"))
    product.run("rollback", "org", config)
    server.wait_for_revision(revisions[1])
    product.run("unpin", "org", config)
    server.wait_for_revision(revisions[2])
    assert version_in(session.activate("a")) == version
    for number in range(3):
        server.wait_for_revision(repo.commit({"a/notes.md": f"Later {number}."}))
    assert text(session.call("read_resource", name="a", path="notes.md", version=version)) == "Round 2."


def test_a_rollback_after_a_fix_does_not_return_to_the_bad_push(product, pushed):
    repo, config, revisions = pushed
    product.run("rollback", "org", config)
    repo.commit(skills("fix"))
    product.run("unpin", config)
    product.run("sync", config)
    assert product.json("rollback", "org", config)["pinned"][0]["revision"] == revisions[1]


def test_config_plus_lock_gives_the_same_snapshot_on_an_empty_cache_and_on_a_running_replica(product, pushed, tmp_path):
    repo, config, revisions = pushed
    replica = Product(tmp_path / "replica")
    replica_config = replica.config((product.home / "skillpack.yaml").read_text())
    server = replica.serve(replica_config)
    try:
        bad = version_in(server.session().activate("a"))
        product.run("pin", "org", revisions[0][:8], config)
        lock = (product.home / "skillpack.lock").read_text()
        (replica.home / "skillpack.lock").write_text(lock)
        server.wait_for_revision(revisions[0])
        assert server.session().call("read_resource", name="a", path="notes.md", version=bad)["isError"]
        snapshot = product.json("sync", config)["snapshot"]
        assert server.status()["snapshot"] == snapshot
    finally:
        replica.close()
    entry = json.loads(lock)["sources"]["org"]
    assert (json.loads(lock)["version"], entry["url"], entry["revision"]) == (1, repo.url, revisions[0])
    assert product.json("sync", config, "--cache-dir", tmp_path / "empty")["snapshot"] == snapshot

    (product.home / "skillpack.lock").write_text(lock.replace(entry["digest"], "sha256:" + "0" * 64))
    for cache in (product.cache, tmp_path / "emptier"):
        report = product.json("sync", config, "--cache-dir", cache, status=1)
        assert "does not match the digest" in report["sources"][0]["error"]
        assert revision_of(report) is None


def test_a_lock_file_of_format_1_keeps_its_meaning(product):
    write(product.home, {"skills.tar": tarball({"a/SKILL.md": skill("a"), "a/run.sh": Script("ls\n")}, "repo/", "w")})
    digest = "sha256:6ebe761190055b8e658c67dfdae7b382d618845af480fc00dcdbbe6dea593c2f"
    entry = {"url": "skills.tar", "ref": "", "path": "", "revision": "sha256:" + "1" * 64, "digest": digest}
    write(product.home, {"skillpack.lock": json.dumps({"version": 1, "sources": {"skills": entry}})})
    assert revision_of(product.json("sync", product.config({"sources": ["skills.tar"]}))) == entry["revision"]


def test_a_pin_holds_while_the_branch_moves_and_outlives_clean_up(product, host, pushed):
    repo, config, revisions = pushed
    product.run("pin", config)
    follower = product.config({"history": {"keep": 1}, "sources": [repo.url]}, "other/skillpack.yaml")
    for number in range(3):
        repo.commit({"a/SKILL.md": skill("a", f"Later {number}.")})
        product.run("sync", follower)
    host.fail()
    assert "Round 2." in product.run("show", "a", config).stdout
    [source] = product.json("status", config)["sources"]
    assert (source["revision"], source["pinned"]) == (revisions[2], True)


@pytest.mark.parametrize("edit", [{"ref": "other"}, {"name": "renamed"}, {"path": "a"}])
def test_a_lock_entry_that_no_longer_fits_fails_its_source_with_the_way_out(product, pushed, edit):
    repo, config, _ = pushed
    repo.git("branch", "other")
    product.run("pin", config)
    product.config({"sources": [{"name": "org", "url": repo.url} | edit]})
    assert "skillpack unpin org" in product.run("list", config, status=1).stderr
    product.run("unpin", "org", config)
    assert product.names(config) == ["a"]


def test_an_archive_is_pinned_by_content_and_rolled_back_from_this_cache_alone(product, host, tmp_path):
    url = host.publish("skills.tar.gz", tarball(skills("old"), "repo-1/"))
    config = product.config({"sources": [url]})
    assert product.run("pin", config).stderr == ""
    host.publish("skills.tar.gz", tarball(skills("old"), "repacked/"))
    assert product.names(config, "--cache-dir", tmp_path / "empty") == ["old"]
    product.run("unpin", config)
    host.publish("skills.tar.gz", tarball(skills("new"), "repo-2/"))
    assert product.names(config) == ["new"]
    assert "only this cache" in product.run("rollback", "skills", config).stderr
    assert product.names(config) == ["old"]
    assert "no longer matches" in product.run("sync", config, "--cache-dir", tmp_path / "emptier", status=1).stderr


def test_what_cannot_be_pinned_says_why_and_writes_no_lock(product, host, tmp_path):
    repo = host.repo(files=skills("a"))
    config = product.config({"sources": [repo.url, write(tmp_path / "local", skills("b"))]})
    for arguments in (["pin"], ["unpin"], ["rollback", "skills"], ["pin", repo.url]):
        assert "#REF" in product.run(*arguments, status=2).stderr
    assert "a folder, which cannot be pinned" in product.run("pin", "local", config, status=2).stderr
    assert "Did you mean skills?" in product.run("pin", "skils", config, status=2).stderr
    assert "full commit id" in product.run("pin", "skills", "abc123", config, status=2).stderr
    assert "1" * 40 in product.run("pin", "skills", "1" * 40, config, status=1).stderr
    assert not (product.home / "skillpack.lock").exists()


def test_a_running_server_follows_its_config_file(product, host):
    first, second = host.repo("first", skills("a", "b")), host.repo("second", skills("c"))
    first.git("branch", "old")
    first.commit(skills("new"))
    config = product.config({"poll": "1h", "sources": [first.url]})
    session = product.stdio(config).open()
    versions = {name: version_in(session.activate(name)) for name in "ab"}

    def is_readable(name):
        return not session.call("read_resource", name=name, path="SKILL.md", version=versions[name])["isError"]

    for sources, names in (
        ([first.url, second.url], ["a", "b", "c", "new"]),
        ([f"{first.url}#old", second.url], ["a", "b", "c"]),
    ):
        product.config({"poll": "1h", "sources": sources})
        until(lambda names=names: session.names() == names)
    host.hang()
    product.config({"poll": "1h", "sources": [{"url": first.url, "ref": "old", "exclude": ["b"]}, second.url]})
    until(lambda: session.names() == ["a", "c"])
    assert (is_readable("a"), is_readable("b")) == (True, False)

    for broken, complaint in (("sources: [\n", "not valid YAML"), ("", "is empty"), ("pol: 1", "Did you mean poll?")):
        product.config(broken)
        until(lambda complaint=complaint: complaint in session.process.log.read_text())
        assert session.names() == ["a", "c"]
    product.config({"sources": [second.url]})
    until(lambda: session.names() == ["c"])
    assert not is_readable("a")


def test_a_gate_refuses_a_revision_with_errors_and_the_last_good_one_serves(product, host):
    repo = host.repo(files=skills("a"))
    config = product.config({"sources": [{"url": repo.url, "gate": "strict"}]})
    good = revision_of(product.json("sync", config))
    bad = repo.commit({**skills("b"), "skills/c/SKILL.md": b"\xff"})
    assert product.names(config, status=1) == ["a"]
    assert [one["code"] for one in product.json("doctor", config, status=1)["diagnostics"]] == ["not-utf8"]
    [source] = product.json("status", config)["sources"]
    assert (source["revision"], source["refused"]) == (good, bad)
    assert f"revision {bad[:12]} was refused" in source["error"]
    assert "skills/c/SKILL.md" in source["error"]
    assert len(product.json("history", config)["snapshots"]) == 1
    repo.commit({"skills/c/SKILL.md": None})
    assert product.names(config) == ["a", "b"]


def test_only_commits_and_tags_signed_by_allowed_keys_are_served(product, host, tmp_path):
    for key in ("trusted", "stranger"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    signer = {key: f"release@example.com {(tmp_path / f'{key}.pub').read_text()}" for key in ("trusted", "stranger")}
    write(product.home, {"signers": "\ufeff# Release keys\r\n" + signer["trusted"].replace("\n", "\r\n")})
    repo = host.repo()
    repo.git("config", "gpg.format", "ssh")
    good = repo.commit(skills("a"), "Signed", f"-S{tmp_path / 'trusted'}")
    source = {"url": repo.url, "allowed_signers": "signers"}
    config = product.config({"sources": [source]})
    assert product.names(config) == ["a"]

    for options, cause in (([], "not signed"), ([f"-S{tmp_path / 'stranger'}"], "not by a key in allowed_signers")):
        bad = repo.commit(skills("b"), "Sneak in", *options)
        product.run("sync", repo.url)  # Another configuration, with no checks, shares the cache.
        [status] = product.json("sync", config, status=1)["sources"]
        assert (status["revision"], status["refused"]) == (good, bad)
        assert cause in status["error"]
    assert "refused" in product.run("pin", "skills", bad, config, status=1).stderr

    repo.git("tag", "-u", tmp_path / "trusted", "-m", "Release", "v1")
    repo.git("update-ref", "refs/tags/v2", "refs/tags/v1")
    assert product.names(product.config({"sources": [source | {"ref": "v2"}]}), status=1) == []
    assert product.names(product.config({"sources": [source | {"ref": "v1"}]})) == ["a", "b"]

    server = product.serve(product.config({"sources": [source]}))
    assert server.session().names() == ["a"]
    write(product.home, {"signers": "# Every key is revoked.\n"})
    until(lambda: "refused" in text(server.session().call("list_skills")) and not server.session().names())


def test_a_rollback_starts_from_the_lock_file_even_where_no_sync_has_seen_it(product, pushed, tmp_path):
    _, config, revisions = pushed
    product.run("pin", "org", revisions[1], config, "--cache-dir", tmp_path / "elsewhere")
    assert product.json("rollback", "org", config)["pinned"][0]["revision"] == revisions[0]
