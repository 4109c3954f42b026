"""The workspace and the home stand at their own paths, and nothing beside them is changed."""

import subprocess
from pathlib import Path

import pytest

from cockpit.protocol.values import Need
from cockpit.workspace.sandbox import filesystem
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.filesystem import can_hold_a_project
from tests.support.sandboxes import SANDBOXES, open_box


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_every_spelling_leads_to_the_real_path(kind, tmp_path, home):
    (workspace := home / "src/a, b: c\\\nd/shop").mkdir(parents=True)
    (link := home / "shop").symlink_to("src/a, b: c\\\nd/shop")
    (home / "notes.txt").write_text("private")
    async with open_box(kind, tmp_path, workspace=workspace, spellings=(link,)) as box:
        script = "pwd; cd /workspace; pwd -P; cd ~/shop; pwd -P; echo $HOME; touch made; ls ~"
        expected = "\n".join(map(str, (workspace, workspace, workspace, home, "shop", "src")))
        async with box.preview(script) as (run, capture):
            assert (capture.text.strip(), run.layout, (run.tree / "made").exists()) == (
                expected,
                "overlay",
                True,
            )
        assert await box.say(script) == expected
        assert box.sandbox.info.workspace_paths == (str(workspace), str(link), "/workspace")
    assert (workspace / "made").exists()


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_write_beside_the_project_fails(kind, tmp_path, home):
    (workspace := home / "src/team/shop").mkdir(parents=True)
    async with open_box(kind, tmp_path, workspace=workspace) as box:
        assert "Read-only file system" in (await box.run("echo x >../beside")).text
        assert kind == "docker" or "busy" in (await box.run("mv ~/src ~/moved")).text
        await box.say("touch ~/scratch made")
    assert sorted(path.name for path in home.rglob("*")) == ["made", "shop", "src", "team"]


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_workspace_that_collides_says_so_and_works(kind, tmp_path, home, monkeypatch):
    monkeypatch.setattr(filesystem, "_NEEDED_BY_PROGRAMS", (home / "bin",))
    (home / "a.txt").write_text("a")
    (home / ".env").write_text("TOKEN=x")
    async with open_box(kind, tmp_path, workspace=home) as box:
        assert await box.say("pwd; echo ~; cat a.txt .env") == "/workspace\n/home/agent\na"
        assert any(f"{home} collides" in caveat for caveat in box.sandbox.info.caveats)


def test_which_paths_collide():
    colliding = ["/", "/tmp", "/usr", "/usr/local", "/etc", "/var", "/proc/1", "/workspace/shop", "/run"]
    free = ["/usr/src/app", "/etc/nginx", "/srv", "/tmp/a", "/var/www", "/workspaces/shop", "/dev/shm/a"]
    assert [path for path in colliding + free if can_hold_a_project(Path(path))] == free


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_what_the_person_allows_is_there_for_the_next_command(kind, tmp_path, home):
    for name, text in {
        "lib/a.txt": "lib",
        "lib/.env": "TOKEN=lib",
        "out/old": "old",
        "shop/.env": "A=b",
    }.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    async with open_box(kind, tmp_path, workspace=home / "shop") as box:
        await box.say("echo kept >/tmp/kept; ! cat ../lib/a.txt; ! echo new >../out/new")
        await box.sandbox.allow(Need("read", str(home / "lib")))
        await box.sandbox.allow(Need("write", str(home / "out")))
        async with box.preview("cat ../lib/a.txt; touch ../out/previewed") as (_, capture):
            assert (capture.text[:3], "Read-only" in capture.text) == ("lib", True)
        await box.say("! touch ../out/by-read", read_only=True)
        script = "cat ../lib/a.txt ../lib/.env .env /tmp/kept; echo new >../out/new; ! touch ../lib/b 2>&-"
        assert await box.say(script) == "libkept"
        for path in ("lib/.env", "shop/.env"):
            await box.sandbox.allow(Need("secret", str(home / path)))
        assert await box.say("cat ../lib/.env .env") == "TOKEN=libA=b"
        for path in (home, tmp_path, box.spec.scratch, "/usr", home / "absent"):
            with pytest.raises(SandboxError, match="cannot be shown"):
                await box.sandbox.allow(Need("write", str(path)))
    assert sorted(path.name for path in (home / "out").iterdir()) == ["new", "old"]


async def test_the_machine_looks_as_it_does_in_the_terminal(tmp_path):
    script = "uname -n; dpkg -s bash | head -2; perl -e 'print scalar getpwuid $<'"
    outside = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, text=True, check=False).stdout
    async with open_box("local", tmp_path) as box:
        result = await box.run(f"{{ {script}; }} 2>/dev/null")
    assert (result.text, "/etc/shadow" in result.trace) == (outside, False)
