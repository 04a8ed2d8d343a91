import json
import os
import shutil
import subprocess

from tests.support.product import until
from tests.support.trees import Script, skill, skills, tarball, write


def listed(out):
    return sorted(name for name in os.listdir(out) if not name.startswith("."))


def test_skills_become_plain_folders_that_follow_the_source(product, tmp_path):
    files = {
        **skills("a", "b"),
        "skills/a/old.md": "Old.",
        "skills/a/run.sh": Script("ls"),
        "x/y/a/SKILL.md": skill("a", "Y"),
    }
    source, out = write(tmp_path / "source", files), tmp_path / "out"
    assert product.json("export", "--out", out, source)["written"] == ["a", "b", "y--a"]
    assert os.access(out / "a/run.sh", os.X_OK)
    assert (out / "a/SKILL.md").read_text() == skill("a")
    untouched = (out / "y--a").stat().st_ino

    write(source, {"skills/a/old.md": None, "skills/a/new.md": "New.", "skills/b/SKILL.md": None})
    product.run("export", "--out", out, source)
    assert sorted(os.listdir(out)) == [".skillpack-export.json", "a", "y--a"]
    assert listed(out / "a") == ["SKILL.md", "new.md", "run.sh"]
    assert (out / "y--a").stat().st_ino == untouched


def test_a_skill_that_is_exported_without_its_linked_files_is_reported(product, tmp_path):
    files = {"skills/a/SKILL.md": skill("a", "See [this](../../shared.md)."), "shared.md": "Shared.", **skills("b")}
    result = product.run("export", "--json", "--out", tmp_path / "out", write(tmp_path / "source", files))
    assert json.loads(result.stdout)["incomplete"] == {"a": ["../../shared.md"]}
    assert "a is exported without ../../shared.md." in result.stderr


def test_a_file_name_that_the_disk_refuses_holds_up_no_other_skill(product, host, tmp_path):
    archive = host.publish("a.tgz", tarball(skills("a", "z") | {f"skills/a/{'文' * 90}.md": "Long."}))
    result = product.run("export", "--out", tmp_path / "out", archive, status=1)
    assert "cannot write a file of a (File name too long)" in result.stderr
    assert listed(tmp_path / "out") == ["z"]
    write(tmp_path / "out", {"a/SKILL.md": skill("a")})
    host.publish("a.tgz", tarball(skills("z")))
    assert product.json("export", "--out", tmp_path / "out", archive)["removed"] == []


def test_a_missing_source_holds_up_only_the_folders_that_it_has_a_say_in(product, tmp_path):
    ours = write(tmp_path / "ours", skills("edited", "dropped", "shared"))
    theirs = write(tmp_path / "theirs", skills("other") | {"shared/SKILL.md": skill("shared", "Theirs.")})
    out = tmp_path / "out"
    product.run("export", "--out", out, ours, theirs)
    shutil.rmtree(product.cache)
    shutil.rmtree(theirs)
    write(ours, {"skills/edited/SKILL.md": skill("edited", "New."), "skills/dropped/SKILL.md": None})
    report = product.json("export", "--out", out, ours, theirs, status=1)
    assert (report["written"], report["removed"]) == (["edited"], ["dropped"])
    assert listed(out) == ["edited", "other", "ours--shared", "shared"]
    assert "Theirs." in (out / "shared/SKILL.md").read_text()


def test_a_missing_source_is_known_by_its_place_and_takes_no_other_folder_with_it(product, tmp_path):
    one = write(tmp_path / "one/skills", skills("first", "shared"))
    two = write(tmp_path / "two/skills", skills("second") | {"shared/SKILL.md": skill("shared", "Two.")})
    out = write(tmp_path / "out", {"shared/SKILL.md": "Mine."})
    product.run("export", "--out", out, one, two, status=1)
    before = listed(out)
    shutil.rmtree(product.cache)
    shutil.rmtree(two)
    for order in ((one, two), (two, one)):
        product.run("export", "--out", out, *order, status=1)
        assert listed(out) == before == ["first", "second", "shared", "skills--shared"]


def test_a_watch_exports_a_skill_once_the_folder_in_its_way_is_moved(product, host, tmp_path):
    out = write(tmp_path / "out", {"a/SKILL.md": "Mine."})
    watch = product.spawn("export", "--watch", "--out", out, host.repo(files=skills("a")).url)
    until(lambda: "Move it away" in watch.log.read_text())
    (out / "a").rename(tmp_path / "mine")
    until((out / "a/SKILL.md").exists)
    assert (out / "a/SKILL.md").read_text() == skill("a")


def test_nothing_that_someone_else_wrote_is_overwritten_or_removed(product, tmp_path):
    names = ("mine", "edited", "extended", "dropped", "linked", "plain")
    source = write(tmp_path / "source", skills(*names))
    out = write(tmp_path / "out", {"mine/SKILL.md": "Mine.", "unrelated/SKILL.md": "Unrelated."})
    assert "not written by skillpack" in product.run("export", "--out", out, source, status=1).stderr
    theirs = {"edited/SKILL.md": "Edited.", "extended/notes.md": "Notes.", "dropped/SKILL.md": "Edited too."}
    write(out, theirs)
    (out / "linked").rename(tmp_path / "elsewhere")
    (out / "linked").symlink_to(tmp_path / "elsewhere")
    write(
        source, {f"skills/{name}/SKILL.md": skill(name, "New.") for name in names} | {"skills/dropped/SKILL.md": None}
    )

    report = product.json("export", "--out", out, source, status=1)
    assert (report["written"], report["removed"]) == (["plain"], [])
    assert sorted(report["kept"]) == ["dropped", "edited", "extended", "linked", "mine"]
    theirs |= {"mine/SKILL.md": "Mine.", "unrelated/SKILL.md": "Unrelated.", "linked/SKILL.md": skill("linked")}
    assert {path: (out / path).read_text() for path in theirs} == theirs


def test_nothing_is_removed_while_a_source_has_no_revision(product, host, tmp_path):
    arguments = "export", "--out", tmp_path / "out", host.repo(files=skills("a")).url
    product.run(*arguments)
    host.fail()
    product.run(*arguments, "--cache-dir", tmp_path / "empty", status=1)
    assert listed(tmp_path / "out") == ["a"]


def test_watch_keeps_following_and_stops_cleanly(product, host, tmp_path):
    repo, out = host.repo(files=skills("a")), tmp_path / "out"
    process = product.spawn("export", "--out", out, "--watch", "--poll", "0.05", repo.url, stdout=subprocess.DEVNULL)
    until((out / "a/SKILL.md").exists)
    repo.commit({**skills("b"), "skills/a/SKILL.md": None})
    until(lambda: listed(out) == ["b"])
    process.terminate()
    assert process.wait(20) == 0


def test_an_export_into_its_own_source_is_refused(product, tmp_path):
    source = write(tmp_path / "source", skills("a"))
    assert "inside the source" in product.run("export", "--out", source / "out", source, status=2).stderr
