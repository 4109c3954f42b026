"""Split a bill among friends. Amounts are whole cents."""


def with_tip(total, percent):
    return total + (total * percent + 50) // 100
