"""Split a bill among friends. Amounts are whole cents."""

import sys


def with_tip(total, percent):
    return total + (total * percent + 50) // 100


def split_evenly(total, people):
    """What each person pays. No two shares differ by more than a cent."""
    if people < 1:
        raise ValueError("someone has to pay")
    share = total // people
    return [share] * people


if __name__ == "__main__":
    total, percent, people = map(int, sys.argv[1:])
    for share in split_evenly(with_tip(total, percent), people):
        print(f"{share / 100:.2f}")
