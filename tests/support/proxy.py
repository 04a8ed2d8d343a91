"""Real nginx, run with the example's own config."""

import re
import shlex
import ssl
import subprocess

import httpx
import trustme

from tests.support.examples import EXAMPLES, adapted
from tests.support.product import MODERN, PATIENCE, HttpSession, until
from tests.support.programs import program

SITE = "skills.example.com"
_EXAMPLE = EXAMPLES / "nginx" / "skillpack.conf"
_MAIN = """
daemon off;
master_process off;
pid pid;
error_log error.log;
events {}
http {
    log_format upstream $upstream_addr;
    access_log upstreams.log upstream;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include site.conf;
}
"""


def replica_flags():
    """Those in the example's opening comment, less the address and the source."""
    return shlex.split(re.search(r"skillpack --addr \S+ (.*) SOURCE", _EXAMPLE.read_text())[1])


class Proxy:
    """It listens on a socket file, so a client asks for the example's own name with no DNS and no free port."""

    def __init__(self, folder, servers, edits=None):
        nginx, self._folder = program("nginx"), folder
        folder.mkdir(exist_ok=True)
        authority, trust = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(trust)
        certificate = authority.issue_cert(SITE)
        certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        lines = [f"server 127.0.0.1:{port};" for port in (8081, 8082, 8083)]
        upstreams = {line: f"server 127.0.0.1:{one.port};" for line, one in zip(lines, servers, strict=False)}
        local = {"listen 443": f"listen unix:{folder}/s", "/etc/ssl/skillpack": folder} | (edits or {})
        (folder / "site.conf").write_text(adapted(_EXAMPLE.read_text(), dict.fromkeys(lines, "") | upstreams | local))
        (folder / "nginx.conf").write_text(_MAIN)
        transport = httpx.HTTPTransport(uds=f"{folder}/s", verify=trust)
        self.http = httpx.Client(base_url=f"https://{SITE}", transport=transport, timeout=PATIENCE, trust_env=False)
        self._process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf"])
        until(lambda: (folder / "pid").exists() or self._process.poll() is not None, "nginx to listen")
        assert self._process.poll() is None, (folder / "error.log").read_text()

    def session(self, revision=MODERN, token=None):
        return HttpSession(self.http, revision, token).open()

    def ports_used(self):
        """Of the replica that gave each reply, in order."""
        return [int(port) for port in re.findall(r":(\d+)$", (self._folder / "upstreams.log").read_text(), re.M)]

    def close(self):
        self.http.close()
        self._process.kill()
        self._process.wait()
