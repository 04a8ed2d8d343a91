"""Write downloads. The same content always gives the same bytes."""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Iterable, MutableMapping
from typing import IO
from urllib.parse import quote

from skillpack.formats.records import DOCUMENT
from skillpack.formats.slugs import slug, unused
from skillpack.server.hub import layout
from skillpack.snapshots.view import Held, View

_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_COMPRESSION = 3
_MODIFIED_AT = 946_684_800  # Some tools take a time of zero for a fault.


def write_archive(members: Iterable[layout.Member], file: IO[bytes]) -> None:
    """By hand, because TarFile would keep every member's header in memory."""
    with gzip.GzipFile("", "wb", _COMPRESSION, file, mtime=0) as packed:
        for member in members:
            header = tarfile.TarInfo(member.path)
            header.size, header.mtime = len(member.data), _MODIFIED_AT
            header.mode = 0o755 if member.executable else 0o644
            padding = bytes(-header.size % tarfile.BLOCKSIZE)
            packed.write(header.tobuf(tarfile.PAX_FORMAT, "utf-8") + member.data + padding)
        packed.write(bytes(2 * tarfile.BLOCKSIZE))


def write_index(view: View, digests: MutableMapping[str, bytes], file: IO[bytes]) -> None:
    """`digests` holds those of skills' archives by version, so that a swap costs only what has changed."""
    taken = set(view.skills)
    file.write(b'{"$schema":"%b","skills":[' % _SCHEMA.encode())
    for number, held in enumerate(view.skills.values()):
        name = held.name
        if "/" in name:  # The index's format has no qualified names.
            taken.add(name := unused(slug(slug(name)[:58]), taken.__contains__))
        entry = {"name": name, **_describe(held, digests)}
        file.write(b"%b\n%b" % (b"," if number else b"", json.dumps(entry).encode()))
    file.write(b"\n]}\n")


def _describe(held: Held, digests: MutableMapping[str, bytes]) -> dict[str, str]:
    skill = held.skill()
    place = f"{skill.version}/{quote(held.name)}"
    if len(skill.files) == 1:
        kind, url, digest = "skill-md", f"{place}/{DOCUMENT}", skill.files[0].sha256
    else:
        if skill.version not in digests:
            write_archive(layout.of_skill(held), buffer := io.BytesIO())
            digests[skill.version] = hashlib.sha256(buffer.getbuffer()).digest()
        kind, url, digest = "archive", f"{place}.tar.gz", digests[skill.version]
    return {"type": kind, "description": skill.description, "url": url, "digest": f"sha256:{digest.hex()}"}
