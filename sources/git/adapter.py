"""Fetch one commit at a time, and of its files only those that are served."""

from collections.abc import Iterator

from sources.adapter import Adapter, Revision
from sources.credentials import scrub
from sources.errors import SourceError
from sources.git.refs import Target, resolve
from sources.git.remote import Remote, UnavailableError, connect
from sources.objects import COMMIT, OVERSIZE, TAG, TREE, StoredTree, parse_folder, pointee
from sources.tree import FILES, FOLDER, LINK, Entry, Tree

_WANTS_PER_REQUEST = 20_000


class GitAdapter(Adapter):
    def fetch(self, previous: Revision | None, wanted: str = "") -> Revision:
        with connect(self) as remote:
            target = self._target(remote, wanted)
            named = [(label, bytes.fromhex(target.want)) for label in (target.name, "commit")]
            if previous and previous.parts[-1] in named and previous.path == target.path:
                return previous
            self.progress(f"fetching {target.commit[:12]}")
            # The id comes from the objects. By the host's word alone, a tag could borrow a signed or pinned commit's.
            commit, root, subject = self._fetch_commit(remote, target, previous)
            tag = ((target.name, bytes.fromhex(target.want)),) if target.want != commit.hex() else ()
            revision_id = commit.hex() if target.name else target.want
            revision = Revision(revision_id, root, target.path, subject, (("commit", commit), *tag))
            if remote.lost_blobs:
                for key in self._missing_blobs(Entry(FOLDER, root), Entry(FOLDER, previous.root) if previous else None):
                    self.objects.put(bytes.fromhex(key), OVERSIZE, b"")
            if target.path or not remote.sends_blobs:
                before = self.tree(previous).base_entry if previous and previous.path == target.path else None
                self._fetch_blobs(remote, self.tree(revision).base_entry, before)
        return revision

    def tree(self, revision: Revision) -> Tree:
        return StoredTree(self.objects, revision.root, revision.path, self.limits, self._fill)

    def check_signature(self, revision: Revision, allowed_signers: str) -> None:
        from sources.git.signature import check

        check([(label, self.objects.require(key)) for label, key in revision.parts], allowed_signers)

    def _target(self, remote: Remote, wanted: str) -> Target:
        try:
            current = resolve(remote, self.location)
        except SourceError as error:
            if not wanted or error.retry_after or self.location.pasted:
                raise
            current = Target("", "", self.location.path)  # A pinned commit outlives its branch.
        return current if wanted in ("", current.commit) else Target(wanted, wanted, current.path)

    def _fetch_commit(self, remote: Remote, target: Target, previous: Revision | None) -> tuple[bytes, bytes, str]:
        # What the host leaves out in view of `have` is checked for, and fetched whole if it is not here after all.
        for base in (previous, None) if previous else (None,):
            try:
                remote.fetch([target.want], have=base.id if base else "", commit=True, blobs=not target.path)
            except UnavailableError:
                if base:
                    continue
                if target.name:
                    raise
                raise SourceError(
                    f"{self.location.url} does not give the commit {target.commit}: check that the id is right and "
                    "has been pushed; a host without git's protocol v2 may give only the tips of branches and tags"
                ) from None
            found = self._read_commit(bytes.fromhex(target.want))
            if found and self._is_whole(found[1], base, thorough=previous is not None):
                return found
        raise SourceError(f"{self.location.url} sent no whole commit for {target.want}: check that the ref names one")

    def _read_commit(self, key: bytes) -> tuple[bytes, bytes, str] | None:
        """The id, tree and subject of a commit, or of the commit behind a tag."""
        while (stored := self.objects.get(key)) and stored[0] in (TAG, COMMIT):
            if stored[0] == COMMIT:
                subject = stored[1].partition(b"\n\n")[2].lstrip().partition(b"\n")[0]
                return key, pointee(stored[1]), scrub(subject.decode("utf-8", "replace"))
            key = pointee(stored[1])
        return None

    def _is_whole(self, root: bytes, base: Revision | None, *, thorough: bool) -> bool:
        """A tree that is found missing later passes for a damaged store, which would cost the last good revision."""
        if not thorough:
            return self.objects.has(root)
        changed = self._changes(Entry(FOLDER, root), Entry(FOLDER, base.root) if base else None)
        return all(self.objects.has(entry.id) for entry in changed if entry.kind == FOLDER)

    def _changes(self, entry: Entry, before: Entry | None) -> Iterator[Entry]:
        """Each distinct entry at or below this one that was not at its place before."""
        pending, seen = [(entry, before)], set()
        while pending:
            entry, before = pending.pop()
            if entry == before or entry.id in seen:
                continue
            seen.add(entry.id)
            yield entry
            if entry.kind == FOLDER:
                earlier = self._list(before) if before and before.kind == FOLDER else {}
                pending += [(child, earlier.get(name)) for name, child in self._list(entry).items()]

    def _list(self, folder: Entry) -> dict[str, Entry]:
        stored = self.objects.get(folder.id)
        return dict(parse_folder(stored[1])) if stored and stored[0] == TREE else {}

    def _missing_blobs(self, entry: Entry, before: Entry | None = None) -> list[str]:
        blobs = (found for found in self._changes(entry, before) if found.kind in (*FILES, LINK))
        return [blob.id.hex() for blob in blobs if not self.objects.has(blob.id)]

    def _fetch_blobs(self, remote: Remote, entry: Entry, before: Entry | None = None) -> None:
        wants = self._missing_blobs(entry, before)
        for start in range(0, len(wants), _WANTS_PER_REQUEST):
            remote.fetch(wants[start : start + _WANTS_PER_REQUEST])

    def _fill(self, entry: Entry) -> None:
        if not self._missing_blobs(entry):
            return
        if self.offline:
            raise SourceError("a file that is needed is not in the cache: sync once with the network")
        with connect(self) as remote:
            self._fetch_blobs(remote, entry)
        if entry.kind != FOLDER and not self.objects.has(entry.id):
            raise SourceError(f"{self.location.url} does not give the file {entry.id.hex()}: run git fsck on the repo")
