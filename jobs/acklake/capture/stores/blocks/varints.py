"""Go's variable-length integers."""

from acklake.errors import FormatError


class Cursor:
    """Reads bytes from the front, and raises FormatError at their end."""

    def __init__(self, content: bytes, offset: int = 0) -> None:
        self.content = content
        self.offset = offset

    def take(self, size: int) -> bytes:
        if self.offset + size > len(self.content):
            raise FormatError("it ends too early")
        self.offset += size
        return self.content[self.offset - size : self.offset]

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise FormatError("a number in it is too long")
