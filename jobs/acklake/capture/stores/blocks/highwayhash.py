"""HighwayHash-64, the checksum of JetStream's files.

One message cannot be split, since each 32-byte packet depends on those before it. So many are hashed side by side,
a row of the state for each, and NumPy's cost per call is shared among them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Words = NDArray[np.uint64]

PACKET = 32
_WORD, _HALF = np.dtype("<u8"), np.dtype("<u4")
_SEEDS = np.array(
    [
        [0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3],
        [0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377],
    ],
    _WORD,
)
_ZIPPER = np.array([half + byte for half in (0, 16) for byte in (3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7)])
_CLOSING_ORDER = [5, 4, 7, 6, 1, 0, 3, 2]
_PACKETS_AT_ONCE = 8192


def highway_hash(key: bytes, message: bytes) -> bytes:
    """The checksum as it is stored: eight bytes, little-endian."""
    return highway_hashes(key, [message]).tobytes()


def highway_hashes(key: bytes, messages: Sequence[bytes]) -> Words:
    sizes = np.fromiter(map(len, messages), np.int64, len(messages))
    # Longest first, so that the messages which still have packets are always the first rows.
    order = np.argsort(-sizes, kind="stable")
    starts = (np.cumsum(sizes) - sizes)[order]
    packets, rests = np.divmod(sizes[order], PACKET)
    content = np.frombuffer(b"".join([*messages, bytes(PACKET)]), np.uint8)
    windows = sliding_window_view(content, PACKET)
    state = _first_state(key, len(messages))

    done = 0
    while rows := int(np.count_nonzero(packets > done)):
        until = min(int(packets[rows - 1]), done + max(1, _PACKETS_AT_ONCE // rows))
        _absorb(state[:, :rows], windows[starts[:rows] + PACKET * np.arange(done, until)[:, None]].view(_WORD))
        done = until

    uneven = np.flatnonzero(rests)
    state[:, uneven] = _with_rests(
        np.ascontiguousarray(state[:, uneven]), windows[(starts + PACKET * packets)[uneven]], rests[uneven]
    )
    for _ in range(4):
        _absorb(state, state[0].view(_HALF).take(_CLOSING_ORDER, axis=1).view(_WORD)[None])
    hashes = np.empty(len(messages), _WORD)
    hashes[order] = state[:, :, 0].sum(axis=0)
    return hashes


def _first_state(key: bytes, rows: int) -> Words:
    """Indexed by vector (v0, v1, mul0, mul1), message and lane."""
    words = np.frombuffer(key, _WORD)
    vectors = np.stack([_SEEDS[0] ^ words, _SEEDS[1] ^ (words >> np.uint64(32) | words << np.uint64(32)), *_SEEDS])
    return np.repeat(vectors[:, None], rows, axis=1)


def _absorb(state: Words, steps: Words) -> None:
    """Each step has one packet for each message. Nothing is allocated in the loop, which a large message spins."""
    v0, v1, mul0, mul1 = (vector.reshape(-1) for vector in state)
    low, high = np.empty_like(v0), np.empty_like(v0)
    mask, shift = np.full_like(v0, 0xFFFFFFFF), np.full_like(v0, 32)
    v0_bytes, v1_bytes, low_bytes = (words.view(np.uint8).reshape(-1, PACKET) for words in (v0, v1, low))
    for packet in steps.reshape(len(steps), len(v0)):
        v1 += packet
        v1 += mul0
        mul0 ^= np.multiply(np.bitwise_and(v1, mask, low), np.right_shift(v0, shift, high), low)
        v0 += mul1
        mul1 ^= np.multiply(np.bitwise_and(v0, mask, low), np.right_shift(v1, shift, high), low)
        v1_bytes.take(_ZIPPER, 1, low_bytes, "wrap")
        v0 += low
        v0_bytes.take(_ZIPPER, 1, low_bytes, "wrap")
        v1 += low


def _with_rests(state: Words, rests: NDArray[np.uint8], sizes: NDArray[np.int64]) -> Words:
    """Absorb each message's last 1 to 31 bytes."""
    counts = sizes.astype(_HALF)[:, None]
    state[0] += counts.astype(_WORD) * np.uint64(0x1_0000_0001)
    halves = state[1].view(_HALF)
    halves[:] = halves << counts | halves >> (32 - counts)
    rests[:, -1] = 0
    _absorb(state, np.take_along_axis(rests, _REST_LAYOUTS[sizes], axis=1).view(_WORD)[None])
    return state


def _rest_layout(size: int) -> list[int]:
    """Which byte of the rest goes to each place of the last packet. Byte 31 stands for zero."""
    whole = size - size % 4
    layout = [*range(whole), *[PACKET - 1] * (PACKET - whole)]
    if size >= 16:
        layout[28:] = range(size - 4, size)
    elif size > whole:
        layout[16:19] = whole, whole + (size - whole) // 2, size - 1
    return layout


_REST_LAYOUTS = np.array([_rest_layout(size) for size in range(PACKET)])
