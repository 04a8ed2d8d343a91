"""Every other feature, on one catalog. No peer has these, so they stand alone."""

import json
import statistics

from benchmarks import clients
from benchmarks.clients import Pipe
from benchmarks.contest import timed
from tests.support.host import Repo
from tests.support.product import Product, until
from tests.support.trees import SHARED_CORPUS, tarball, write


def time_features(host, folder, files, label):
    """Seconds by feature. `files` is the catalog's tree."""
    files = files | {"large/SKILL.md": "# Large", "large/data.txt": "A line of a large file.\n" * 200_000}
    product, repo = Product(folder / "home"), host.repo(f"features-{label}", files)
    repo.git("repack", "-adq")
    try:
        return _sources(product, host, repo, files) | _commands(product, repo) | _requests(product, repo)
    finally:
        product.close()


def _sources(product: Product, host, repo: Repo, files):
    archive = host.publish("skills.tar.gz", tarball(files, "skills/"))
    local = write(product.home / "folder", files)
    figures = {}
    for kind, place in (("git", repo.url), ("archive", archive), ("folder", local)):
        figures[f"First `show` from {kind}"] = timed(lambda place=place: product.run("show", "large", place))
        figures[f"`show` from {kind}, unchanged"] = timed(lambda place=place: product.run("show", "large", place), 3)
    with Pipe([product.command, "--transport", "stdio", local], product.env) as server:
        server.open().activate("large")
        edits = []
        for number in range(3):
            clients.wait_for_children(server.process.pid)
            write(local, {"large/SKILL.md": f"Edit {number}."}, age=0)
            edits.append(timed(lambda number=number: until(lambda: f"Edit {number}." in server.activate("large"))))
    return figures | {"Folder edit to served": statistics.median(edits)}


def _commands(product: Product, repo: Repo):
    config = product.config({"sources": [{"name": "org", "url": repo.url}]})
    product.run("sync", config)
    repo.commit({"large/SKILL.md": "# Changed"})
    figures = {"`sync` of a one-file commit, with indexing": timed(lambda: product.run("sync", config))}
    for command in ("sync", "status", "history", "diff --patch", "list", "search large", "doctor"):
        figures[f"`{command}`"] = timed(lambda command=command: product.run(*command.split(), config, status=None), 3)
    for again in ("", ", unchanged"):
        figures[f"`export`{again}"] = timed(lambda: product.run("export", "--out", product.home / "out", config))
    return figures | {"`rollback`": timed(lambda: product.run("rollback", "org", config))}


def _requests(product: Product, repo: Repo):
    server = product.serve(repo.url, "--no-reply-cache")
    clients.wait_for_children(server.process.pid)
    session = server.session()
    prompt = session.result("prompts/list")["prompts"][-1]["name"]

    def list_all():
        page = session.result("skills/list")
        while "nextCursor" in page:
            page = session.result("skills/list", {"cursor": page["nextCursor"]})

    steps = {
        "`skills/list`, every page": list_all,
        "`list_skills`, one page": lambda: session.call("list_skills"),
        "`prompts/get`": lambda: session.result("prompts/get", {"name": prompt}),
        "An unknown name, with suggestions": lambda: session.activate("no-such-skill"),
        "`read_resource`, a piece of a 5 MB file": lambda: session.call("read_resource", name="large", path="data.txt"),
        "`resources/read`, a 5 MB file": lambda: session.result("resources/read", {"uri": "skill://large/data.txt"}),
    }
    figures = {name: timed(step, 5) for name, step in steps.items()}
    for path in (
        "/",
        "/?q=large",
        "/skills/large",
        "/metrics",
        "/snapshot.tar.gz",
        "/.well-known/agent-skills/index.json",
    ):
        figures[f"First `GET {path}`"] = timed(lambda path=path: server.get(path).raise_for_status())
    return figures


def search_accuracy(product: Product, corpus):
    """Over all the corpus's repos, on their maintainers' own queries. A copy of the labelled skill counts."""
    queries = [json.loads(line) for line in (SHARED_CORPUS / "queries.jsonl").read_text().splitlines()]
    repos = sorted(path for path in corpus.iterdir() if path.is_dir())
    with Pipe([product.command, "--transport", "stdio", *repos], product.env) as server:
        server.open()
        clients.wait_for_children(server.process.pid)
        total = server.call("list_skills")["structuredContent"]["total"]
        hits, times = [], []
        for query in queries:
            hits.append([name.rpartition("/")[2] in query["relevant"] for name in server.names(query=query["query"])])
            times.append(server.seconds)
    shares = [sum(any(found[:rank]) for found in hits) / len(hits) for rank in (1, 5)]
    return f"{len(hits)} queries, {total} skills: Hit@1 {shares[0]:.1%}, Hit@5 {shares[1]:.1%}", statistics.median(
        times
    )
