import unittest

from shop import label


class LabelTest(unittest.TestCase):
    def test_the_price_includes_tax(self):
        self.assertEqual(label("tea", {"currency": "EUR", "tax_rate": 0.2}), "tea: 5.40 EUR")
