"""The errors that users see, and the exit codes."""

from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    ERRORS_REMAIN = 1
    UNUSABLE = 2
    DIFFERENT = 3
    INTERNAL = 70
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class OnnxfixError(Exception):
    """Base of every deliberate error. The message names the cause and the next step."""

    exit_code = ExitCode.UNUSABLE


class InputError(OnnxfixError):
    """A model, log, cache or sample cannot be used."""


class UsageError(OnnxfixError):
    """An argument is wrong, or needs a package that is not installed."""


class OutputError(OnnxfixError):
    """A result could not be written. Whatever was there before is unchanged."""


class MismatchError(OnnxfixError):
    """The rewritten model computes something else, so it was not kept."""

    exit_code = ExitCode.DIFFERENT

    def __init__(self, message: str, culprit: str | None = None) -> None:
        super().__init__(message)
        self.culprit = culprit  # The name of the pass at fault.
