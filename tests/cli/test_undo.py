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
