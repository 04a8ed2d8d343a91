"""What stands between an organisation and its sources, all on loopback: a CA, passwords, a proxy and sshd."""

import base64
import getpass
import os
import select
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import trustme

from tests.support.product import until
from tests.support.programs import program


class Authority:
    def __init__(self, folder):
        self._ca = trustme.CA()
        self.file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.file)

    def context(self, *names):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._ca.issue_cert(*names).configure_cert(context)
        return context


def basic(username, password):
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def require(host, *accepted):
    """Makes a host answer 401 to any other Authorization."""
    host.intercept = lambda handler: handler.headers.get("authorization") not in accepted and handler.answer(401)


def by_path(host, **behaviours):
    """Makes a host misbehave in a different way below each top folder."""
    host.intercept = lambda handler: behaviours.get(handler.path.split("/")[1], lambda _: False)(handler)


def authorizations(host, below=""):
    """The distinct values that a host was sent, in order. None stands for a request without one."""
    return list(dict.fromkeys(one.headers.get("authorization") for one in host.requests if one.path.startswith(below)))


def redirect(to):
    return lambda handler: handler.answer(302, b"", {"Location": to(handler.path) if callable(to) else to})


def sends(pack):
    """Answers every request for objects with this pack, on protocol v2."""
    lines = [b"packfile\n", *(b"\1" + pack[start : start + 60_000] for start in range(0, len(pack), 60_000))]
    body = b"".join(b"%04x%b" % (len(line) + 4, line) for line in lines) + b"0000"
    headers = {"Content-Type": "application/x-git-upload-pack-result"}
    return lambda handler: b"want " in handler.body and handler.answer(200, body, headers)


class Proxy:
    """Hands every request to one host of the test's own, whatever name it is for, and looks no name up."""

    def __init__(self, host, authorization=None):
        self.heads, self.authorization, self.port = [], authorization, urlsplit(host.url).port
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay)
        self._server.daemon_threads, self._server.owner = True, self
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        proxy = self.server.owner
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")).decode()
        proxy.heads.append(head)
        if proxy.authorization and proxy.authorization not in head:
            self.wfile.write(b"HTTP/1.0 407 Proxy Authentication Required\r\n\r\n")
            return
        method, target, rest = head.split(" ", 2)
        with socket.create_connection(("127.0.0.1", proxy.port)) as upstream, suppress(OSError):
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            else:
                upstream.sendall(f"{method} /{target.split('/', 3)[3]} {rest}\r\n".encode())
            other = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


class Sshd:
    """OpenSSH's server, which the client's config knows under any name.

    As `old` it speaks protocol v0, as `stranger` its key is unknown, as `keyless` it is offered no key, and as `agent`
    only the agent's.
    """

    def __init__(self, folder):
        sshd, self.user = program("sshd"), getpass.getuser()
        folder.mkdir()
        for name in ("host", "user"):
            subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # As root, it will not start without its empty folder.
        with socket.socket() as first, socket.socket() as second:
            for probe in (first, second):
                probe.bind(("127.0.0.1", 0))
            self.port, old_port = first.getsockname()[1], second.getsockname()[1]
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nListenAddress 127.0.0.1:{old_port}\nHostKey {folder}/host\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPidFile none\nPermitUserRC no\n"
            f"SetEnv HOME={folder}\nMaxStartups 100\nMatch LocalPort {self.port}\nAcceptEnv GIT_PROTOCOL\n"
        )
        (folder / "known_hosts").write_text("ours " + (folder / "host.pub").read_text())
        (folder / "ssh_config").write_text(
            f"Host old\nPort {old_port}\nHost stranger\nHostKeyAlias unknown\nHost keyless\nPubkeyAuthentication no\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\nHostKeyAlias ours\n"
            f"UserKnownHostsFile {folder}/known_hosts\nKexAlgorithms curve25519-sha256\n"
            f"Host agent\nIdentityFile {folder}/absent\nHost * !agent\nIdentityFile {folder}/user\n"
        )
        self.command = f"ssh -F {folder}/ssh_config"
        log = folder / "log"
        with log.open("wb") as stderr:
            self._process = subprocess.Popen([sshd, "-D", "-e", "-f", folder / "sshd_config"], stderr=stderr)

        def listening():
            assert self._process.poll() is None, log.read_text()
            return log.read_text().count("Server listening") == 2

        until(listening, "sshd")
        self._sockets = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self.agent = os.path.join(self._sockets.name, "agent")
        self._agent = subprocess.Popen([program("ssh-agent"), "-D", "-a", self.agent], stdout=subprocess.DEVNULL)
        add = [program("ssh-add"), "-q", folder / "user"]
        until(lambda: subprocess.run(add, env={"SSH_AUTH_SOCK": self.agent}).returncode == 0, "the agent")

    def close(self):
        for process in (self._process, self._agent):
            process.terminate()
            process.wait()
        self._sockets.cleanup()


class SecureProxy(Proxy):
    """A proxy that is itself reached over TLS."""

    def __init__(self, host, context):
        super().__init__(host)
        self._server.get_request = lambda: (context.wrap_socket(self._server.socket.accept()[0], server_side=True), "")
        self.url = f"https://{self.address}"
