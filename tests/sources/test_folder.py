"""Folders, as people keep them."""

import itertools
import os
import random
import shutil
import sys
import time

import pytest

from sources.folder import SETTLE_SECONDS, FolderTree
from sources.limits import Limits
from sources.tree import FOLDER, join
from tests.support.host import Repo
from tests.support.product import until
from tests.support.syncing import MemoryStore, codes, configure, expect, failure, served_files
from tests.support.trees import Link, skill, skills, write

NO_POLL = ("--poll", "1h")


def flip(link, target):
    link.with_name("next").symlink_to(target)
    link.with_name("next").replace(link)


def test_a_link_may_stand_for_a_skill_elsewhere_but_brings_no_other_file_in(product, tmp_path):
    outside = write(tmp_path / "outside", {"secret": "secret", "plain/notes.md": "secret"})
    write(
        outside / "checkout",
        {"SKILL.md": skill("linked"), "notes.md": "Notes.", "up": Link("../secret"), ".env": "secret"},
    )
    refused = {
        "alpha/absolute": Link(f"{outside}/secret"),
        "alpha/folder": Link("../../outside/plain"),
        "alpha/skill": Link(f"{outside}/checkout"),
        "alpha/through": Link("../linked/notes.md"),
        "alpha/env": Link("../.env"),
        "alpha/git": Link("../.git/config"),
        "alpha/.env.local": "secret",
        "alpha/loop": Link("loop"),
        "alpha/parent": Link(".."),
        "plain": Link(f"{outside}/plain"),
        "stolen/SKILL.md": Link(f"{outside}/checkout/SKILL.md"),
        "..data": Link(str(outside)),
    }
    allowed = {"alpha/SKILL.md": skill("alpha"), "alpha/shared": Link(f"{tmp_path}/folder/shared"), "shared": "Shared."}
    private = {".env": "secret", ".git/config": "secret"}
    folder = write(tmp_path / "folder", {**refused, **allowed, **private, "linked": Link(f"{outside}/checkout")})
    os.mkfifo(folder / "alpha/pipe")
    assert sorted(served_files(product, folder)) == [
        "alpha/SKILL.md",
        "alpha/shared",
        "linked/SKILL.md",
        "linked/notes.md",
    ]
    assert set(codes(product, folder)) >= {*refused, "alpha/pipe", "linked/up"}


def test_a_symlink_leaves_the_path_only_for_a_whole_skill_or_a_link_root(product, host):
    files = {
        **skills("alpha"),
        **skills("whole", "single", under="vendor"),
        "skills/whole": Link("../vendor/whole"),
        "skills/single/SKILL.md": Link("../../vendor/single/SKILL.md"),
        "skills/fake/SKILL.md": Link("../../private/notes.md"),
        "skills/alpha/private": Link("../../private/notes.md"),
        "skills/alpha/shared": Link("../../shared"),
        "skills/alpha/host": Link("../../../repo/private/notes.md"),
        "private/notes.md": "Secret.",
        "shared/style.md": "Style.",
    }
    repo = host.repo("repo", files)
    for url in (repo.url, repo.path):
        found = served_files(
            product, configure(product, {"org": {"url": url, "path": "skills", "link_roots": "shared"}})
        )
        assert sorted(found) == ["alpha/SKILL.md", "alpha/shared/style.md", "single/SKILL.md", "whole/SKILL.md"]


def test_ignored_files_stay_out_even_by_the_rules_of_a_checkout_above(product, tmp_path):
    files = {
        ".gitignore": "\ufeff*.log \r\n!keep.log\r\nbuild/\r\n",
        "skills/.gitignore": "/alpha/local.md",
        **skills("alpha"),
        **{f"skills/alpha/{name}": "x" for name in ("a.log", "keep.log", "build/out", "local.md", ".DS_Store")},
    }
    folder = write(Repo(tmp_path / "checkout").path, files)
    assert sorted(served_files(product, folder / "skills")) == ["alpha/SKILL.md", "alpha/keep.log"]


GLOBS = r"""a b /a a/ /a/ a/b a/b/ * */ /* ** **/ **/a a/** a/**/ a/* a/*/ a/**/c.log */b *.log **/*.log /*.log c.* ?
[ab] [!a] [^a] [a-b]/ [[:alpha:]] [a a** **b a/**b A \#x #x \!x \a é ?? a//b ./a a\ / !"""
PATTERNS = (*GLOBS.split(), "a  ", "a/ ", " a", "x\\ ", "a\t", "a\r\r", "")


def test_ignore_rules_agree_with_git(tmp_path):
    folders = ["", "a", "b", "a/a", "a/b", "b/a"]
    names = [join(folder, name) for folder in folders for name in ("c.log", "d", "#x", "!x", "x ", "é")]
    names += ["b/b", "a/a/a", "a/b/a", "a/b/b"]
    repo, chance = Repo(tmp_path), random.Random(1)
    cases = [{"": [pattern]} for pattern in PATTERNS]
    for _ in range(120):
        lines = [chance.choice(["", "", "!"]) + pattern for pattern in chance.choices(PATTERNS, k=5)]
        cases.append({"": lines[:3], chance.choice(folders[1:]): lines[3:]})
    for number, case in enumerate(cases):
        rules = {join(folder, ".gitignore"): "\n".join(lines) for folder, lines in case.items()}
        write(tmp_path / str(number), dict.fromkeys(names, "") | rules)
    tree = FolderTree(str(tmp_path), "", Limits(), MemoryStore())

    def kept(folder, path):
        for name, entry in tree.children(folder).items():
            if not entry.ignored:
                yield from kept(entry, join(path, name)) if entry.kind == FOLDER else [join(path, name)]

    by_git = repo.git(
        "-c", "core.excludesFile=", "-c", "core.ignoreCase=false", "ls-files", "-oz", "--exclude-standard"
    )
    differences = set(by_git.split("\0")[:-1]) ^ set(kept(tree.root, ""))
    assert {str(cases[int(path.partition("/")[0])]): path for path in differences} == {}


def test_edits_show_with_no_poll_in_the_folder_and_in_a_linked_skill(product, tmp_path):
    linked = write(tmp_path / "checkout", {"SKILL.md": skill("linked")})
    folder = write(tmp_path / "folder", {**skills("alpha"), "linked": Link(str(linked))})
    session = product.serve(folder, *NO_POLL).session()
    (folder / "skills/alpha/SKILL.md").write_text(skill("alpha", "Follow those steps."))
    until(lambda: "those" in session.activate("alpha"))
    (linked / "SKILL.md").write_text(skill("linked", "Edited."))
    until(lambda: "Edited." in session.activate("linked"))
    shutil.rmtree(folder / "skills")
    until(lambda: session.names() == ["linked"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open for writing")
def test_a_file_that_is_held_open_is_not_published_half_written(product, tmp_path):
    folder = write(tmp_path / "folder", skills("alpha") | {f"broken-{number}/SKILL.md": "" for number in range(5)})
    session = product.serve(folder, *NO_POLL).session()
    with (folder / "skills/alpha/SKILL.md").open("w") as file:
        print(skill("alpha", "First half."), file=file, flush=True)
        write(folder, skills("beta"))
        until(lambda: "beta" in session.names())
        assert "Follow these steps." in session.activate("alpha")
        assert "may be stale: SKILL.md is still being written" in session.activate("alpha")
        assert "stale" not in session.activate("beta")
        file.write("Second half.")
    until(lambda: "Second half." in session.activate("alpha"))
    assert "stale" not in session.activate("alpha")


def test_a_folder_that_is_deleted_and_made_again_is_still_watched(product, tmp_path):
    folder = write(tmp_path / "built", skills("first"))
    session = product.serve(folder, *NO_POLL).session()
    for name in ("second", "third"):
        shutil.rmtree(folder)
        write(folder, skills(name))
        until(lambda: session.names() == [name], name)  # noqa: B023
        for edit in ("x", "y"):  # The first may still be met by a sync that the deletion started.
            write(folder, skills(edit))
            until(lambda: edit in session.names(), edit)  # noqa: B023


def test_flipped_links_are_followed_for_git_sync_and_kubernetes(product, tmp_path):
    def volume(stamp, name):
        return {f"{stamp}/{name}/SKILL.md": skill(name), name: Link(f"..data/{name}")}

    root = write(
        tmp_path / "git-sync", {**skills("one", under="rev1"), **skills("two", under="rev2"), "current": Link("rev1")}
    )
    whole = write(tmp_path / "whole", {**volume("..1", "three"), "..data": Link("..1")})
    mounted = write(
        tmp_path / "parent/five",
        {"..1/SKILL.md": skill("five"), "..data": Link("..1"), "SKILL.md": Link("..data/SKILL.md")},
    )
    server = product.serve(root / "current", f"{root}#:current", whole, mounted.parent, *NO_POLL)
    session = server.session()
    assert [source["skills"] for source in server.status()["sources"]] == [1, 1, 1, 1]
    assert "..1" not in session.activate("five")
    write(whole, volume("..2", "four"))
    write(mounted, {"..2/SKILL.md": skill("five", "Updated.")})
    for link, old, new in (
        (root / "current", "rev1", "rev2"),
        (whole / "..data", "..1", "..2"),
        (mounted / "..data", "..1", "..2"),
    ):
        flip(link, new)
        shutil.rmtree(link.with_name(old))
    until(lambda: sorted(name.split("/")[-1] for name in session.names()) == ["five", "four", "two", "two"])
    until(lambda: "Updated." in session.activate("five"))


def test_a_folder_that_vanishes_keeps_its_last_good_snapshot_and_holds_up_no_other(product, tmp_path):
    names = [f"skill-{number}" for number in range(60)]
    doomed, healthy = (
        write(tmp_path / "doomed", skills(*names, under=".")),
        write(tmp_path / "healthy", skills("alpha")),
    )
    server = product.serve(doomed, healthy, "--poll", "0.05")
    times = []
    for name in names:
        times.append(time.monotonic())
        shutil.rmtree(doomed / name)
        time.sleep(0.02)  # The pace of a slow disk: many polls fall inside this one deletion.
    if max(later - earlier for earlier, later in itertools.pairwise(times)) > SETTLE_SECONDS * 0.8:
        pytest.skip("this machine stalled for so long that the deletion looked finished")
    until(lambda: "is empty" in failure(server))
    doomed.rmdir()
    until(lambda: "cannot read the folder" in failure(server))
    write(healthy, skills("beta"))
    until(lambda: [source["skills"] for source in server.status()["sources"]][1] == 2)
    assert server.status()["sources"][0]["skills"] == len(names)
    write(doomed, skills("gamma"))
    until(lambda: sorted(server.session().names()) == ["alpha", "beta", "gamma"])


def test_a_wrong_folder_or_path_is_a_failure_and_a_folder_without_skills_is_not(product, tmp_path):
    folder = write(tmp_path / "folder", {"docs/README.md": "None yet.", "out": Link(str(tmp_path))})
    cases = {
        "none": (folder, 0),
        "address": ("git.example/org/skills", ["cannot read the folder", "https://"]),
        "file": (folder / "docs/README.md", ["give the folder that holds it"]),
        "path": (f"{folder}#:skills", ["not a folder", "docs"]),
        "out": (f"{folder}#:out", ["not a folder"]),
    }
    expect(product, cases)


def test_what_git_ignores_in_a_skill_is_no_skill_or_command_either_and_is_reported(product, tmp_path):
    files = {
        **skills("alpha", "installed"),
        ".gitignore": "out/\nlocal.md\ninstalled/\n",
        "skills/alpha/out/draft/SKILL.md": skill("draft"),
        "skills/alpha/out/.claude/commands/draft.md": "Draft.",
        "skills/alpha/work/.gitignore": "*",
        "skills/alpha/work/SKILL.md": skill("work"),
        "commands/local.md": "Local.",
    }
    folder = write(tmp_path / "folder", files)
    listed = product.json("list", folder)
    assert [one["name"] for one in listed["skills"] + listed["commands"]] == ["alpha", "installed"]
    left_out = ("skills/alpha/out", "skills/alpha/work/SKILL.md", "commands/local.md")
    assert codes(product, folder).items() >= dict.fromkeys(left_out, "file-ignored").items()
    write(folder, {".gitignore": ""})
    assert [one["name"] for one in product.json("list", folder)["commands"]] == ["draft", "local"]


def test_an_env_file_stays_out_as_a_link_and_as_an_editors_copy(product, tmp_path):
    files = {
        "alpha/SKILL.md": skill("alpha"),
        "alpha/#.env#": "secret",
        "alpha/settings": Link("../.env"),
        "alpha/absolute": Link(f"{tmp_path}/folder/.env"),
        ".env": Link("production"),
        "production": "secret",
    }
    assert list(served_files(product, write(tmp_path / "folder", files))) == ["alpha/SKILL.md"]
