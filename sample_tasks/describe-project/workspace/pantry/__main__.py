import sys
from pathlib import Path

from . import menu, stock

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "data")
short = menu.needs(folder / "menu.json") - stock.load(folder / "stock.csv")
for item, amount in sorted(short.items()):
    print(f"{item}: {amount}")
