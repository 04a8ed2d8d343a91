"""What an operator learns from `/metrics`, the example alerts and the JSON logs."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support.access import ADMIN, INSIDER, KEYS, TOKENS, metrics
from tests.support.product import until, version_in
from tests.support.programs import program
from tests.support.trees import skills

EXAMPLE = Path(__file__).parents[3] / "examples" / "prometheus"


def promtool(*arguments, **options):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_metrics_and_json_logs_follow_loads_swaps_and_failures(product, host):
    repo = host.repo(files={**skills("alpha", "beta"), "commands/ship.md": "Ship."})
    source, first = {"name": "team", "url": repo.url, "gate": "strict"}, repo.git("rev-parse", "HEAD")
    settings = {"poll": 0.2, "sources": [source], "auth": {"tokens": TOKENS}}
    server = product.serve(product.config(settings), "--log-format", "json", env=KEYS)
    session = server.session(token=INSIDER)
    (version,) = {version_in(session.activate("alpha")) for _ in range(3)}
    session.activate("beta", header_only=True)
    session.result("prompts/get", {"name": "ship"})
    session.request("prompts/get", {"name": "nothing"})
    session.request("made/up")

    def loads():
        return {key[1]: value for key, value in metrics(server, ADMIN).items() if key[0] == "skillpack_loads_total"}

    now = metrics(server, ADMIN)
    assert loads() == {"alpha": 3, "ship": 1}
    assert now["skillpack_requests_total", "tools/call", "ok"] == 4
    assert now["skillpack_requests_total", "prompts/get", "error"] == now["skillpack_requests_total", "other", "error"]
    assert now["skillpack_request_duration_seconds_count",] == 8
    assert now["skillpack_snapshot_info", server.status(ADMIN)["snapshot"]] == now["skillpack_ready",] == 1
    assert now["skillpack_source_info", first, "team"] == now["skillpack_source_up", "team"] == 1
    assert (now["skillpack_source_skills", "team"], now["skillpack_source_poll_interval_seconds", "team"]) == (2, 0.2)
    assert now["skillpack_syncs_total", "ok", "team"] >= 1
    assert ("skillpack_settings_refused",) not in metrics(server, INSIDER)

    server.wait_for_revision(second := repo.commit(skills("gamma")), ADMIN)
    until(lambda: server.log().count('"event": "swap"') == 2, "the swap's line")
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert [line["revisions"]["team"] for line in lines if line.get("event") == "swap"] == [first, second]
    loaded = [line for line in lines if line.get("event") == "load" and line["skill"] == "alpha"]
    assert [(line["caller"], line["version"], line["revision"]) for line in loaded] == [("insider", version, first)] * 3

    product.config(settings | {"sources": [source | {"exclude": ["alpha"]}]})
    until(lambda: loads() == {"ship": 1}, "the excluded skill to go")
    repo.commit({"skills/pointer/SKILL.md": "version https://git-lfs.github.com/spec/v1\n"})
    until(lambda: metrics(server, ADMIN)["skillpack_syncs_total", "refused", "team"], "a refusal")
    host.fail()
    until(lambda: metrics(server, ADMIN)["skillpack_syncs_total", "failed", "team"], "a failure")
    now = metrics(server, ADMIN)
    assert (now["skillpack_source_up", "team"], now["skillpack_source_serving", "team"]) == (0, 1)
    assert (
        metrics(server, ADMIN)["skillpack_source_sync_age_seconds", "team"]
        > now["skillpack_source_sync_age_seconds", "team"]
    )
    assert set(re.findall(r"skillpack_\w+", (EXAMPLE / "alerts.yaml").read_text())) <= {key[0] for key in now}
    assert not any(key in server.log() for key in KEYS.values())
    promtool("check", "metrics", input=server.get("/metrics", ADMIN).text)


def test_the_example_alerts_fire_for_a_source_in_trouble_and_for_no_other(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    (folder / "skillpack-token").write_text("key")
    promtool("check", "config", "prometheus.yaml", cwd=folder)
    series = {
        'up{job="skillpack"}': "0x40",
        "skillpack_settings_refused": "1x40",
        'skillpack_source_serving{source="missing"}': "0x40",
        'skillpack_source_serving{source="healthy"}': "1x40",
    }
    for name, age, interval in (
        ("stale", "0+60", 60),
        ("healthy", "30", 60),
        ("pinned", "0+60", 0),
        ("slow", "0+60", 3600),
    ):
        series[f'skillpack_source_sync_age_seconds{{source="{name}"}}'] = f"{age}x40"
        series[f'skillpack_source_poll_interval_seconds{{source="{name}"}}'] = f"{interval}x40"
    for name, up in (("refused", 0), ("mended", 1)):
        series[f'skillpack_syncs_total{{source="{name}",outcome="refused"}}'] = "0+1x40"
        series[f'skillpack_source_up{{source="{name}"}}'] = f"{up}x40"
    firing = [
        '{alertname="SkillpackSourceStale",source="stale"}',
        '{alertname="SkillpackSourceNotServed",source="missing"}',
        '{alertname="SkillpackRevisionRefused",source="refused"}',
        '{alertname="SkillpackSettingsRefused"}',
        '{alertname="SkillpackDown"}',
    ]
    check = {
        "expr": 'count by (alertname, source) (ALERTS{alertstate="firing"})',
        "eval_time": "30m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in firing],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["alerts.yaml"], "tests": [case]}))
    promtool("test", "rules", "test.yaml", cwd=folder)
