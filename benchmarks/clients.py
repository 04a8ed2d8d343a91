"""Clients that cost as little as they can, so that the server is what is measured."""

import json
import re
import selectors
import socket
import statistics
import subprocess
import time

import psutil

from tests.support.product import HttpSession, Session


class Pipe(Session):
    """A stdio server. `started` is when it was spawned."""

    def __init__(self, command, env, revision="2025-11-25"):
        super().__init__(revision)
        self.started = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(list(map(str, command)), env=env, **pipes)
        self.seconds = 0
        """Of the last round trip."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def age(self):
        return time.perf_counter() - self.started

    def send(self, message):
        self._write(json.dumps(message).encode() + b"\n")

    def exchange(self, message):
        line = json.dumps(message).encode() + b"\n"
        started = time.perf_counter()
        self._write(line)
        while True:
            line = self.process.stdout.readline()
            self.seconds = time.perf_counter() - started
            if "id" in (reply := json.loads(line)):
                return reply

    def _write(self, line):
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def median(self, requests):
        """The median round trip of (method, params) pairs, each of which must succeed."""
        times = []
        for request in requests:
            assert not self.result(*request).get("isError")
            times.append(self.seconds)
        return statistics.median(times)


def memory(pid):
    """Resident megabytes, with child processes."""
    process = psutil.Process(pid)
    return sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) / 2**20


def wait_for_children(pid):
    """Until a server has had no child process for a while, which means that it has synced and indexed."""
    quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < 0.5:
        time.sleep(0.05)
        if psutil.Process(pid).children():
            quiet_since = time.monotonic()


def on_the_wire(session: HttpSession, method, params):
    message = session.message(method, params)
    body = json.dumps(message).encode()
    headers = {
        "Host": session.http.base_url.netloc.decode(),
        "Content-Type": "application/json",
        **session.headers_for(message),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def hammer(port, requests, keep_going, connections=8):
    """Send requests in turn over kept-alive connections. Returns each one's seconds; all must succeed."""
    selector, times, turn = selectors.DefaultSelector(), [], 0

    def ask(connection, state):
        nonlocal turn
        state[:] = time.perf_counter(), b""
        connection.sendall(requests[turn % len(requests)])
        turn += 1

    for _ in range(connections):
        connection, state = socket.create_connection(("127.0.0.1", port)), []
        selector.register(connection, selectors.EVENT_READ, state)
        ask(connection, state)
    while selector.get_map():
        for key, _ in selector.select():
            key.data[1] += (received := key.fileobj.recv(1 << 20))
            assert received, "the server hung up"
            head, _, body = key.data[1].partition(b"\r\n\r\n")
            if body and len(body) >= int(re.search(rb"content-length: (\d+)", head)[1]):
                assert b'"result"' in body[:60] and b'"isError":true' not in body[-300:], key.data[1][:500]
                times.append(time.perf_counter() - key.data[0])
                if keep_going(len(times)):
                    ask(key.fileobj, key.data)
                else:
                    selector.unregister(key.fileobj).fileobj.close()
    return times


def rate(port, requests, seconds=3):
    """Replies a second, after one pass to warm up."""
    deadline = time.perf_counter() + 2 * seconds
    hammer(port, requests, lambda done: done < len(requests) and time.perf_counter() < deadline)
    started = time.perf_counter()
    count = len(hammer(port, requests, lambda done: time.perf_counter() < started + seconds))
    return count / (time.perf_counter() - started)
