"""What importing a large file costs, through the real command."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.figure import Figure
from cockpit.state.wording import size
from cockpit.store.importing import LARGEST_FILE

SIZE = 90_000_000
ROUNDS = 5
COCKPIT = (sys.executable, "-m", "cockpit")
# With one emoji, Python takes four bytes for each letter of a text.
LINE = "tests/test_rows.py::test_a_row_survives_a_round_trip PASSED 🎉\n"
# A child's peak starts from its parent's, so a small process stands between.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure() -> list[Figure]:
    huge = LINE * (SIZE // 3 // len(_json(LINE)))
    shapes = {
        "many small steps": (_command(LINE * 4), 0.37),
        "three huge results": (_command(huge), 0.5),
        "three huge messages": ({"source": "agent", "message": huge}, 1),
    }
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "run.json")
        for name, (step, share) in shapes.items():
            _write_trajectory(file, step, SIZE)
            figures.append(_peak(f"Peak memory for ATIF with {name}", file))
            # An export says some things twice, so a smaller source gives one of about the same size.
            _write_trajectory(file, step, SIZE * share)
            _cockpit("import", file)
            _cockpit("export", "last", "--format", "events", "-o", export := Path(folder, f"{share}.jsonl"))
            figures.append(_peak("The same as an events export", export))
        for name, (output, message) in {
            "many small steps": (LINE * 4, "Test it."),
            "three huge results": (huge, "Test it."),
            "three huge messages": ("", huge),
        }.items():
            _write_log(file, output, message)
            figures.append(_peak(f"Peak memory for a log of Claude Code with {name}", file))
        return figures + _refusals(file)


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def _command(output: str) -> dict[str, object]:
    call = {"tool_call_id": "a", "function_name": "bash", "arguments": {"command": "pytest -v"}}
    results = [{"source_call_id": "a", "content": output}]
    return {
        "source": "agent",
        "message": "Test it.",
        "tool_calls": [call],
        "observation": {"results": results},
    }


def _write_trajectory(file: Path, step: object, length: float) -> None:
    fields = _json(step)[1:]
    with file.open("wb") as out:
        out.write(b'{"agent": {"name": "bench", "version": "1"}, "steps": [')
        for n in range(round(length / (len(fields) + 20))):
            out.write(b'%b{"step_id": %d, %b' % (b"," if n else b"", n + 1, fields))
        out.write(b"]}")


def _write_log(file: Path, output: str, message: str) -> None:
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "pytest -v"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": output}
    turns = {"assistant": [{"type": "text", "text": message}, call], "user": [result]}
    step = b"".join(_json({"type": who, "message": {"content": said}}) + b"\n" for who, said in turns.items())
    with file.open("wb") as out:
        out.writelines([step] * round(SIZE / len(step)))


def _cockpit(*arguments: object) -> None:
    subprocess.run([*COCKPIT, *map(str, arguments)], check=True, capture_output=True)


def _peak(name: str, file: Path) -> Figure:
    start = time.perf_counter()
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", PEAK, *COCKPIT, "import", file]))
    length, seconds = file.stat().st_size, time.perf_counter() - start
    return Figure(name, peak / length, "×", 5, f"{size(peak)} against {size(length)}, in {seconds:.0f} s")


def _refusals(file: Path) -> list[Figure]:
    """From the command's start to its exit."""
    file.write_bytes(b'{"steps": ' + b"[" * SIZE)
    command = [*COCKPIT, "import", str(file)]
    figures = [_refusal("90 MB of nesting", command, "nested too deeply")]
    file.write_bytes(b"{")
    os.truncate(file, LARGEST_FILE + 1)
    figures.append(_refusal("a file past the limit", command, "larger than the limit"))
    endless = """{ echo {; cat /dev/zero; } | "$@" import /dev/stdin"""
    return [
        *figures,
        _refusal("an endless pipe", ["sh", "-c", endless, "sh", *COCKPIT], "larger than the limit"),
    ]


def _refusal(name: str, command: list[str], cause: str) -> Figure:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        ended = subprocess.run(command, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        assert cause in ended.stderr, ended
    return Figure(f"Refusing {name}", statistics.median(times), "s", 1, f"{max(times):.2f} s at worst")
