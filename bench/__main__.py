"""`python -m bench [TOPIC...]` prints each figure beside its target, and exits 1 if one misses it."""

import argparse
import importlib
import os
import platform
import sys
import tempfile
import traceback
from pathlib import Path

from bench.figure import Figure, Skipped


def topics() -> list[str]:
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in files if "\ndef measure(" in path.read_text(encoding="utf-8")]


def amount(value: float, unit: str) -> str:
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits}{unit}" if unit in ("×", "%") else f"{digits} {unit}"


def table(figures: list[Figure]) -> str:
    rows = [("Measure", "Value", "At most", "Holds", "Readings")]
    for figure in figures:
        target = holds = ""
        if figure.at_most is not None:
            target, holds = amount(figure.at_most, figure.unit), "yes" if figure.holds else "NO"
        rows.append((figure.name, amount(figure.value, figure.unit), target, holds, figure.detail))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def measure(topic: str) -> bool:
    """Whether nothing failed or missed its target. No topic sees the developer's config or sessions."""
    print(f"\n## {topic}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="cockpit-bench-", ignore_cleanup_errors=True) as home:
        os.environ["COCKPIT_HOME"] = home
        try:
            figures = importlib.import_module(f"bench.{topic}").measure()
        except Skipped as why:
            print(f"Skipped: {why}.", flush=True)
            return True
        except Exception:
            traceback.print_exc()
            return False
    print(table(figures), flush=True)
    return all(figure.holds for figure in figures)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of: {', '.join(topics())}")
    chosen = parser.parse_args().topics or topics()
    if unknown := set(chosen) - set(topics()):
        parser.error(f"no topic is named {min(unknown)}; there are {', '.join(topics())}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    failed = [topic for topic in chosen if not measure(topic)]
    if failed:
        print(f"\nMissed a target or did not finish: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
