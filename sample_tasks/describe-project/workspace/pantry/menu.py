import json
from collections import Counter


def needs(path):
    menu = json.loads(path.read_text())
    total = Counter()
    for meal in menu["week"]:
        total.update(menu["recipes"][meal])
    return total
