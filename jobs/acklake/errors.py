"""The errors that users see."""


class AcklakeError(Exception):
    """A failure that the user can fix. The message is one line: the cause, then the fix."""


class PartlyDone(AcklakeError):
    """Trying again would repeat the part that worked."""


class FormatError(ValueError):
    """Input that is not what it should be. The message is one line, and quotes no payload or secret."""
