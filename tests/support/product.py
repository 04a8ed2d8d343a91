"""The installed command, run as a user runs it, with a home of its own."""

import asyncio
import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import httpx2
import yaml
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills import client as skills_extension
from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value

COMMAND = str(Path(sys.executable).parent / "skillpack")
MODERN = "2026-07-28"
REVISIONS = ("2025-06-18", "2025-11-25", MODERN)
PATIENCE = 60


def until(condition, what="a condition", seconds=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not (value := await condition()):
            await asyncio.sleep(0.02)
    return value


def text(result):
    """Of a tool's result, from the SDK's client or as raw JSON."""
    return result["content"][0]["text"] if isinstance(result, dict) else result.content[0].text


def version_in(activated):
    return re.search(r'version="([0-9a-f]+)"', activated)[1]


class Product:
    def __init__(self, home, command=COMMAND):
        self.home, self.command = Path(home), command
        self.home.mkdir(parents=True, exist_ok=True)
        self.cache = self.home / "cache"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "SKILLPACK_CACHE_DIR": str(self.cache)}
        self._processes = []
        self._numbers = itertools.count()

    def run(self, *arguments, status=0, env=None, cwd=None):
        """`status=None` accepts any."""
        result = subprocess.run(
            [self.command, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=cwd or self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def names(self, *arguments, **options):
        return [skill["name"] for skill in self.json("list", *arguments, **options)["skills"]]

    def config(self, content, name="skillpack.yaml"):
        """Writes a config file in one step, and returns the flag that names it."""
        path, draft = self.home / name, self.home / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(
            content if isinstance(content, str) else yaml.safe_dump(json.loads(json.dumps(content, default=str)))
        )
        draft.replace(path)
        return f"--config={path}"

    def spawn(self, *arguments, env=None, **options):
        log = self.home / f"log-{next(self._numbers)}"
        with log.open("wb") as stderr:
            command, environment = [self.command, *map(str, arguments)], self.env | (env or {})
            process = subprocess.Popen(command, env=environment, stderr=stderr, **{"cwd": self.home, **options})
        process.log = log
        self._processes.append(process)
        return process

    def serve(self, *arguments, env=None, ready=True, addr="127.0.0.1:0"):
        """An HTTP server, on a free port."""
        server = Server(self.spawn("--addr", addr, *arguments, env=env, stdin=subprocess.DEVNULL))
        if ready:
            until(lambda: server.get("/readyz").status_code == 200, "the server to be ready")
        return server

    def stdio(self, *arguments, revision="2025-11-25", env=None, **options):
        """A stdio server, spoken to line by line."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return StdioSession(self.spawn("--transport", "stdio", *arguments, env=env, **pipes, **options), revision)

    @asynccontextmanager
    async def client(self, transport, *arguments, env=None, **options):
        """The SDK's client, connected to a new server."""
        if transport == "http":
            async with (await asyncio.to_thread(self.serve, *arguments, env=env)).client(**options) as client:
                yield client
            return
        command = StdioServerParameters(
            command=self.command, args=["--transport", "stdio", *map(str, arguments)], env=self.env | (env or {})
        )
        with (self.home / f"log-{next(self._numbers)}").open("w") as log:
            async with _client(stdio_client(command, log), **options) as client:
                yield client

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            assert "Traceback" not in process.log.read_text(), process.log.read_text()


def _client(transport, **options):
    return Client(transport, extensions=[skills_extension.SkillsClientExtension()], cache=None, **options)


class Server:
    def __init__(self, process):
        self.process = process

        def port():
            assert process.poll() is None, self.log()
            return re.search(r"listening on http://\S+:(\d+)/mcp", self.log())

        self.port = int(until(port, "the server to listen")[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)

    def log(self):
        return self.process.log.read_text()

    def get(self, path, token=None, **options):
        return self.http.get(path, headers=_bearer(token) | options.pop("headers", {}), **options)

    def status(self, token=None):
        return self.get("/status", token).json()

    def wait_for_revision(self, revision, token=None):
        until(lambda: revision in [one["revision"] for one in self.status(token)["sources"]], f"revision {revision}")

    def session(self, revision=MODERN, token=None):
        return HttpSession(self.http, revision, token).open()

    @asynccontextmanager
    async def client(self, token=None, **options):
        async with (
            httpx2.AsyncClient(headers=_bearer(token), timeout=PATIENCE, trust_env=False) as http,
            _client(streamable_http_client(f"{self.url}/mcp", http_client=http), **options) as client,
        ):
            yield client

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)


def _bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


class Session:
    """JSON-RPC as it is on the wire, on any protocol revision."""

    def __init__(self, revision):
        self.revision = revision
        self._ids = itertools.count(1)

    def message(self, method, params=None):
        params = dict(params or {})
        if self.revision == MODERN:
            meta = {"protocolVersion": MODERN, "clientCapabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
            params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()} | params.get(
                "_meta", {}
            )
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def open(self):
        if self.revision == MODERN:
            self.hello = self.result("server/discover")
        else:
            hello = {
                "protocolVersion": self.revision,
                "capabilities": {},
                "clientInfo": {"name": "test", "version": "1"},
            }
            self.hello = self.result("initialize", hello)
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def request(self, method, params=None):
        return self.exchange(self.message(method, params))

    def result(self, method, params=None):
        reply = self.request(method, params)
        assert "result" in reply, reply
        return reply["result"]

    def call(self, tool, **arguments):
        return self.result("tools/call", {"name": tool, "arguments": arguments})

    def activate(self, name, **arguments):
        return text(self.call("activate_skill", name=name, **arguments))

    def names(self, **arguments):
        result = self.call("list_skills", **arguments)
        return [skill["name"] for skill in result.get("structuredContent", {}).get("skills", [])]


class StdioSession(Session):
    def __init__(self, process, revision):
        super().__init__(revision)
        self.process, self.notifications = process, []
        self._replies = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            self._replies.put(message) if "id" in message else self.notifications.append(message["method"])
        self._replies.put({"error": "the server closed its output"})

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def reply(self):
        return self._replies.get(timeout=PATIENCE)

    def exchange(self, message):
        self.send(message)
        return self.reply()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)


class HttpSession(Session):
    def __init__(self, http, revision, token=None):
        super().__init__(revision)
        self.http, self.headers = http, {"Accept": "application/json, text/event-stream", **_bearer(token)}

    def headers_for(self, message):
        headers = dict(self.headers)
        if message["method"] != "initialize":
            headers["MCP-Protocol-Version"] = self.revision
        if self.revision == MODERN:
            headers["Mcp-Method"] = message["method"]
            if isinstance(name := message["params"].get(NAME_BEARING_METHODS.get(message["method"])), str):
                headers["Mcp-Name"] = encode_header_value(name)
        return headers

    def send(self, message):
        response = self.http.post("/mcp", json=message, headers=self.headers_for(message))
        if session := response.headers.get("mcp-session-id"):
            self.headers["Mcp-Session-Id"] = session
        return response

    def exchange(self, message):
        return self.send(message).json()
