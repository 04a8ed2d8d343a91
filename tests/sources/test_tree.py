import io
import os
import random

import pytest

from skillpack.snapshots.store import Store
from sources.errors import FileError
from sources.limits import Limits
from sources.objects import StoredTree
from sources.unpack import Unpacker
from tests.support.trees import Link, tarball, write

NAMES = ["a", "b", "file", "one", "two", "gone", "..", "..", ".", ""]


@pytest.mark.parametrize("seed", range(20))
def test_a_path_leads_where_it_does_on_a_disk_and_never_outside(tmp_path, seed):
    chance = random.Random(seed)

    def way():
        return "/".join([chance.choice(NAMES[:-1]), *chance.choices(NAMES, k=chance.randrange(4))])

    files = {}
    for folder in ("", "a/", "b/", "a/a/", "a/b/"):
        files |= {f"{folder}file": folder, f"{folder}one": Link(way()), f"{folder}two": Link(way())}
    # No name leads back into the source, or to anything in the folders above it but themselves.
    top = os.path.realpath(write(tmp_path.joinpath(*["up"] * 20, "source"), files))
    store = Store(str(tmp_path / "cache"), "store", create=True)
    root = Unpacker(store, Limits()).unpack(io.BytesIO(tarball(files, mode="w")), "test")
    tree = StoredTree(store, root.id, "", Limits())
    for path in (way() for _ in range(300)):
        real = os.path.realpath(f"{top}/{path}") if os.path.exists(f"{top}/{path}") else ""
        if f"{real}/".startswith(f"{top}/"):
            assert tree.resolve(path)[0] == real[len(top) + 1 :], path
        else:
            with pytest.raises(FileError):
                tree.resolve(path)
