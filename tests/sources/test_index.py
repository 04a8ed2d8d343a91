"""The well-known discovery index."""

import hashlib
import json

from tests.support.network import authorizations, by_path, redirect
from tests.support.product import until
from tests.support.syncing import codes, expect, failure, served_files, zipped
from tests.support.trees import skill, tarball

INDEX = ".well-known/agent-skills/index.json"


def entry(name, url, data, kind="skill-md"):
    return {"name": name, "type": kind, "url": url, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}


def document(host, name, body="Follow these steps.", below=""):
    data = skill(name, body).encode()
    host.publish(f"{below}.well-known/agent-skills/{name}/SKILL.md", data)
    return entry(name, f"{name}/SKILL.md", data)


def publish(host, entries, below=""):
    return host.publish(below + INDEX, b"\xef\xbb\xbf" + json.dumps({"skills": entries}).encode())


def test_documents_and_archives_are_served_and_only_the_indexs_host_gets_its_token(product, host, elsewhere):
    tar, zip_ = (
        pack({"SKILL.md": skill(name), "notes.md": name}) for pack, name in ((tarball, "beta"), (zipped, "gamma"))
    )
    host.publish("files/beta", tar)
    entries = [
        document(host, "alpha"),
        entry("beta", "/files/beta", tar, "archive"),
        entry("gamma", elsewhere.publish("gamma.zip", zip_), zip_, "archive"),
        {"name": "future", "type": "hologram", "url": {"parts": []}, "digest": None},
        entry("../up", "alpha/SKILL.md", b""),
    ]
    url = publish(host, entries).replace("//", "//me:password@")
    assert sorted(served_files(product, url)) == [
        "alpha/SKILL.md",
        "beta/SKILL.md",
        "beta/notes.md",
        "gamma/SKILL.md",
        "gamma/notes.md",
    ]
    assert codes(product, url) == {"future": "entry-skipped", "../up": "entry-skipped"}
    assert None not in authorizations(host)
    assert authorizations(elsewhere) == [None]


def test_a_member_that_was_left_out_is_still_reported_once_another_entry_has_changed(product, host):
    data = tarball({"SKILL.md": skill("alpha"), "../up": ""})
    archive = entry("alpha", host.publish("alpha.tgz", data), data, "archive")
    for body in ("First.", "Second."):
        url = publish(host, [archive, document(host, "beta", body)])
        assert codes(product, url) == {"alpha/../up": "entry-skipped"}


def test_only_a_changed_entry_is_downloaded_and_a_wrong_digest_keeps_the_last_good_revision(product, host):
    entries = [document(host, f"skill-{number}") for number in range(40)]
    server = product.serve(publish(host, entries), "--poll", "0.05")
    assert server.status()["sources"][0]["skills"] == 40
    host.requests.clear()
    changed = document(host, "skill-0", "Changed.")
    publish(host, [changed | {"digest": "sha256:" + "0" * 64}, *entries[1:]])
    until(lambda: "skill-0 does not match its digest" in failure(server))
    assert "Follow these steps." in server.session().activate("skill-0")
    publish(host, [changed, *entries[1:]])
    until(lambda: "Changed." in server.session().activate("skill-0"))
    assert {one.path.split("agent-skills/")[1] for one in host.requests} == {"index.json", "skill-0/SKILL.md"}


def test_entries_count_from_where_the_index_moved_and_never_lead_to_disk_or_plain_http(
    product, secure, elsewhere, authority, tmp_path
):
    data = skill("alpha").encode()
    (tmp_path / "SKILL.md").write_bytes(data)
    by_path(secure, old=redirect(publish(secure, [document(secure, "alpha", below="new/")], "new/")))

    def pointing(name, url):
        return publish(secure, [entry("alpha", url, data)], f"{name}/")

    cases = {
        "moved": (f"{secure.url}/old/{INDEX}", 1),
        "disk": (pointing("disk", (tmp_path / "SKILL.md").as_uri()), ["file:", "never followed"]),
        "plain": (pointing("plain", elsewhere.publish("SKILL.md", data)), ["http:", "never followed"]),
        "malformed": (pointing("malformed", "https://[/"), ["cannot get alpha", "malformed"]),
        "gone": (pointing("gone", "gone.md"), ["cannot get alpha", "404"]),
        "shape": (secure.publish(f"shape/{INDEX}", b'{"skills": 1}'), ["not a valid index"]),
        "nested": (secure.publish(f"nested/{INDEX}", b'{"a":' + b"[" * 100_000), ["not a valid index"]),
    }
    expect(product, cases, {"SSL_CERT_FILE": str(authority.file)})
    assert elsewhere.requests == []
