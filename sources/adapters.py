"""Which adapter serves which kind of location. Each loads only when it is used."""

from pkgutil import resolve_name

from sources.adapter import Adapter

_ADAPTERS = {
    "git": "sources.git.adapter:GitAdapter",
    "archive": "sources.archive:ArchiveAdapter",
    "index": "sources.index:IndexAdapter",
    "folder": "sources.folder:FolderAdapter",
}


def adapter_for(kind: str) -> type[Adapter]:
    adapter: type[Adapter] = resolve_name(_ADAPTERS[kind])
    return adapter
