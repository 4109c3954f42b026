import re
from pathlib import Path

from tests.support.programs import needs


@needs("gzip")
def test_an_undo_that_cannot_put_a_file_back_keeps_its_archive_and_exits_1(
    cockpit, script, tmp_path, workspace
):
    (workspace / "big.dat").write_text("row\n" * 1000)
    (tmp_path / "small.toml").write_text("undo_file_size = 2000")
    options = ["--headless", "--mode", "auto", "--config", tmp_path / "small.toml"]
    assert cockpit("run", "Go.", *script("gzip big.dat; echo 1 > made"), *options).code == 0
    ran = cockpit("undo", "last", "--to", "1")
    assert ran.refused(1, "big.dat (it cannot be put back: it is larger than undo_file_size)")
    assert "big.dat.gz (it may hold the contents of big.dat)" in ran.out
    assert [path.name for path in workspace.iterdir()] == ["big.dat.gz"]


def test_build_output_is_one_line_and_prune_names_the_copies_that_it_leaves(cockpit, script, workspace):
    (workspace / "package.json").write_text("{}")
    install = "mkdir -p node_modules/x; touch node_modules/x/{1..30}.js; echo 1 > notes"
    assert cockpit("run", "Go.", *script(install), "--headless", "--mode", "auto").code == 0
    (workspace / "notes").write_text("mine")
    ran = cockpit("undo", "last", "--to", "1", "--force")
    assert ran.out.splitlines()[1:3] == [
        "  remove    notes",
        "  remove    build output in node_modules/: 32 paths",
    ]
    assert "Undo's copies in" in cockpit("prune", "--older-than", "0").out
    assert Path(re.findall(r"kept in (.+)", ran.out)[0], "notes").read_text() == "mine"


def test_diff_and_the_undo_of_parts(cockpit, script, workspace, monkeypatch):
    (workspace / "src").mkdir()
    file = workspace / "src/f"
    file.write_text(lines := "".join(f"{n}\n" for n in range(1, 41)))
    assert cockpit("diff").refused(2, "no session to show")
    edits = [f"sed -i s/^{n}$/w{n}/ src/f" for n in (2, 20, 38)]
    assert cockpit("run", "Go.", *script(*edits, "echo 1 > new"), "--headless", "--mode", "auto").code == 0

    def added():
        ran = cockpit("diff", "last")
        assert ran.code == 0
        return re.findall(r"^\+(\w+)", ran.out, re.M)

    assert cockpit("diff").out.startswith("diff --git a/new b/new\nnew file mode 100644\n")
    assert added() == ["1", "w2", "w20", "w38"]
    assert cockpit("undo", "last", "--only", "2").out.startswith("Undoing only #2:\n  merge     src/f\n")
    assert cockpit("undo", "last", "--only", "2").out == "There is nothing to undo of #2.\n"
    assert cockpit("undo", "last", "--path", "/workspace/src/f", "--hunk", "2").code == 0
    assert added() == ["1", "w2"]
    assert cockpit("undo", "last", "--revert").code == 0
    assert [record["undone"] for record in cockpit("export", "last").records] == [False, True, False, False]
    file.write_text(mine := file.read_text().replace("w2", "mine"))
    assert cockpit("undo", "last", "--path", "src/").refused(1, "src/f (the same or neighbouring lines")
    assert file.read_text() == mine
    for arguments, code, why in [
        (["--path", "nope"], 1, "has not changed nope"),
        (["--path", "../x"], 2, "outside the session's workspace"),
        (["--path", ""], 2, "empty"),
        (["--only", "9"], 2, "no command 9"),
        (["--only", "1", "--to", "1"], 2, "either"),
        (["--only", "1", "--hunk", "1"], 2, "needs --path"),
    ]:
        assert cockpit("undo", "last", *arguments).refused(code, why)
    monkeypatch.chdir("src")
    assert cockpit("undo", "last", "--path", "./f", "--force").code == 0
    assert (file.read_text(), added()) == (lines, ["1"])
