from meshnode.buckets import Buckets
from meshnode.units import SECOND_NS


def test_each_key_has_its_burst_and_then_its_rate():
    buckets = Buckets(10, 3)
    assert [buckets.take("a", 0) for _ in range(4)] == [True, True, True, False]
    assert buckets.take("b", 0, 3) and buckets.ready_ns("a") == SECOND_NS // 10
    assert not buckets.take("a", SECOND_NS // 10, 2) and buckets.take("a", SECOND_NS // 10)


def test_an_overdraft_is_paid_back_however_many_other_keys_come():
    buckets = Buckets(10, 3)
    assert buckets.take("a", 0, 102, may_overdraw=True)
    for key in range(5000):
        buckets.take(key, key * SECOND_NS // 1000)
    assert buckets.ready_ns("a") == 10 * SECOND_NS and len(buckets._full_at_ns) < 1000
