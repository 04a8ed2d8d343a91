"""A host on loopback that serves repos through `git http-backend`, and plain files."""

import hashlib
import os
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.trees import write

_GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


class Repo:
    def __init__(self, path, url=None):
        self.path = Path(path)
        self.url = url or self.path.as_uri()
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        for setting, value in (("uploadpack.allowFilter", "true"), ("gc.auto", "0"), ("core.fsync", "none")):
            self.git("config", setting, value)

    def git(self, *arguments, input=None):
        command, environment = ["git", "-C", self.path, *arguments], os.environ | _GIT_ENVIRONMENT
        result = subprocess.run(command, env=environment, input=input, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode().strip()

    def commit(self, files=None, message="Change the skills", *options):
        """The host serves this very repo, so a commit is a push."""
        write(self.path, files or {}, age=0)  # Git would miss a backdated edit of the same size.
        self.git("add", "-Af")
        self.git("commit", "-q", "--allow-empty", "-m", message, *options)
        return self.git("rev-parse", "HEAD")


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Host:
    """Set `intercept` to a function of the handler to misbehave: it returns true where it has answered."""

    def __init__(self, root, tls=None):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.files, self.requests, self.sent = {}, [], 0
        self.intercept = None
        self.protocol_v2 = True
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def repo(self, name="org/skills", files=None):
        repo = Repo(self.root / name, f"{self.url}/{name}")
        if files is not None:
            repo.commit(files, "Add the skills")
        return repo

    def publish(self, path, data):
        self.files[f"/{path}"] = data
        return f"{self.url}/{path}"

    def fail(self, status=500, headers=None):
        self.intercept = lambda handler: handler.answer(status, b"", headers)

    def hang(self):
        self.intercept = lambda handler: self.closed.wait() or True

    def recover(self):
        self.intercept = None

    def packs(self):
        """The requests that asked for objects."""
        return [seen for seen in self.requests if b"want " in seen.body]

    def close(self):
        if not self.closed.is_set():
            self.closed.set()
            self._server.shutdown()
            self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        host = self.server.owner
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        host.requests.append(Seen(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, self.body))
        with suppress(ConnectionError):
            if not (host.intercept and host.intercept(self)):
                self.answer(*self.normal_reply())

    do_POST = do_GET

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.server.owner.sent += len(body)
        self.wfile.write(body)
        return True

    def normal_reply(self):
        host, (path, _, query) = self.server.owner, self.path.partition("?")
        if path in host.files:
            etag = f'"{hashlib.sha256(host.files[path]).hexdigest()}"'
            return (
                (304, b"", {}) if self.headers.get("if-none-match") == etag else (200, host.files[path], {"ETag": etag})
            )
        request = {
            "GIT_PROJECT_ROOT": str(host.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", "") if host.protocol_v2 else "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
        }
        environment = os.environ | _GIT_ENVIRONMENT | request
        output = subprocess.run(["git", "http-backend"], env=environment, input=self.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200").split()[0]), body, headers
