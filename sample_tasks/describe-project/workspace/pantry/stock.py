import csv
from collections import Counter


def load(path):
    have = Counter()
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            have[row["item"]] += int(row["amount"])
    return have
