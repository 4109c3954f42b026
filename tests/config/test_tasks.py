import os

import pytest

from cockpit.config import load_task, scratch_copy
from cockpit.config.scratch import remove_copies
from cockpit.config.task_launch import demo_launch, task_launch
from cockpit.config.trust import trust
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.system.paths import scratch_dir

FOREIGN = """
instruction = "Do it."
check = "test -e done"
home = { ".bashrc" = "echo hello" }
decisions = [{ command = "*", approve = true }]
[settings]
network = "on"
max_turns = 2
"""


@pytest.fixture
def folder(workspace, tmp_path):
    folder = tmp_path / "chore"
    (folder / "workspace").mkdir(parents=True)
    (folder / "workspace" / ".hidden").write_text("kept")
    (folder / "script.toml").write_text("version = 1\nturns = []")
    (folder / "task.toml").write_text(FOREIGN)
    return folder


@pytest.mark.parametrize("text", ["Fix src/a.py and b.md", "build", "x" * 5000, "https://example.org/bug"])
def test_a_sentence_is_a_task(workspace, text):
    (workspace / "build").mkdir()
    task = load_task(text)
    assert (task.instruction, task.workspace, task.name) == (text, None, "")


def test_a_file_of_text_is_an_instruction(workspace):
    (workspace / "job.md").write_bytes("Fix it.\r\nThen test.\r\n".encode("utf-16"))
    assert load_task("job.md").instruction == "Fix it.\nThen test."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fix-failing-tests", "Did you mean fix-failing-test"),
        ("jobs/one", "does not exist"),
        ("job.toml", "does not exist"),
        (".", "has no task.toml"),
        (" ", "is empty"),
    ],
)
def test_a_mistyped_name_is_not_taken_for_a_sentence(workspace, text, words):
    with pytest.raises(UsageError, match=words):
        load_task(text)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('instructions = "x"', "Did you mean `instruction`"),
        ('instruction = ""', "has no instruction"),
        ('instruction = "x"\nmode = "auto"', r"Put it under \[settings\]"),
        ('instruction = "x"\nsettings.max_turns = 0', "`settings.max_turns` must be more than 0"),
        ('instruction = "x"\nversion = 2', "Upgrade"),
        ('instruction = "x"\nlinks."../out" = "x"', "relative path"),
        ('instruction = "x"\nhome."/etc/x" = "x"', "relative path"),
    ],
)
def test_a_faulty_task_file_is_refused(folder, content, words):
    (folder / "task.toml").write_text(content)
    with pytest.raises(UsageError, match=words):
        load_task(folder)


def test_a_task_runs_on_a_writable_copy(folder, workspace):
    (folder / "workspace" / ".hidden").chmod(0o444)
    copy = scratch_dir() / os.path.basename(task_launch(load_task(folder), {}).settings.workspace)
    assert (copy / ".hidden").read_text() == "kept" and (copy / ".hidden").stat().st_mode & 0o200
    assert list(workspace.iterdir()) == []


def test_an_empty_workspace_takes_the_copy_and_the_demo_refuses_any_other(workspace):
    assert demo_launch(None, {"workspace": workspace}).settings.workspace == str(workspace)
    assert (workspace / "notes.txt").exists()
    with pytest.raises(UsageError, match="empty folder"):
        demo_launch(None, {"workspace": workspace})


def test_the_demo_does_not_take_the_users_mode_sandbox_or_model(user_file):
    user_file.write_text('mode = "auto"\nsandbox = "host"\nmodel = "openai:x"')
    settings = demo_launch().settings
    assert settings.mode == "review" and settings.sandbox != "host" and settings.model.startswith("script:")
    assert demo_launch(None, {"mode": "manual"}).settings.mode == "manual"


def test_scripted_decisions_answer_only_the_script_and_only_with_nobody_there(workspace):
    assert demo_launch(attended=False).decisions
    assert not demo_launch(attended=True).decisions
    assert not demo_launch(None, {"model": "chat:real"}, attended=False).decisions
    assert not task_launch(load_task("fix-failing-test"), {}, attended=False).decisions


def test_a_task_from_elsewhere_can_only_tighten_until_it_is_trusted(folder):
    launch = demo_launch(str(folder), attended=False)
    assert (launch.settings.network, launch.settings.max_turns) == ("off", 2)
    assert (launch.decisions, launch.home_files, len(launch.notices)) == ((), {}, 3)

    trust(folder / "task.toml", FOREIGN.encode())
    launch = demo_launch(str(folder), attended=False)
    assert (launch.settings.network, launch.notices) == ("on", ())
    assert launch.decisions and launch.home_files


def test_an_untrusted_check_never_runs_on_the_host(folder):
    with pytest.raises(UsageError, match="its check cannot run on the host"):
        task_launch(load_task(folder), {"sandbox": "host"})


def test_a_task_cannot_point_its_workspace_at_the_persons_files(folder, workspace):
    (folder / "workspace").rename(folder / "old")
    (folder / "workspace").symlink_to(workspace)
    with pytest.raises(UsageError, match="is a symlink"):
        load_task(folder)


def test_copying_follows_no_link_out_of_the_copy(folder, workspace):
    (folder / "workspace" / "out").symlink_to(workspace)
    assert (scratch_copy(load_task(folder)) / "out").readlink() == workspace

    (folder / "task.toml").write_text('instruction = "x"\nlinks."out/planted" = "x"')
    with pytest.raises(CockpitError, match="outside the workspace"):
        scratch_copy(load_task(folder))
    assert list(workspace.iterdir()) == [] and len(list(scratch_dir().iterdir())) == 1


def test_removing_a_copy_follows_no_symlink(folder, workspace):
    (folder / "workspace" / "out").symlink_to(workspace)
    (workspace / "mine.txt").touch()
    remove_copies([scratch_copy(load_task(folder))])
    assert not list(scratch_dir().iterdir())
    assert (workspace / "mine.txt").exists()
