"""The Dockerfile's own steps and command, and those of an image built on it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.examples import EXAMPLES, KEY, ROOT, SOURCE_TOKEN, private_repo, start
from tests.support.image import Image
from tests.support.product import Product, Server, text
from tests.support.trees import skills, write


@pytest.fixture
def image():
    with tempfile.TemporaryDirectory() as folder:  # The image's user could not enter pytest's.
        os.chmod(folder, 0o755)
        image = Image(Path(folder))
        image.build(ROOT)
        yield image


def test_the_image_serves_as_a_plain_user_by_environment_alone_and_takes_baked_in_skills(image, host, tmp_path):
    assert image.entrypoint == ["skillpack"]
    assert image.env["SKILLPACK_ADDR"] == ":8080"

    def container(name):
        product = Product(tmp_path / name, *image.entrypoint)
        # With no HOME, which a user that systemd makes up may lack too.
        product.env = image.env | {"SKILLPACK_ADDR": ":0", "TMPDIR": image.path("/tmp")}
        return closing(product)

    def is_healthy(server):
        environment = image.env | {"SKILLPACK_ADDR": f":{server.port}"}
        return subprocess.run(image.health_check, env=environment, **inside).returncode == 0

    inside = {"cwd": image.root, **image.user}
    with container("bare") as product:
        server = start(product, **inside)
        assert psutil.Process(server.process.pid).uids().effective != 0
        assert "listening on http://0.0.0.0:" in server.log()
        session = server.session()
        assert session.names() == ["markdown-lint", "writing-skills"]
        assert [prompt["name"] for prompt in session.result("prompts/list")["prompts"]] == ["commit"]
        assert is_healthy(server)
        assert server.stop() == 0

    with container("remote") as product:
        source = {"SKILLPACK_SOURCES": private_repo(host, skills("alpha")).url}
        assert product.spawn(env=source, **inside).wait() == 2
        source["SKILLPACK_API_KEY"] = KEY
        assert not is_healthy(Server(product.spawn(env=source, **inside)))

        # As Kubernetes mounts an emptyDir: not the user's own, but open to it.
        volume = write(image.root / "volume", {})
        volume.chmod(0o2777)
        source |= {"SKILLPACK_SOURCE_TOKEN": SOURCE_TOKEN, "SKILLPACK_CACHE_DIR": str(volume)}
        server = start(product, env=source, **inside)
        assert server.session(token=KEY).names(query="alpha") == ["alpha"]
        assert is_healthy(server)

    image.build(EXAMPLES / "custom-image")
    with container("custom") as product:
        session = start(product, **inside).session()
        assert session.names() == ["incident-report"]
        assert "timeline" in text(session.call("read_resource", name="incident-report", path="SKILL.md"))

    shutil.rmtree(image.path("/srv/skills"))
    broken = shutil.copytree(EXAMPLES / "custom-image", tmp_path / "broken")
    with pytest.raises(AssertionError, match=r"skills/bad/SKILL\.md"):
        image.build(write(broken, {"skills/bad/SKILL.md": "No frontmatter."}))
