import unittest

from billsplit import split_evenly, with_tip


class BillTest(unittest.TestCase):
    def test_the_tip_is_rounded_to_the_nearest_cent(self):
        self.assertEqual(with_tip(1005, 10), 1106)

    def test_a_bill_that_divides_is_split_equally(self):
        self.assertEqual(split_evenly(900, 3), [300, 300, 300])

    def test_the_shares_add_up_to_the_bill(self):
        self.assertEqual(sum(split_evenly(1000, 3)), 1000)

    def test_nobody_cannot_pay(self):
        with self.assertRaises(ValueError):
            split_evenly(1000, 0)
