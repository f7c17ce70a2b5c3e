from shop.pricing import discount, shipping


def test_no_discount():
    assert discount("none") == 0


def test_already_failing():
    assert shipping(1) == 4
