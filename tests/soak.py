"""`python -m tests.soak [MINUTES]`: readers on both transports while pushes, outages and config edits land."""

import random
import re
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.host import Host
from tests.support.product import REVISIONS, Product, text, until, version_in
from tests.support.trees import skill, skills


def files(number):
    documents = {f"{name}/SKILL.md": skill(name, f"round {number}", f"round {number}") for name in ("alpha", "beta")}
    return documents | {"alpha/notes.md": f"round {number}", "alpha/run.sh": f"echo {number}"}


def read(session, done, faults, counts):
    while not done.wait(0.02):
        listed, activated = text(session.call("list_skills", query="alpha beta")), session.activate("alpha")
        notes = text(session.call("read_resource", name="alpha", path="notes.md", version=version_in(activated)))
        if len(set(re.findall(r"round \d+", listed))) != 1 or f"\n{notes}\n" not in activated:
            faults.append((listed, activated, notes))
        counts.append(3)


def measure(processes, cache):
    """Megabytes, open files, threads and children of the servers, and kilobytes of cache."""
    with suppress(FileNotFoundError):
        each = [
            (one.memory_info().rss >> 20, one.num_fds(), one.num_threads(), len(one.children())) for one in processes
        ]
        return *map(sum, zip(*each, strict=True)), sum(path.stat().st_size for path in cache.rglob("*")) >> 10
    return None


def soak(folder, minutes):
    chance, host, product = random.Random(1), Host(folder / "host"), Product(folder / "home")
    repo = host.repo(files=files(0) | skills(*(f"filler-{number}" for number in range(300))))
    extra = host.repo("extra", skills("extra"))

    def configure():
        sources = [
            {"url": repo.url},
            *[{"url": extra.url, "exclude": [f"x{chance.randrange(3)}"]}][: chance.randrange(2)],
        ]
        return product.config({"poll": chance.choice([0.5, 1]), "timeout": 5, "sources": sources})

    config = configure()
    server, local = product.serve(config), product.stdio(config).open()
    sessions = [local, *map(server.session, REVISIONS)]
    done, faults, counts, samples = threading.Event(), [], [], []
    readers = [threading.Thread(target=read, args=(session, done, faults, counts)) for session in sessions]
    processes = [psutil.Process(one.process.pid) for one in (server, local)]
    events, ends_at = [], time.monotonic() + 60 * minutes
    try:
        for reader in readers:
            reader.start()
        while time.monotonic() < ends_at:
            events.append(event := chance.choice(["push"] * 6 + ["force-push", "edit", "edit", "error", "hang"]))
            if event == "edit":
                configure()
            elif event in ("error", "hang"):
                host.fail() if event == "error" else host.hang()
                until(lambda: server.status()["sources"][0]["error"])
                host.recover()
            server.wait_for_revision(repo.commit(files(len(events)), "Next", *["--amend"] * (event == "force-push")))
            samples.append(measure(processes, product.cache))
        assert all(reader.is_alive() for reader in readers), "a reader failed"
    finally:
        done.set()
        for reader in readers:
            reader.join()
        product.close()
        host.close()
    print(f"{sum(counts):,} replies, {len(faults)} wrong;", {kind: events.count(kind) for kind in sorted(set(events))})
    samples = list(filter(None, samples))
    tenths = [samples[len(samples) * part // 10 : len(samples) * (part + 1) // 10] for part in range(10)]
    medians = [[statistics.median(column) for column in zip(*tenth, strict=True)] for tenth in tenths]
    figures = dict(
        zip(("MB", "open files", "threads", "children", "cache KB"), zip(*medians, strict=True), strict=True)
    )
    for name, values in figures.items():
        print(f"{name}, by tenth: {values}")
    # The cache keeps each version that a reader was given for an hour, so it follows the last hour's pushes.
    del figures["cache KB"]
    for name, values in figures.items():
        assert statistics.median(values[7:]) <= statistics.median(values[2:5]) * 1.05 + 2, f"{name} grew"
    assert not faults, faults[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        soak(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 20)
