import json
import sys
from pathlib import Path

PRICES = {"tea": 4.50}


def label(item, settings):
    price = PRICES[item] * (1 + settings["tax_rate"])
    return f"{item}: {price:.2f} {settings['currency']}"


if __name__ == "__main__":
    print(label("tea", json.loads(Path(sys.argv[1]).read_text())))
