"""The measures that are taken side by side, on one generated catalog."""

import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from benchmarks import clients
from benchmarks.catalog import Generator
from benchmarks.clients import Pipe
from tests.support.product import MODERN, HttpSession, Product, until
from tests.support.trees import skills, write

_PEER = Path(__file__).with_name("peer.py")
_TOKEN = "benchmark-token"


def timed(function, runs=1):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def activation(name):
    return "tools/call", {"name": "activate_skill", "arguments": {"name": name}}


def reading(name):
    return "resources/read", {"uri": f"skill://{name}/SKILL.md"}


class Contest:
    def __init__(self, host, folder, size):
        self.size, self.folder, self.host = size, folder, host
        self.generator = Generator(size)
        self.names, self.files = self.generator.skills(size)
        self.repo = host.repo(f"skills-{size}", self.files)
        self.repo.git("repack", "-adq")
        self.product = Product(folder / "home")
        self.sample = self.names[:: max(1, size // 1000)][:1000]
        self.runs = 3 if size <= 10_000 else 1

    def stdio(self, *arguments):
        return Pipe([self.product.command, "--transport", "stdio", self.repo.url, *arguments], self.product.env)

    def ours(self):
        figures = {"first_sync": statistics.median(self._first_sync() for _ in range(self.runs))}
        with self.stdio() as server:
            server.open().result("tools/list")
            server.activate(self.sample[0])
            clients.wait_for_children(server.process.pid)
            figures["first_load"] = server.median(map(activation, self.sample[1:300]))
            figures["load"] = server.median(map(activation, self.sample[1:300] * 3))
            queries = [{"name": "list_skills", "arguments": {"query": self.generator.words(15)}} for _ in range(100)]
            figures["search"] = server.median(("tools/call", query) for query in queries)
            figures["memory"] = clients.memory(server.process.pid)
            figures["update"] = statistics.median(self._update(server, number) for number in range(5))
        figures["start"] = statistics.median([self._start() for _ in range(12)][1:])
        server = self.product.serve(self.repo.url, env={"SKILLPACK_API_KEY": _TOKEN})
        clients.wait_for_children(server.process.pid)
        for key, revision in (("http", MODERN), ("http_session", "2025-11-25")):
            session = server.session(revision, _TOKEN)
            requests = [clients.on_the_wire(session, *activation(name)) for name in self.sample]
            figures[key] = clients.rate(server.port, requests)
        server.stop()
        return figures | {"p99_in_sync": self._slowest_during_sync()}

    def peer(self, name, python=sys.executable):
        command = [python, _PEER, name, self.repo.path / "skills"]
        load = reading
        if name == "skillz":
            command = [Path(python).with_name("skillz"), self.repo.path / "skills"]
            load = lambda skill: ("tools/call", {"name": skill, "arguments": {"task": "go"}})  # noqa: E731
        starts, figures = [], {}
        for run in range(self.runs):
            with Pipe(command, self.product.env) as server:
                server.open().result("tools/list")
                starts.append(server.age())
                if not run:
                    sample = self.sample[: 300 if name == "sdk" else 30]
                    figures = {
                        "first_load": server.median(map(load, sample)),
                        "load": server.median(map(load, sample * 3)),
                    }
                    figures["memory"] = clients.memory(server.process.pid)
        figures["start"] = figures["update"] = statistics.median(starts)  # It sees a change only by a restart.
        figures["first_sync"] = figures["start"] + timed(self._clone, self.runs)
        return figures if name == "skillz" else figures | self._peer_over_http(command, name)

    def _clone(self):
        target = tempfile.mkdtemp(dir=self.folder)
        subprocess.run(["git", "clone", "-q", "--depth", "1", self.repo.url, target], check=True)

    def _peer_over_http(self, command, name):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        process = subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL)
        http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

        def opened(revision):
            with suppress(httpx.ConnectError):
                return HttpSession(http, revision).open()

        try:
            figures = {}
            for key, revision in (("http", MODERN), ("http_session", "2025-11-25"))[: 2 if name == "sdk" else 1]:
                session = until(lambda: opened(revision), seconds=600)  # noqa: B023
                requests = [clients.on_the_wire(session, *reading(skill)) for skill in self.sample * 10]
                figures[key] = clients.rate(port, requests[: max(1000, len(self.sample))])
            return figures
        finally:
            process.kill()
            process.wait()

    def _first_sync(self):
        shutil.rmtree(self.product.cache, ignore_errors=True)
        with self.stdio() as server:
            assert "<skill_content" in server.open().activate(self.names[-1])
            return server.age()

    def _start(self):
        with self.stdio() as server:
            assert server.open().result("tools/list")["tools"]
            return server.age()

    def _update(self, server, number):
        """From the signal that starts a poll, with no worker running, to the new text in a reply."""
        name, mark = self.names[number], f"Update number {number}."
        self.repo.commit({f"skills/{name}/SKILL.md": self.generator.document(name) + mark})
        clients.wait_for_children(server.process.pid)
        started = time.perf_counter()
        server.process.send_signal(signal.SIGHUP)
        while mark not in server.activate(name):
            time.sleep(0.005)
        return time.perf_counter() - started

    def _slowest_during_sync(self):
        """While a second source of this size is fetched, swapped in and indexed. No reply comes from the cache."""
        product = Product(self.folder / "second-home")
        small = {"url": write(self.folder / "small", skills(*(f"small-{number}" for number in range(20))))}
        server = product.serve(product.config({"sources": [small]}), "--no-reply-cache")
        session = server.session()
        requests = [clients.on_the_wire(session, *activation(f"small-{number}")) for number in range(20)]
        product.config({"sources": [small, {"url": self.repo.url}]})
        finish_at = None

        def keep_going(done):
            nonlocal finish_at
            time.sleep(0.002)
            if finish_at is None and server.log().count("serving snapshot") > 1:
                finish_at = time.monotonic() + 2
            return finish_at is None or time.monotonic() < finish_at

        times = sorted(clients.hammer(server.port, requests, keep_going, connections=1))
        product.close()
        return times[int(len(times) * 0.99)]
