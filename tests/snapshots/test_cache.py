"""The cache is only a cache: shared, bounded, and safe to kill, fill, damage or delete."""

import gc
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import skillpack
from skillpack.snapshots.cache import seal
from skillpack.snapshots.database import Database
from skillpack.snapshots.directories import remove
from skillpack.snapshots.ledger import Ledger
from tests.support.product import text, until, version_in
from tests.support.trees import skill, skills

KILLS = int(os.environ.get("SKILLPACK_TEST_KILLS", "15"))
UPDATES = int(os.environ.get("SKILLPACK_TEST_UPDATES", "120"))


def store_file(product):
    [path] = product.cache.glob("v1/*/store.db")
    return path


def test_the_cache_is_private(product):
    product.cache.mkdir(0o755)
    product.run("sync")
    assert [path.stat().st_mode & 0o777 for path in (product.cache, product.cache / "v1")] == [0o700, 0o700]


def test_ten_servers_on_one_empty_cache_fetch_once_and_see_each_others_syncs(product, host):
    repo = host.repo(files=skills("alpha"))
    sessions = [product.stdio(repo.url, "--poll", "0") for _ in range(10)]
    assert [session.open().names() for session in sessions] == [["alpha"]] * 10
    assert len(host.packs()) == 1
    repo.commit(skills("beta"))
    sessions[0].process.send_signal(signal.SIGHUP)
    until(lambda: all(session.names() == ["alpha", "beta"] for session in sessions))
    assert len(host.packs()) == 2
    assert len(product.json("history", repo.url)["snapshots"]) == 2


def test_configurations_share_bytes_but_no_history_or_versions(product, host):
    repo = host.repo(files={**skills("alpha", "secret")})
    version = version_in(product.stdio(repo.url).open().activate("secret"))
    repo.commit({"skills/secret/SKILL.md": None})
    product.run("sync", repo.url)
    config = product.config({"sources": [repo.url]})
    other = product.stdio(config, "--poll", "0").open()
    assert other.call("read_resource", name="secret", path="SKILL.md", version=version)["isError"]
    assert len(host.packs()) == 2
    assert len(product.json("history", config)["snapshots"]) == 1


def test_clean_up_spares_what_a_live_process_serves_and_a_version_outlives_a_restart(product, host):
    repo = host.repo(files={**skills("alpha", "beta"), "skills/alpha/notes.md": "Round 0."})
    busy = product.config({"history": {"keep": 1}, "sources": [repo.url]})
    stopped, idle = product.stdio(busy).open(), product.stdio(repo.url, "--poll", "0").open()
    version = version_in(stopped.activate("alpha"))
    assert stopped.close() == 0
    for number in range(1, 5):
        repo.commit({"skills/alpha/notes.md": f"Round {number}.", "skills/beta/SKILL.md": skill("beta", f"{number}!")})
        product.run("sync", busy)
    host.close()
    with closing(sqlite3.connect(store_file(product))) as store:
        assert not store.execute("SELECT 1 FROM objects WHERE data = CAST('Round 2.' AS BLOB)").fetchall()
    assert "Follow these steps." in idle.activate("beta")
    assert (
        text(product.stdio(busy).open().call("read_resource", name="alpha", path="notes.md", version=version))
        == "Round 0."
    )


@pytest.mark.timeout(UPDATES + 120)
def test_disk_and_open_files_stay_flat_over_many_updates(product, host):
    chance = random.Random(1)
    repo = host.repo(files=skills(*(f"s{number}" for number in range(20))))
    server = product.serve(repo.url, "--poll", "0.01")
    process, costs = psutil.Process(server.process.pid), []
    for number in range(1, UPDATES + 1):
        name = f"s{number % 20}"
        server.wait_for_revision(repo.commit({f"skills/{name}/SKILL.md": skill(name, chance.randbytes(2000).hex())}))
        with suppress(FileNotFoundError):
            costs.append((sum(path.stat().st_size for path in product.cache.rglob("*")), process.num_fds()))
    (early_disk, early_files), (disk, files) = (
        map(min, zip(*part, strict=True)) for part in (costs[45:60], costs[-15:])
    )
    assert disk <= early_disk * 1.1
    assert files <= early_files + 4  # Each worker that happens to be running has two pipes.


def test_refused_revisions_do_not_pile_up(product, host):
    repo, chance = host.repo(files=skills("alpha")), random.Random(1)
    config = product.config({"sources": [{"url": repo.url, "gate": "strict"}]})
    product.run("sync", config)
    for _ in range(6):
        repo.commit({"skills/bad/SKILL.md": b"\xff", "skills/alpha/noise": chance.randbytes(1_000_000)})
        assert product.names(config, status=1) == ["alpha"]
    assert store_file(product).stat().st_size < 2_500_000


@pytest.mark.timeout(KILLS * 10 + 120)
def test_a_kill_at_any_moment_leaves_a_whole_revision(product, host):
    chance = random.Random(int(os.environ.get("SKILLPACK_TEST_SEED", "7")))
    names = [f"s{number}" for number in range(150)]

    def push(number):
        repo.commit({f"{name}/SKILL.md": skill(name, f"{name} {number} " * 300, f"Round {number}") for name in names})

    def rounds_served(*arguments):
        listing = product.json("list", repo.url, *arguments, status=None)["skills"]
        assert len(listing) in (0, len(names))
        return {int(entry["description"].split()[1]) for entry in listing}

    repo = host.repo()
    push(0)
    started = time.monotonic()
    product.run("sync", repo.url)
    span, last_good = time.monotonic() - started, 0
    for number in range(1, KILLS + 1):
        if chance.random() < 0.2:
            remove(str(product.cache))
            last_good = None
        push(number)
        process = psutil.Process(product.spawn("sync", repo.url, stdout=subprocess.DEVNULL).pid)
        time.sleep(chance.uniform(0.1, 1) * span)  # The moment of the kill is what varies.
        with suppress(psutil.NoSuchProcess):
            victims = [process, *process.children()]
            for victim in chance.choice([victims, victims[:1], victims[1:]]):
                victim.kill()
        process.wait(60)
        served = rounds_served("--offline")
        if last_good is not None:
            assert len(served) == 1
            assert last_good <= min(served) <= number
        last_good = min(served, default=None)
    assert rounds_served() == {KILLS}
    assert f"s7 {KILLS} " * 300 in product.run("show", "s7", repo.url).stdout
    assert product.json("search", "s7", repo.url)["skills"][0]["name"] == "s7"


def test_a_running_server_outlives_its_deleted_cache_and_fills_it_again(product, host):
    repo = host.repo(files=skills("alpha", "beta"))
    server = product.serve(repo.url, "--poll", "0.2")
    session = server.session()
    assert session.names(query="alpha")[0] == "alpha"
    host.fail()
    remove(str(product.cache))
    until(lambda: server.status()["sources"][0]["error"])
    assert "Follow these steps." in session.activate("beta")
    host.recover()
    server.wait_for_revision(repo.commit(skills("gamma")))
    assert session.names(query="gamma")[0] == "gamma"
    until(lambda: product.json("status", repo.url)["snapshot"] == server.status()["snapshot"])


def test_a_cache_from_another_build_of_the_same_version_is_read_again_without_the_host(product, host, tmp_path):
    repo = host.repo(files=skills("alpha") | skills("beta", under="backups"))
    older = shutil.copytree(Path(skillpack.__file__).parent, tmp_path / "older/skillpack")
    rules = older / "formats/reading.py"
    rules.write_text(rules.read_text().replace('"backups"', '"other"'))
    assert product.names(repo.url, env={"PYTHONPATH": str(older.parent)}) == ["alpha", "beta"]
    assert product.names(repo.url, "--offline") == ["alpha"]


def test_a_new_build_replaces_what_an_older_one_read_from_the_same_bytes(product, host, tmp_path):
    repo = host.repo(files={"commands/go.md": "# Heading\n\nThe opening prose."})
    older = shutil.copytree(Path(skillpack.__file__).parent, tmp_path / "older/skillpack")
    rules = older / "formats/frontmatter.py"
    rules.write_text(rules.read_text().replace("next(prose, None) or ", ""))
    for env, expected in (({"PYTHONPATH": str(older.parent)}, "Heading"), ({}, "The opening prose.")):
        assert product.json("list", repo.url, env=env)["commands"][0]["description"] == expected


def test_a_stored_value_of_another_shape_counts_as_damage(product, host):
    repo = host.repo(files=skills("alpha"))
    product.run("sync", repo.url)
    with closing(sqlite3.connect(store_file(product))) as store, store:
        store.execute("UPDATE notes SET data = ?", [seal(b"\xc3")])
    assert product.names(repo.url) == ["alpha"]


@pytest.mark.parametrize("serving", [True, False])
def test_a_search_waits_for_the_repair_of_damage_that_only_the_indexer_met(product, host, serving):
    repo = host.repo(files=skills("alpha", "beta"))
    product.run("list", repo.url)  # It builds no index.
    with closing(sqlite3.connect(store_file(product))) as store, store:
        assert store.execute("UPDATE objects SET checksum = 0 WHERE data = ?", [skill("beta").encode()]).rowcount
    if serving:
        assert product.stdio(repo.url).open().names(query="alpha") == ["alpha"]
    else:
        assert product.json("search", "alpha", repo.url)["skills"][0]["name"] == "alpha"


def test_a_file_that_nothing_refers_to_is_closed_without_waiting_for_a_collection(tmp_path):
    def open_here():
        return [file.path for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]

    gc.disable()
    try:
        database = Database(str(tmp_path / "store.db"), "CREATE TABLE one (value)")
        assert open_here()
        del database
        assert open_here() == []
    finally:
        gc.enable()


def test_a_write_that_waits_for_another_process_holds_up_no_read(tmp_path):
    ours, theirs = Ledger(str(tmp_path), ""), Ledger(str(tmp_path), "")
    tried = threading.Event()
    ours.database._connection.set_trace_callback(lambda statement: statement.startswith("BEGIN") and tried.set())
    with ThreadPoolExecutor() as pool:
        with theirs.database.transaction():
            writing = pool.submit(ours.keep_opening, "request", b"reply")
            assert tried.wait(60)
            assert ours.opening("request") is None
        writing.result()
    assert ours.opening("request") == b"reply"


def scribble(path, chance):
    data = bytearray(path.read_bytes())
    how = chance.choice(["words", "flips", "pages", "cut", "junk"])
    if how == "words":
        data = data.replace(b"Follow", b"Hollow").replace(b"Helps", b"Yelps")
    elif how == "flips":
        for _ in range(len(data) // 200):
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    elif how == "pages" and data:
        start = chance.randrange(len(data))
        data[start : start + 8192] = bytes(len(data[start : start + 8192]))
    else:
        data = data[: len(data) // 2] if how == "cut" else chance.randbytes(5000)
    path.write_bytes(data)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SKILLPACK_TEST_DAMAGE", "8"))))
def test_a_damaged_cache_is_replaced_and_never_gives_wrong_bytes(product, host, seed):
    chance, names = random.Random(seed), [f"s{number}" for number in range(10, 40)]
    repo = host.repo(files=skills(*names))
    product.run("sync", repo.url)
    first = product.stdio(repo.url).open()
    expected = [first.activate(name) for name in names]
    first.close()
    files = sorted(path for path in product.cache.rglob("*") if path.is_file())
    for path in chance.choice([files, *([one for one in files if stem in one.name] for stem in ("store", "state"))]):
        scribble(path, chance)
    session = product.stdio(repo.url).open()
    assert "Yelps" not in session.hello["instructions"]
    assert [session.activate(name) for name in names] == expected
    assert session.names(query="s17")[0] == "s17"
    repo.commit(skills("new"))
    assert product.names(repo.url) == ["new", *names]


def test_a_full_disk_keeps_the_last_good_revision_and_says_what_to_do(product, host):
    repo = host.repo(files=skills("alpha"))
    server = product.serve(repo.url, "--poll", "0.1")
    process = psutil.Process(server.process.pid)

    def limit_files_to(size):
        for one in (process, *process.children()):
            with suppress(psutil.NoSuchProcess):
                one.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files_to(500_000)
    revision = repo.commit({"skills/alpha/data.txt": "compresses well " * 100_000})
    assert "free some disk space" in until(lambda: server.status()["sources"][0]["error"])
    assert "Follow these steps." in server.session().activate("alpha")
    until(lambda: limit_files_to(resource.RLIM_INFINITY) or server.status()["sources"][0]["revision"] == revision)
    assert "data.txt" in server.session().activate("alpha")
