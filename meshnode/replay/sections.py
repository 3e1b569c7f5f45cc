"""A section is some bytes under whichever standard compressor suits them. Its first byte says which."""

import bz2
import lzma
import zlib

from meshnode.replay import ReplayError

STORED, DEFLATE, BZIP2, LZMA, LZMA_DELTA = range(5)

# The slow compressors manage a few megabytes a second, and no column of inputs is this long.
MAX_THOROUGH_BYTES = 1 << 18
MIN_COMPRESSED_BYTES = 24
_SAMPLE_BYTES = 1 << 14
_SLOW_READ_PENALTY = 1.02  # the others unpack several times slower than deflate, so they must earn it
_RAW_DEFLATE = -15
_LZMA_CHAINS = {
    LZMA: [{"id": lzma.FILTER_LZMA2, "dict_size": MAX_THOROUGH_BYTES, "lc": 0, "pb": 0}],
}
_LZMA_CHAINS[LZMA_DELTA] = [{"id": lzma.FILTER_DELTA}, *_LZMA_CHAINS[LZMA]]


def deflate(data: bytes, level: int = 9, strategy: int = 0, known: bytes = b"") -> bytes:
    """`known` is text that the reader has too, and that `data` may quote for next to nothing."""
    compressor = zlib.compressobj(level, wbits=_RAW_DEFLATE, strategy=strategy, zdict=known)
    return bytes([DEFLATE]) + compressor.compress(data) + compressor.flush()


def shrink_quickly(data: bytes) -> bytes:
    """For a match in progress."""
    stored, sample = bytes([STORED]) + data, data[:_SAMPLE_BYTES]
    if len(data) < 8 * MIN_COMPRESSED_BYTES:
        return stored
    tried = deflate(sample, level=1)
    if len(tried) > 0.9 * len(sample):
        return stored
    return tried if sample == data else deflate(data, level=1)


def shrink(data: bytes) -> bytes:
    """For a finished recording. No compressor wins on every kind of column, so each gets a try."""
    if not MIN_COMPRESSED_BYTES <= len(data) <= MAX_THOROUGH_BYTES:
        return shrink_quickly(data)
    candidates = [bytes([STORED]) + data, deflate(data), deflate(data, strategy=zlib.Z_HUFFMAN_ONLY)]
    if min(map(len, candidates)) > 2 * MIN_COMPRESSED_BYTES:
        candidates.append(bytes([BZIP2]) + bz2.compress(data, 3))
        for method, chain in _LZMA_CHAINS.items():
            candidates.append(bytes([method]) + lzma.compress(data, lzma.FORMAT_RAW, filters=chain))
    return min(candidates, key=lambda each: len(each) * (1 if each[0] <= DEFLATE else _SLOW_READ_PENALTY))


class Expander:
    """Opens a stranger's sections, and refuses once they come to more than `limit_bytes`."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0

    def charge(self, size_bytes: int) -> None:
        self.used_bytes += size_bytes
        if self.used_bytes > self.limit_bytes:
            raise ReplayError(f"a part of it unpacks to more than the limit of {self.limit_bytes:,} bytes")

    def expand(self, section: bytes, known: bytes = b"") -> bytes:
        method, data = section[0], section[1:]
        room = self.limit_bytes - self.used_bytes + 1
        if method == DEFLATE:
            data = zlib.decompressobj(_RAW_DEFLATE, known).decompress(data, room)
        elif method == BZIP2:
            data = bz2.BZ2Decompressor().decompress(data, room)
        elif method in _LZMA_CHAINS:
            data = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_LZMA_CHAINS[method]).decompress(data, room)
        elif method != STORED:
            raise ValueError(f"no compression method has the number {method}")
        self.charge(len(data))
        return data


# What reading a damaged section, or a structure made of them, can raise. bz2 raises OSError.
DAMAGE = (ValueError, IndexError, OSError, zlib.error, lzma.LZMAError)
