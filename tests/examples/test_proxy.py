"""One server behind the nginx example. The tests of replicas put three behind it."""

import json
from contextlib import closing

from tests.support.examples import KEY
from tests.support.proxy import SITE, Proxy, replica_flags
from tests.support.trees import skills


def test_sessions_notifications_and_webhooks_pass_through_tls(product, host, tmp_path):
    repo = host.repo(files=skills("alpha"))
    flags = [flag for flag in replica_flags() if flag != "--stateless"]
    secrets = {"SKILLPACK_API_KEY": KEY, "SKILLPACK_WEBHOOK_SECRET": "hook"}
    server = product.serve(repo.url, *flags, "--poll", "1h", env=secrets)
    with closing(Proxy(tmp_path / "proxy", [server])) as proxy:
        assert proxy.http.get("/status").status_code == 401
        session = proxy.session("2025-11-25", KEY)
        assert session.names() == ["alpha"]

        with proxy.http.stream("GET", "/mcp", headers=session.headers) as stream:
            repo.commit(skills("beta"))
            hook = proxy.http.post("/webhook", content=b" " * (2 << 20), headers={"X-Gitlab-Token": "hook"})
            assert hook.status_code == 202
            event = next(line for line in stream.iter_lines() if line.startswith("data: {"))
        assert json.loads(event.removeprefix("data: "))["method"].endswith("/list_changed")
        assert session.names() == ["alpha", "beta"]


def test_an_open_server_answers_only_for_the_host_that_it_was_told(product, tmp_path):
    with closing(Proxy(tmp_path / "proxy", [product.serve(*replica_flags())])) as proxy:
        assert proxy.http.get("/status", headers={"Origin": f"https://{SITE}"}).status_code == 200
        assert proxy.http.get("/status", headers={"Origin": "https://other.example.com"}).status_code == 403
        assert proxy.http.get("/status", headers={"Host": "other.example.com"}).status_code == 421


def test_a_client_past_its_rate_is_told_to_slow_down(product, tmp_path):
    strict = {"rate=200r/s": "rate=1r/m", "burst=1000": "burst=2"}
    with closing(Proxy(tmp_path / "proxy", [product.serve(*replica_flags())], strict)) as proxy:
        assert [proxy.http.get("/status").status_code for _ in range(4)] == [200, 200, 200, 429]
