"""Archives, at an address and on disk."""

import gzip
import hashlib
import io
import random
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sources.errors import SourceError
from sources.limits import Limits
from sources.unpack import Unpacker
from tests.support.network import by_path, redirect
from tests.support.product import until
from tests.support.syncing import MemoryStore, codes, expect, failure, served_files, zipped
from tests.support.trees import Link, Script, skill, skills, tarball, write

FILES = {
    "PKG-INFO": "x",
    **skills("alpha", "beta"),
    "skills/alpha/rün.sh": Script("echo\n"),
    "skills/beta/run": Link("../alpha/rün.sh"),
}
MODES = {"tar.gz": "w:gz", "TGZ": "w:gz", "tar": "w", "tar.xz": "w:xz", "tar.bz2": "w:bz2"}


def test_every_kind_of_archive_gives_the_snapshot_of_the_same_folder(product, host, tmp_path):
    archives = {f"a.{suffix}": tarball(FILES, mode=mode) for suffix, mode in MODES.items()}
    archives |= {
        "a.zip": zipped({**FILES, "../__MACOSX/._x": ""}, "repo-main/"),
        "dotted.tar": tarball(FILES, "./", "w"),
    }
    places = [host.publish(name, data) for name, data in archives.items()]
    places += [write(tmp_path, archives) / "a.zip", f"archive+{host.publish('tarball/main', tarball(FILES, 'r-1/'))}"]
    folder = write(tmp_path / "folder", FILES)
    assert len({product.json("sync", place)["snapshot"] for place in [folder, *places]}) == 1


def test_a_path_counts_from_below_a_forges_wrapping_folder(product, host):
    files = {**skills("alpha", under="team"), **skills("beta", "gamma", under="other")}
    cases = {
        "wrapped": (host.publish("a.tgz", tarball(files, "repo-1a2b/")) + "#:team", 1),
        "same-name": (host.publish("b.tgz", tarball(files, "team/")) + "#:team", 1),
        "bare": (host.publish("c.tgz", tarball(skills("alpha", under="team"))) + "#:team", 1),
        "powershell": (host.publish("d.zip", zipped({"team\\alpha\\SKILL.md": skill("alpha")})) + "#:team", 1),
        "wrong": (f"{host.url}/a.tgz#:repo/team", ["not a folder", "other, team"]),
    }
    expect(product, cases)


def test_an_unchanged_archive_is_not_downloaded_again_and_a_broken_one_never_replaces_it(product, host):
    url = host.publish("a.tgz", tarball(skills("alpha")))
    server = product.serve(url, "--poll", "0.05")
    sent, asked = host.sent, len(host.requests)
    until(lambda: len(host.requests) > asked + 3)
    assert host.sent == sent
    host.publish("a.tgz", tarball(skills("beta"))[:-6])
    until(lambda: "not a whole" in failure(server))
    assert server.session().names() == ["alpha"]
    host.publish("a.tgz", tarball(skills("beta")))
    until(lambda: server.session().names() == ["beta"])


def test_a_pin_is_checked_against_the_files_own_bytes_however_the_host_sends_them(product, host, elsewhere):
    data = tarball(skills("alpha"))
    digest, encoded = hashlib.sha256(data).hexdigest(), {"Content-Encoding": "gzip"}
    dates = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT", "ETag": '"é"'}
    by_path(
        host,
        labelled=lambda handler: handler.answer(200, data, encoded),
        twice=lambda handler: handler.answer(200, gzip.compress(data), encoded),
        moved=redirect(elsewhere.publish("blob", data)),
        dated=lambda handler: handler.answer(*((304,) if handler.headers["if-modified-since"] else (200, data, dates))),
        page=lambda handler: handler.answer(200, b"\n<!doctype html>"),
    )
    cases = {name: (f"{host.url}/{name}/a.tgz#sha256={digest}", 1) for name in ("labelled", "twice", "moved")}
    cases |= {
        "dated": (f"{host.url}/dated/a.tgz", 1),
        "wrong": (f"{elsewhere.publish('a.tgz', data)}#sha256={'0' * 64}", ["does not match its pin", digest]),
        "page": (f"{host.url}/page/a.tgz", ["web page", "login"]),
        "empty": (host.publish("empty.zip", zipped({})), ["empty archive"]),
        "absent": ("absent.zip", ["cannot open"]),
    }
    expect(product, cases)
    sent = host.sent
    expect(product, {name: cases[name] for name in ("dated", "twice")})
    assert host.sent == sent


def test_a_redirect_that_moves_back_to_an_older_file_is_followed(product, host):
    def release(name, year):
        data, dated = tarball(skills(name)), {"Last-Modified": f"Mon, 01 Jan {year} 00:00:00 GMT"}
        return lambda handler: handler.answer(
            *((304,) if handler.headers.get("if-modified-since", "")[12:16] >= year else (200, data, dated))
        )

    releases = {"old": release("old", "2018"), "new": release("new", "2024")}
    for name in ("new", "old"):
        by_path(host, latest=redirect(f"/{name}/a.tgz"), **releases)
        assert product.names(f"{host.url}/latest/a.tgz") == [name]


def test_an_older_file_that_is_moved_back_into_place_is_followed_on_a_host_without_etags(product, tmp_path):
    folder = write(tmp_path / "www", {"good.tgz": tarball(skills("good"))}, age=7200)
    write(folder, {"bad.tgz": tarball(skills("bad"))}, age=3600)
    downloads = []

    class Files(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            downloads.append(self.path)
            super().copyfile(source, target)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("bad", "good"):
            (folder / f"{name}.tgz").replace(folder / "a.tgz")
            for _ in range(2):
                assert product.names(f"http://127.0.0.1:{server.server_port}/a.tgz") == [name]
        server.shutdown()
    assert len(downloads) == 2


def test_zip_names_are_utf8_whether_or_not_they_are_flagged(product, tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        folder = zipfile.ZipInfo("alpha")  # Some writers mark a folder by its mode alone.
        folder.external_attr = 0o40755 << 16
        archive.writestr(folder, "")
        archive.writestr("alpha/SKILL.md", skill("alpha"))
        archive.writestr("alpha/caf??.md", "Notes.")
    names = {"mac.zip": "café".encode(), "dos.zip": "cafés".encode("cp437")}
    write(tmp_path, {name: buffer.getvalue().replace(b"caf??", spelled) for name, spelled in names.items()})
    assert sorted(served_files(product, tmp_path / "mac.zip")) == ["alpha/SKILL.md", "alpha/café.md"]
    expect(product, {"dos": (tmp_path / "dos.zip", ["name that is not UTF-8"])})


@pytest.mark.parametrize("pack", [tarball, zipped])
def test_no_member_or_link_reaches_outside_its_archive(product, tmp_path, pack):
    outside = write(tmp_path / "outside", {"secret": "secret", "SKILL.md": skill("outsider")})
    hostile = {
        "../up/SKILL.md": skill("up"),
        f"{outside}/planted": "planted",
        "skills/alpha/../../../planted": "planted",
        "skills/alpha/absolute": Link(f"{outside}/secret"),
        "skills/alpha/relative": Link("../../../outside/secret"),
        "skills/alpha/through": Link(str(outside)),
        "skills/alpha/through/planted": "planted",
        "skills/alpha/loop": Link("loop"),
        "skills/alpha/.env": "secret",
        "skills/alpha/.git/config": "secret",
        "skills/alpha/config": Link(".git/config"),
        "skills/alpha/env": Link(".env"),
        "skills/outsider": Link(str(outside)),
    }
    archive = write(tmp_path, {"a.bin": pack({**skills("alpha"), **hostile})}) / "a.bin"
    assert list(served_files(product, f"archive+{archive}")) == ["alpha/SKILL.md"]
    assert len(codes(product, f"archive+{archive}")) == len(hostile)
    assert list(tmp_path.parent.glob(f"{tmp_path.name}/**/planted")) == []


def test_a_hard_link_is_another_member_and_never_a_file_on_disk(product, tmp_path):
    secret = write(tmp_path, {"secret": "secret", "a.tar": tarball(skills("alpha"), mode="w")}) / "secret"
    with tarfile.open(tmp_path / "a.tar", "a") as tar:
        for name, kind, target in (
            ("copy.txt", tarfile.LNKTYPE, "skills/alpha/SKILL.md"),
            ("stolen", tarfile.LNKTYPE, str(secret)),
            ("pipe", tarfile.FIFOTYPE, ""),
        ):
            member = tarfile.TarInfo(f"skills/alpha/{name}")
            member.type, member.linkname = kind, target
            tar.addfile(member)
    expected = dict.fromkeys(["alpha/SKILL.md", "alpha/copy.txt"], skill("alpha").encode())
    assert served_files(product, tmp_path / "a.tar") == expected


@pytest.mark.parametrize("mode", [*dict.fromkeys(MODES.values()), "zip"])
def test_a_cut_archive_is_refused_or_whole_and_a_garbled_one_never_crashes(mode):
    def unpack(data):
        try:
            return Unpacker(MemoryStore(), Limits()).unpack(io.BytesIO(data), "a")
        except SourceError:
            return None

    data, chance = zipped(FILES) if mode == "zip" else tarball(FILES, mode=mode), random.Random(1)
    assert {unpack(data[:size]) for size in [*range(0, len(data), 1 + len(data) // 320), *range(0, 9000, 512)]} | {
        unpack(data)
    } == {None, unpack(data)}
    outcomes = set()
    for _ in range(300):
        garbled = bytearray(data)
        garbled[chance.randrange(len(data))] = chance.randrange(256)
        outcomes.add(unpack(bytes(garbled)))
    assert None in outcomes
