"""Turns a fuzzer's bytes into choices, and choices into near misses of genuine messages."""

import json

import msgspec

EDGES = [0, 1, 2, 3, 63, 64, 255, 256, 60_000, 2**16, 2**31, 2**32 - 1, 2**52, 2**53, 2**62, 2**63, 2**64 - 1]
ODD_VALUES = [
    *EDGES,
    *(
        -1,
        -(2**53),
        -(2**62),
        -(2**63),
        None,
        True,
        False,
        0.5,
        1e308,
        "",
        "auto",
        "\0",
        "é" * 300,
        [],
        [[]],
        {},
    ),
    *(bytes(size) for size in (0, 1, 8, 32, 33, 64, 65)),
]


class Dice:
    """Once the bytes run out every roll is 0, which always means "leave it alone"."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def take(self, size):
        self._at += size
        return self._data[self._at - size : self._at]

    def below(self, limit):
        return int.from_bytes(self.take(1 if limit <= 256 else 3), "little") % limit

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def bend_bytes(self, data):
        at = self.below(len(data) + 1)
        return self.pick(
            [
                lambda: data[:at] + self.take(1) + data[at + 1 :],
                lambda: data[:at] + self.take(self.below(12)) + data[at + self.below(12) :],
                lambda: data[:at],
                lambda: data + data[at:],
                lambda: data[::-1],
                lambda: self.take(self.below(64)),
            ]
        )()

    def bend(self, tree):
        """A copy of some lists, dictionaries and values, with one thing changed. Mostly it keeps its type."""
        if self.one_in(12):
            return self.pick(ODD_VALUES)
        if isinstance(tree, dict | list | tuple) and tree:
            return self._bend_inside(tree)
        if isinstance(tree, bool):
            return not tree
        if isinstance(tree, int):
            near = tree + self.pick([1, -1, 2, -2, 7, 100, -100])
            return self.pick(EDGES) if self.one_in(2) else max(-(2**63), min(near, 2**64 - 1))
        if isinstance(tree, str):
            return self.bend_bytes(tree.encode()).decode(errors="replace")
        if isinstance(tree, bytes):
            return self.bend_packed(tree) if self.one_in(2) else self.bend_bytes(tree)
        return self.pick(ODD_VALUES)

    def bend_packed(self, data):
        """MessagePack, changed by structure if it parses."""
        try:
            tree = msgspec.msgpack.decode(data)
        except (ValueError, TypeError, OverflowError):
            return self.bend_bytes(data)
        return self.bend_bytes(data) if self.one_in(10) else msgspec.msgpack.encode(self.bend(tree))

    def bend_json(self, text):
        bent = json.dumps(self.bend(json.loads(text)), default=bytes.hex).encode()
        return self.bend_bytes(bent) if self.one_in(10) else bent

    def bend_struct(self, value):
        """A changed copy that its own decoder accepts, ready to be signed. Else the value itself."""
        try:
            return msgspec.msgpack.decode(self.bend_packed(msgspec.msgpack.encode(value)), type=type(value))
        except ValueError:
            return value

    def _bend_inside(self, tree):
        copy = dict(tree) if isinstance(tree, dict) else list(tree)
        places = list(copy) if isinstance(copy, dict) else range(len(copy))
        place, how = self.pick(places), self.below(16)
        if how == 15:
            del copy[place]
        elif how == 14:
            copy[place] = copy[self.pick(places)]
        elif how == 13 and isinstance(copy, list):
            copy[place:place] = [copy[place]] * self.pick([1, 1, 70])
        else:
            copy[place] = self.bend(copy[place])
        return copy
