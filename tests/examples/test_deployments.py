"""Each deployment is read by its own tool, and its arguments and environment are given to the real command."""

import base64
import configparser
import json
import os
import shlex
import shutil
import subprocess

import pytest
import yaml

from skillpack.cli.options import options_of
from tests.support.examples import EXAMPLES, KEY, ROOT, SOURCE_TOKEN, adapted, output_of, private_repo, start, variables
from tests.support.image import container_environment, setting
from tests.support.product import COMMAND, Server
from tests.support.programs import program
from tests.support.trees import skills, write

FORGE = "https://git.example.com"
SECRETS = {"SKILLPACK_API_KEY": KEY, "SKILLPACK_SOURCE_TOKEN": SOURCE_TOKEN}
UNIT = EXAMPLES / "systemd" / "skillpack.service"


@pytest.fixture
def repo(host):
    return private_repo(host, skills("alpha"))


def assert_all_are_settings(environment):
    """The command passes over a variable that it does not know."""
    flags = [f"SKILLPACK_{name.upper().replace('-', '_')}" for name in options_of("serve")]
    assert set(environment) <= {*flags, *SECRETS, "SKILLPACK_SOURCES"}


def assert_serves_only_the_key(server):
    assert server.session(token=KEY).names() == ["alpha"]
    assert server.get("/status").status_code == 401


def test_compose_serves_a_private_repo_and_restarts_from_its_volume(product, host, repo, tmp_path):
    command = [program("docker-compose"), "--file", EXAMPLES / "compose" / "compose.yaml", "--env-file", os.devnull]
    command += ["config", "--format", "json"]
    given = {"HOME": str(tmp_path), "SKILLPACK_SOURCES": repo.url}
    assert "choose the token" in subprocess.run(command, env=given, capture_output=True, text=True).stderr

    service = json.loads(output_of(*command, env=given | SECRETS))["services"]["skillpack"]
    assert service["build"]["context"] == str(ROOT.resolve())
    assert [(port["host_ip"], str(port["target"])) for port in service["ports"]] == [("127.0.0.1", setting("EXPOSE"))]
    assert_all_are_settings(service["environment"])
    volumes = {volume["target"]: tmp_path / volume["source"] for volume in service["volumes"]}
    environment = container_environment(service["environment"], volumes | dict.fromkeys(service["tmpfs"], tmp_path))
    assert start(product, env=environment).stop() == 0
    host.fail()
    assert_serves_only_the_key(start(product, env=environment))


def test_kubernetes_pods_pass_their_probes_once_they_have_their_source(product, host, repo, tmp_path):
    folder = shutil.copytree(EXAMPLES / "kubernetes", tmp_path / "kubernetes")
    filled = {f"{name}=": f"{name}={value}" for name, value in SECRETS.items()}
    (folder / "secret.env").write_text(adapted((folder / "secret.env.example").read_text(), filled))
    built = adapted(output_of(program("kubectl"), "kustomize", folder), {FORGE: host.url})
    objects = {one["kind"]: one for one in yaml.safe_load_all(built)}
    deployment, service = objects["Deployment"], objects["Service"]["spec"]
    pod = deployment["spec"]["template"]
    [container] = pod["spec"]["containers"]
    [port] = container["ports"]

    selectors = [objects[kind]["spec"]["selector"]["matchLabels"] for kind in ("Deployment", "PodDisruptionBudget")]
    assert [service["selector"], *selectors] == [pod["metadata"]["labels"]] * 3
    assert objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert (service["ports"][0]["targetPort"], str(port["containerPort"])) == (port["name"], setting("EXPOSE"))
    assert "{runAsUser}:{runAsGroup}".format(**pod["spec"]["securityContext"]) == setting("USER")
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["envFrom"] == [
        {"configMapRef": {"name": objects["ConfigMap"]["metadata"]["name"]}},
        {"secretRef": {"name": objects["Secret"]["metadata"]["name"]}},
    ]

    secrets = {name: base64.b64decode(value).decode() for name, value in objects["Secret"]["data"].items()}
    assert_all_are_settings(given := objects["ConfigMap"]["data"] | secrets)
    volumes = {mount["mountPath"]: write(tmp_path / mount["name"], {}) for mount in container["volumeMounts"]}
    environment = container_environment(given, volumes)

    def probe(server):
        """A kubelet sends no credential, and the pod's address as the Host."""
        probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        assert {one["port"] for one in probes} == {port["name"]}
        return [server.get(one["path"], headers={"Host": "192.0.2.7:8080"}).status_code for one in probes]

    assert probe(Server(product.spawn(env=environment | {"SKILLPACK_SOURCE_TOKEN": "expired"}))) == [200, 200, 503]
    server = start(product, env=environment)
    assert probe(server) == [200, 200, 200]
    assert_serves_only_the_key(server)
    assert "Mcp-Session-Id" not in server.session("2025-11-25", KEY).headers


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(adapted(UNIT.read_text(), {"/opt/skillpack/bin/skillpack": COMMAND}))
    result = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    # It only warns of a key that it does not know.
    assert (result.returncode, [line for line in result.stderr.splitlines() if unit.name in line]) == (0, [])


def test_the_systemd_service_needs_its_key_syncs_on_reload_and_stops_cleanly(product, host, repo, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(adapted(UNIT.read_text(), {"%C": tmp_path}))
    service = unit["Service"]
    file = UNIT.with_name(os.path.basename(service["EnvironmentFile"]))
    environment = variables(service["Environment"] + "\n" + adapted(file.read_text(), {FORGE: host.url, ":8081": ":0"}))
    assert_all_are_settings(environment)
    _, *arguments = shlex.split(service["ExecStart"])
    refusal = product.run(*arguments, env=environment, status=int(service["RestartPreventExitStatus"]))
    assert "SKILLPACK_API_KEY" in refusal.stderr

    server = start(product, *arguments, env=environment | SECRETS | {"SKILLPACK_POLL": "1h"})
    assert_serves_only_the_key(server)
    assert (tmp_path / service["CacheDirectory"]).is_dir()
    revision = repo.commit(skills("beta"))
    output_of("sh", "-c", service["ExecReload"], env={"MAINPID": str(server.process.pid)})
    server.wait_for_revision(revision, KEY)
    assert server.stop() == 0
