"""Past a limit, a source is refused in words that name the limit."""

import gzip
import hashlib
import io
import random
import tarfile
import zipfile
import zlib

import pytest
from dulwich.object_format import DEFAULT_OBJECT_FORMAT
from dulwich.pack import OFS_DELTA, REF_DELTA, create_delta, pack_object_header

from sources.errors import SourceError
from sources.git.pack import inflate
from sources.limits import MIB, Limits
from sources.objects import BLOB
from sources.unpack import Unpacker
from tests.support.network import by_path, sends
from tests.support.syncing import MemoryStore, codes, configure, expect, served_files, zipped
from tests.support.trees import Link, skill, skills, tarball

SMALL_MEMORY = {"memory": "400MB"}


def past(limit):
    return [f"past the {limit} limit", f"limits.{limit}"]


def pack_of(*entries):
    body = b"PACK\0\0\0\2" + len(entries).to_bytes(4) + b"".join(entries)
    return body + hashlib.sha1(body).digest()


def packed(kind, data, base=None, size=None):
    header = pack_object_header(kind, base, len(data) if size is None else size, DEFAULT_OBJECT_FORMAT)
    return bytes(header) + zlib.compress(data)


def blob_id(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).digest()


def repeating(base, times):
    """A delta that repeats a base of 64 KiB."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    return packed(REF_DELTA, number(len(base)) + number(len(base) * times) + b"\x80" * times, blob_id(base))


def tar_header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT))


@pytest.mark.parametrize(
    ("limit", "value", "files"),
    [
        ("download_size", "20KB", {"alpha/noise": random.Random(1).randbytes(30_000)}),
        ("unpacked_size", "50KB", {f"alpha/{number}": str(number) * 20_000 for number in range(3)}),
        ("file_count", 10, {f"alpha/{number}": str(number) for number in range(12)}),
        ("depth", 4, {"alpha/1/2/3/4/5/6/file": "x"}),
    ],
)
def test_each_limit_holds_for_each_kind_of_source(product, host, limit, value, files):
    files = {"alpha/SKILL.md": skill("alpha"), **files}
    repo = host.repo(files=files)
    places = {
        "git": repo.url,
        "tar": host.publish("a.tgz", tarball(files)),
        "zip": host.publish("a.zip", zipped(files)),
    }
    if limit != "download_size":
        places |= {"folder": repo.path, "local": repo.path.as_uri()}
    expect(product, {name: (place, past(limit)) for name, place in places.items()}, limits={limit: value})


def test_a_file_past_file_size_is_left_out_until_the_limit_is_raised(product, host):
    large = random.Random(1).randbytes(6000)
    files = {
        "alpha/SKILL.md": skill("alpha"),
        "alpha/large": large,
        "alpha/alike": large + b"!",
        "alpha/part": large[:4000],
    }
    repo = host.repo(files=files)
    for place in (repo.url, repo.path, host.publish("a.zip", zipped(files))):
        config = configure(product, {"org": place}, limits={"file_size": 5000})
        assert sorted(served_files(product, config)) == ["alpha/SKILL.md", "alpha/part"]
    assert set(codes(product, config).values()) == {"file-too-large"}
    assert len(served_files(product, configure(product, {"org": repo.url}, limits={"file_size": "1MB"}))) == 4


def test_large_files_sent_as_deltas_do_not_fail_a_source_on_protocol_v0(product, host):
    host.protocol_v2 = False
    large = random.Random(1).randbytes(6000)
    repo = host.repo(files={**skills("alpha"), "skills/alpha/a.bin": large, "skills/alpha/b.bin": large + b"!"})
    config = configure(product, {"org": f"{repo.url}#:skills"}, limits={"file_size": 5000})
    assert codes(product, config) == dict.fromkeys(["alpha/a.bin", "alpha/b.bin"], "file-too-large")


def test_archive_bombs_are_refused_under_a_small_memory_cap(product, host):
    zeros = gzip.compress(bytes(8 * MIB))  # A gzip file may be many of them in a row.
    with zipfile.ZipFile(lying := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(MIB))
        archive.filelist[0].file_size = 10
    with zipfile.ZipFile(overlapping := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(MIB))
        archive.filelist *= 5000
    bombs = {
        "huge": (tar_header("a", 10**11) + zeros, past("unpacked_size")),
        "unknown": (tar_header("a", 10**11, b"Z") + zeros, past("unpacked_size")),
        "many": (b"".join(tar_header(str(number), 8 * MIB) + zeros for number in range(200)), past("expansion")),
        "empties": (gzip.compress(tarfile.TarInfo("a").tobuf() * 2000) * 1000, past("expansion")),
        "header": (tar_header("a", 800 * MIB, tarfile.XHDTYPE) + zeros * 100, ["not a whole"]),
        "backward": (tar_header("a", 0) + tar_header("b", -512) + zeros, ["not a whole"]),
        "deep": (tarball({"a/" * 5000 + "file": ""}), past("depth")),
        "lying": (lying.getvalue(), ["not a whole"]),
        "overlapping": (overlapping.getvalue(), past("unpacked_size")),
    }
    cases = {name: (f"archive+{host.publish(name, data)}", words) for name, (data, words) in bombs.items()}
    expect(product, cases, limits=SMALL_MEMORY)


def test_too_many_members_are_refused_before_most_are_read_and_just_enough_are_all_read():
    links = [tarfile.TarInfo(f"{number:0{120 if number % 1000 == 0 else 1}}") for number in range(12_000)]
    for link in links:
        link.type, link.linkname = tarfile.SYMTYPE, link.name
    nested = tarball({"inner.tar": tarball(dict.fromkeys("abc", "x" * MIB), mode="w")}, mode="w")
    data = gzip.compress(b"".join(link.tobuf() for link in links) + nested, 1)
    with pytest.raises(SourceError, match="file_count"):
        Unpacker(store := MemoryStore(), Limits(file_count=12_000)).unpack(io.BytesIO(data), "a")
    assert len(store) < 10_000
    Unpacker(store, Limits(file_count=12_001)).unpack(io.BytesIO(data), "a")
    assert len(store) == 12_002
    unparsable = zipped(dict.fromkeys("abc", "")).replace(b"PK\1\2", b"none")
    with pytest.raises(SourceError, match="file_count"):
        Unpacker(store, Limits(file_count=2)).unpack(io.BytesIO(unparsable), "a")


def test_links_that_multiply_past_a_limit_are_named_and_the_last_good_revision_stays(product, host):
    repo = host.repo(files={**skills(*"abcd"), **{f"shared/{number}": "x" for number in range(20)}})
    good = expect(product, {"org": (repo.url, 4)}, limits={"file_count": 50})["org"]["revision"]
    repo.commit({f"skills/{name}/shared": Link("../../shared") for name in "abcd"})
    found = expect(product, {"org": (repo.url, [*past("file_count"), "each link"])}, limits={"file_count": 50})
    assert found["org"]["revision"] == good


def test_pack_bombs_are_refused_under_a_small_memory_cap(product, host):
    base = bytes(1 << 16)
    bombs = {
        "huge": (pack_of(packed(BLOB, base, size=10**11)), past("unpacked_size")),
        "lying": (pack_of(packed(BLOB, base, size=10)), ["malformed pack"]),
        "delta": (pack_of(packed(BLOB, base), repeating(base, 10**6)), past("unpacked_size")),
        "deltas": (pack_of(packed(BLOB, base), *[repeating(base, 128)] * 200), past("expansion")),
        "circular": (pack_of(packed(OFS_DELTA, b"\1\1\1x", 0)), ["no whole commit"]),
    }
    by_path(host, **{name: sends(pack) for name, (pack, _) in bombs.items()})
    cases = {name: (host.repo(f"{name}/repo", {}).url, words) for name, (_, words) in bombs.items()}
    expect(product, cases, limits=SMALL_MEMORY)


def test_trees_that_repeat_themselves_or_never_end_are_refused(product, host):
    repo = host.repo(files=skills("alpha"))
    for branch, levels, names in (("wide", 12, "abcdefghij"), ("deep", 70, "a")):
        tree = repo.git("rev-parse", "main:skills")
        for _ in range(levels):
            tree = repo.git("mktree", input="".join(f"040000 tree {tree}\t{name}\n" for name in names).encode())
        repo.git("branch", branch, repo.git("commit-tree", tree, "-m", "Repeat"))
    cases = {
        "wide": (f"{repo.url}#wide", past("file_count")),
        "part": (f"{repo.url}#wide:a", past("file_count")),
        "local": (f"{repo.path.as_uri()}#wide", past("file_count")),
        "deep": (f"{repo.url}#deep", past("depth")),
    }
    expect(product, cases, limits=SMALL_MEMORY)


def test_link_and_yaml_bombs_cost_only_their_own_skill(product, host):
    links = {f"level{level}/{name}": Link(f"../level{level + 1}") for level in range(20) for name in "abcdef"}
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    files = {
        **skills("alpha", "links", under="."),
        **links,
        "level20/file": "x",
        "links/all": Link("../level0"),
        "ping": Link("pong"),
        "pong": Link("ping"),
        "aliases/SKILL.md": skill("aliases", extra=aliases),
        "nested/SKILL.md": skill("nested", extra="a: " + "[" * 20_000 + "]" * 20_000 + "\n"),
        "long/SKILL.md": skill("long", extra="a: " + "x" * 70_000 + "\n"),
    }
    config = configure(product, {"org": host.publish("a.tgz", tarball(files))}, limits=SMALL_MEMORY)
    assert {"alpha", "links"} <= set(product.names(config))
    found = codes(product, config)
    assert {"link-limit", "link-loop"} <= set(found.values())
    assert {"aliases/SKILL.md", "nested/SKILL.md", "long/SKILL.md"} <= set(found)


def test_a_sync_that_needs_more_than_the_memory_limit_is_told_so(product, host):
    url = host.publish("a.tgz", tar_header("a", 400 * MIB) + gzip.compress(bytes(8 * MIB)) * 51)
    expect(product, {"org": (url, past("memory"))}, limits={"memory": "200MB", "file_size": "1GB", "expansion": 5000})


def test_a_garbled_pack_is_refused_or_stores_each_object_under_its_true_id(tmp_path):
    first, second, third = b"one\n" * 50, b"one\n" * 60, b"one\n" * 70
    early = packed(REF_DELTA, b"".join(create_delta(second, third)), blob_id(second))
    base = packed(BLOB, first)
    entries = early + base + packed(OFS_DELTA, b"".join(create_delta(first, second)), len(base))

    def read(data):
        (tmp_path / "pack").write_bytes(pack_of(data, b"", b""))
        with (tmp_path / "pack").open("rb") as file:
            inflate(file, store := MemoryStore(), Limits())
        return {key: data for key, (kind, data) in store.items() if kind == BLOB}

    assert list(read(entries).values()) == [first, second, third]
    chance = random.Random(1)
    for position in list(range(len(entries))) * 5:
        try:
            stored = read(entries[:position] + chance.randbytes(1) + entries[position + 1 :])
        except SourceError:
            continue
        assert all(key == blob_id(data) for key, data in stored.items())
