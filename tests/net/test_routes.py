from meshnode.net.routes import PROBE_EVERY_NS, STALE_NS, Routes
from meshnode.units import SECOND_NS


def rounds(seconds, *, is_busy, is_answered, crowding=1):
    """Keep a route up. Returns how many probes went, and when the route first counted as stale."""
    address, there, back, probes = ("127.0.0.1", 1), [], [], 0
    near = Routes(address, bytes(32), True, lambda packet, _: there.append(packet), 0)
    far = Routes(address, bytes(32), False, lambda packet, _: back.append(packet), 0)
    for now_ns in range(PROBE_EVERY_NS, seconds * SECOND_NS + 1, PROBE_EVERY_NS):
        if is_busy:
            near.heard_ns = now_ns
        near.keep_up(now_ns, crowding)
        probes += len(there)
        if there and is_answered(now_ns):
            far.receive(there[0], address, now_ns)
            near.receive(back.pop(), address, now_ns)
        there.clear()
        if near.is_stale(now_ns):
            return probes, now_ns
    return probes, None


def test_traffic_stands_in_for_most_probes():
    assert rounds(10, is_busy=False, is_answered=bool) == (50, None)
    assert rounds(10, is_busy=True, is_answered=bool) == (10, None)
    assert rounds(10, is_busy=True, is_answered=bool, crowding=2) == (5, None)
    assert rounds(10, is_busy=True, is_answered=bool, crowding=20) == (3, None)
    assert rounds(10, is_busy=False, is_answered=bool, crowding=20) == (50, None)


def test_a_route_that_works_only_inwards_goes_stale():
    _, stale_ns = rounds(10, is_busy=True, is_answered=lambda now_ns: now_ns < 3 * SECOND_NS)
    assert 3 * SECOND_NS < stale_ns <= 4 * SECOND_NS + STALE_NS
