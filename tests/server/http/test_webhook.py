"""`POST /webhook`, as the forges send it."""

import base64
import hmac
import threading
import time
from urllib.parse import urlencode

from tests.support.access import metrics
from tests.support.product import until
from tests.support.trees import skills

BODY = b'{"ref": "refs/heads/main"}'
ENV = {"SKILLPACK_WEBHOOK_SECRET": "hook-secret\n", "SKILLPACK_API_KEY": "key"}


def forges(secret, body=BODY):
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
    signed = [{name: f"sha256={digest}"} for name in ("X-Hub-Signature-256", "X-Hub-Signature")]
    return [*signed, {"X-Gitea-Signature": digest}, {"X-Gitlab-Token": secret}]


def post(server, headers, body=BODY):
    return server.http.post("/webhook", content=body, headers=headers | {"Host": "hooks.example.com"}).status_code


def syncs(server):
    return metrics(server, "key")["skillpack_syncs_total", "ok", "skills"]


def test_each_forge_can_ask_for_a_sync_and_nobody_else(product, host):
    repo = host.repo(files=skills("first"))
    server = product.serve(repo.url, "--poll", "1h", env=ENV)
    asked = len(host.requests)
    for headers in [*forges("wrong"), *forges("hook-secret", b"other")[:3], {}, {"Authorization": "Bearer key"}]:
        assert post(server, headers) == 401
    assert post(server, {"X-Gitlab-Token": "é".encode()}) == 401
    large = b"x" * ((5 << 20) + 1)
    assert post(server, forges("hook-secret", large)[0], large) == 413
    assert server.get("/webhook").status_code == 405
    assert len(host.requests) == asked

    for number, headers in enumerate(forges("hook-secret")):
        revision = repo.commit(skills(f"pushed-{number}"))
        assert post(server, headers) == 202
        server.wait_for_revision(revision, "key")

    form = urlencode({"payload": BODY}).encode()
    for as_github_or_gitea in (forges("hook-secret", form)[0], forges("hook-secret")[2]):
        assert post(server, as_github_or_gitea, form) == 202
        assert post(server, as_github_or_gitea, form + b"more") == 401
    assert ("skillpack_open_streams",) in metrics(
        server, "key"
    )  # The only token's holder has no other caller to learn of.


def test_gitlabs_signing_token_is_checked_with_the_id_and_time_that_it_covers(product):
    key = bytes(range(32))
    server = product.serve(env={"SKILLPACK_WEBHOOK_SECRET": f"whsec_{base64.b64encode(key).decode()}"})

    def dated(sent_at):
        signature = base64.b64encode(hmac.digest(key, f"delivery.{sent_at}.".encode() + BODY, "sha256")).decode()
        return {
            "webhook-id": "delivery",
            "webhook-timestamp": str(sent_at),
            "webhook-signature": f"v1,old v1,{signature}",
        }

    headers = dated(now := int(time.time()))
    assert {post(server, dated(sent_at)) for sent_at in (now - 600, now + 600, "soon")} == {401}
    assert post(server, headers) == 202
    assert post(server, headers, b"other") == post(server, headers | {"webhook-id": "other"}) == 401


def test_a_burst_during_a_sync_makes_one_more_sync_which_finds_the_push(product, host):
    repo = host.repo(files=skills("first"))
    server = product.serve(repo.url, "--poll", "1h", env=ENV)
    signed, before = forges("hook-secret")[0], until(lambda: syncs(server))
    looked, resume = threading.Event(), threading.Event()

    def answer_late(handler):
        reply = handler.normal_reply()
        if b"refs/heads/main" in reply[1]:
            looked.set()
            resume.wait()
        return handler.answer(*reply)

    host.intercept = answer_late
    assert post(server, signed) == 202
    until(looked.is_set, "the sync to learn the old revision")
    revision = repo.commit(skills("second"))
    assert {post(server, signed) for _ in range(30)} == {202}
    resume.set()
    server.wait_for_revision(revision, "key")
    assert until(lambda: (count := syncs(server) - before) >= 2 and count) == 2


def test_there_is_no_webhook_without_a_secret(product):
    server = product.serve(env={"SKILLPACK_WEBHOOK_SECRET": " "})
    assert {post(server, headers) for headers in forges("")} == {404}
