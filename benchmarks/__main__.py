"""`make bench`. It prints the tables of docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import features, report
from benchmarks.catalog import Generator
from benchmarks.contest import Contest, timed
from tests.support.host import Host
from tests.support.product import Product
from tests.support.trees import SHARED_CORPUS, unpack_corpus

_SLOW_PEERS_UP_TO = 1000


def main():
    parser = argparse.ArgumentParser("make bench ARGS=")
    parser.add_argument("--sizes", type=int, nargs="*", default=[20, 1000, 10_000])
    parser.add_argument("--features", type=int, nargs="*", default=[20, 10_000], help="sizes to time each feature at")
    parser.add_argument("--all-peers", metavar="PYTHON", help="add FastMCP and skillz, on this Python 3.12 or later")
    parser.add_argument("--chart", type=Path, help="write a chart of the 1,000-skill figures to this SVG file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        host = Host(folder / "host")
        importing = timed(lambda: subprocess.run([sys.executable, "-c", "import mcp.server"], check=True), 5)
        print(f'`python -c "import mcp.server"` takes {report.seconds(importing)}.\n', flush=True)
        peers = {name: install(folder, name, options.all_peers) for name in ("fastmcp", "skillz") if options.all_peers}
        for size in options.sizes:
            contest = Contest(host, folder / f"contest-{size}", size)
            servers = {"skillpack": contest.ours(), "SDK": contest.peer("sdk")}
            if size <= _SLOW_PEERS_UP_TO:
                servers |= {name: contest.peer(name, python) for name, python in peers.items()}
            contest.product.close()
            print(report.contest(size, servers), end="\n\n", flush=True)
            if options.chart and size == 1000:
                options.chart.write_text(report.chart(size, servers))
        go_wide(host, folder, options.features)
        host.close()


def install(folder, name, python):
    """Each in an environment of its own, with the SDK release that it asks for."""
    uv, environment = [Path(sys.executable).with_name("uv"), "-q"], folder / name
    subprocess.run([*uv, "venv", "-p", python, environment], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "-p", environment, name, "uvicorn[standard]"], check=True
    )
    frozen = subprocess.run([uv[0], "pip", "freeze", "-p", environment], capture_output=True, text=True).stdout
    print(next(line for line in frozen.splitlines() if line.startswith(f"{name}==")), end="\n\n")
    return environment / "bin" / "python"


def go_wide(host, folder, sizes):
    catalogs = {f"{size:,} skills": Generator(size + 1).skills(size)[1] for size in sizes}
    if (SHARED_CORPUS / "repos.tar.xz").exists():
        corpus = unpack_corpus(folder / "corpus")
        accuracy, median = features.search_accuracy(Product(folder / "search"), corpus)
        print(f"Search, {accuracy}, median {report.seconds(median)}.\n", flush=True)
        if sizes:
            real = (path for path in corpus.rglob("*") if path.is_file())
            catalogs["Real repos"] = {path.relative_to(corpus).as_posix(): path.read_bytes() for path in real}
    columns = [
        features.time_features(host, folder / f"features-{number}", files, number)
        for number, files in enumerate(catalogs.values())
    ]
    if columns:
        rows = [[name, *(report.seconds(column[name]) for column in columns)] for name in columns[0]]
        print(report.table(["", *catalogs], rows))


main()
