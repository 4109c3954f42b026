import json
import sys
from pathlib import Path

PRICES = {"tea": 4.50}


def label(item, settings):
    return f"{item}: {PRICES[item]:.2f} {settings['currency']}"


if __name__ == "__main__":
    print(label("tea", json.loads(Path(sys.argv[1]).read_text())))
