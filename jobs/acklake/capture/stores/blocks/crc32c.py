"""CRC-32C, which Python's library lacks. It is linear, so slices are summed side by side and then joined."""

import numpy as np
from numpy.typing import NDArray

_POLYNOMIAL = 0x82F63B78
_ALL = 0xFFFFFFFF
_SLICE = 256


def crc32c(content: bytes | bytearray) -> int:
    # Zeros in front change nothing while the register is zero. The usual start value goes into the first bytes.
    padding = -len(content) % _SLICE
    padded = np.frombuffer(bytearray(padding) + content, np.uint8)
    padded[padding : padding + 4] ^= 0xFF
    columns = np.ascontiguousarray(padded.reshape(-1, _SLICE).T)
    first, second, third, fourth = _PAST_A_SLICE
    crc = 0
    for part in _advanced(np.zeros(columns.shape[1], np.uint32), columns).tolist():
        crc = part ^ first[crc & 0xFF] ^ second[crc >> 8 & 0xFF] ^ third[crc >> 16 & 0xFF] ^ fourth[crc >> 24]
    return crc ^ _ALL ^ _ALL >> 8 * min(len(content), 4)


def _advanced(registers: NDArray[np.uint32], columns: NDArray[np.uint8]) -> NDArray[np.uint32]:
    for column in columns:
        registers = _PAST_A_BYTE.take(registers.astype(np.uint8) ^ column) ^ registers >> 8
    return registers


def _past_a_byte(register: int) -> int:
    for _ in range(8):
        register = register >> 1 ^ _POLYNOMIAL * (register & 1)
    return register


_PAST_A_BYTE = np.array([_past_a_byte(byte) for byte in range(256)], np.uint32)
# What each byte of a register becomes after a slice of zeros.
_PAST_A_SLICE: list[list[int]] = _advanced(
    np.array([[byte << shift for byte in range(256)] for shift in (0, 8, 16, 24)], np.uint32),
    np.zeros((_SLICE, 1), np.uint8),
).tolist()
