"""Read files as a source's tree, into a real store, with no worker in between."""

import io

from skillpack.formats.catalog import read_tree
from skillpack.formats.reading import Reading
from skillpack.formats.records import Command, Skill
from skillpack.snapshots.store import Store, record_key
from sources.limits import Limits
from sources.objects import StoredTree
from sources.unpack import Unpacker
from tests.support.trees import tarball


class Shelf:
    def __init__(self, folder):
        self.store = Store(str(folder), "store", create=True)

    def read(self, files, path="", memo=None, limits=None, **reading):
        limits = limits or Limits()
        root = Unpacker(self.store, limits).unpack(io.BytesIO(tarball(files, mode="w")), "test")
        tree = StoredTree(self.store, root.id, path, limits)
        return Found(self.store, read_tree(tree, Reading(root_name="the-repo", **reading), self.store, memo))


class Found:
    def __init__(self, store, result):
        self.store, self.result = store, result
        self.skills = {item.served_name: store.load(record_key(item.version), Skill) for item in result.skills}
        self.commands = {item.served_name: store.load(record_key(item.version), Command) for item in result.commands}
        self.paths = {item.served_name: item.path for item in result.skills}
        self.codes = sorted((found.code, found.path) for found in result.diagnostics)

    def files(self, name):
        skill = self.skills[name]
        return {file.path: self.store.require(file.key) for file in skill.files + skill.linked}
