"""Serve skills from a git host, and run every checker before and after a swap."""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.interop.checkers import PACKAGES, SCENARIOS, Checkers
from tests.interop.npm import install
from tests.interop.quirks import QUIRKS, SKILLS_IN_QUIRKS
from tests.interop.verdicts import report
from tests.support.host import Host
from tests.support.product import Product
from tests.support.trees import SHARED_CORPUS, skill, skills, unpack_corpus

SKILLS_IN_CORPUS = 1865
"""What is left of its SKILL.md files once identical copies are collapsed and fixtures skipped."""
PUSH = {
    **skills("pushed", "pushed-too"),
    "skills/colon/SKILL.md": skill("colon", "Rewritten."),
    ".cursor/skills/colon/SKILL.md": None,
    "skills/all-files/references/guide.md": "Rewritten.",
    "skills/korean/SKILL.md": None,
}


def main():
    parser = argparse.ArgumentParser("python -m tests.interop", description=__doc__)
    parser.add_argument("--no-corpus", action="store_true", help="serve only the generated skills")
    with_corpus = not parser.parse_args().no_corpus and (SHARED_CORPUS / "repos.tar.xz").exists()
    path = install("checkers", "--ignore-scripts", *PACKAGES)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Host(Path(folder, "host"))) as host,
        closing(Product(Path(folder, "home"))) as product,
    ):
        real = sorted(unpack_corpus(host.root).iterdir()) if with_corpus else []
        repos = [*(host.repo(place.name, {}) for place in real), host.repo("quirks", QUIRKS)]
        server = product.serve(*(repo.url for repo in repos), "--poll", "2s")
        checkers = Checkers(path, product.home, f"{server.url}/mcp")
        count = SKILLS_IN_QUIRKS + with_corpus * SKILLS_IN_CORPUS
        print(f"{len(real)} real repos and a generated one")
        failed = check(checkers, server, "Before the swap", count)
        server.wait_for_revision(repos[-1].commit(PUSH))
        failed += check(checkers, server, "After the swap", count + 1)
    print(f"\n{failed} failed" if failed else "\nAll passed")
    return bool(failed)


def check(checkers, server, when, count):
    """Returns how many checkers failed."""
    print(f"\n{when}: snapshot {server.status()['snapshot']}, expecting {count} skills")
    passed = [report(checkers.scenario(name, count)) for name in SCENARIOS] + [report(checkers.verify(count))]
    return passed.count(False)


if __name__ == "__main__":
    sys.exit(main())
