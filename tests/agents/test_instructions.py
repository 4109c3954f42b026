"""Which of a project's files of instructions the builtin agent is given."""

import pytest

from cockpit.agents.builtin.prompt import project_instructions


@pytest.mark.parametrize(
    ("files", "read"),
    [
        ({"AGENTS.md": "a", "CLAUDE.md": "c", "GEMINI.md": "g"}, ["AGENTS.md"]),
        ({"CLAUDE.md": "c", "GEMINI.md": "g"}, ["CLAUDE.md", "GEMINI.md"]),
        ({"AGENTS.md": " \n", "GEMINI.md": "g"}, ["GEMINI.md"]),
        ({"CLAUDE.md": "same", "GEMINI.md": "same"}, ["CLAUDE.md"]),
        ({}, []),
    ],
)
def test_other_agents_files_stand_in_for_a_missing_agents_md(tmp_path, files, read):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    expected = "\n\n".join(f"The project's {name}:\n\n{files[name]}" for name in read)
    assert project_instructions(tmp_path) == (expected, [])
