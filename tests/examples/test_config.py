"""The full config file, with every host in it moved to loopback."""

import shutil

from tests.support.examples import EXAMPLES, adapted, output_of
from tests.support.programs import program
from tests.support.trees import Link, skills, tarball, write

KEYS = {"AGENTS_KEY": "agents-key", "ON_CALL_KEY": "on-call-key", "MONITORING_KEY": "monitoring-key"}


def test_each_source_and_caller_does_what_the_comments_say(product, host, tmp_path):
    folder, key = shutil.copytree(EXAMPLES / "config", tmp_path / "config"), tmp_path / "key"
    output_of(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    hosts = {f"https://{name}.example.com": host.url for name in ("git", "downloads", "id")}
    signers = (folder / "allowed_signers").read_text() + f"releases@example.com {key.with_suffix('.pub').read_text()}"
    config = adapted((folder / "skillpack.yaml").read_text(), hosts)
    write(folder, {"skillpack.yaml": config, "allowed_signers": signers, "runbooks.token": "runbooks-token\n"})

    community = host.repo("community/skills", skills("pdf-forms", "pdf-legacy", "poems"))
    community.git("tag", "v1.4.0")
    community.commit(skills("pdf-unreleased"))
    host.publish("vendor/skills.tar.gz", tarball(skills("invoices")))
    org = host.repo("platform/skills", skills("deploy"))
    handbook = host.repo("sre/handbook")
    handbook.git("config", "gpg.format", "ssh")
    diagram = {"diagrams/zones.md": "Three zones.", "agents/failover/zones.md": Link("../../diagrams/zones.md")}
    handbook.commit(skills("failover", under="agents") | skills("outside") | diagram, "Sign", f"--gpg-sign={key}")

    flag, environment = f"--config={folder / 'skillpack.yaml'}", KEYS | {"ORG_TOKEN": "org-token"}
    product.run("sync", flag, env=environment)
    server = product.serve(flag, env=environment)
    assert server.session(token="agents-key").names() == ["deploy", "invoices", "pdf-forms"]
    on_call = server.session(token="on-call-key")
    assert on_call.names() == ["deploy", "failover", "invoices", "pdf-forms"]
    assert "skill://failover/zones.md" in on_call.activate("failover")
    assert any(org.url in source["location"] for source in server.status("monitoring-key")["sources"])

    org.commit({"skills/broken/SKILL.md": ""})
    handbook.commit(skills("unsigned", under="agents"))
    assert product.names(flag, env=environment, status=1) == ["deploy", "failover", "invoices", "pdf-forms"]
