"""What the client raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._types import Result


class PaddockError(Exception):
    """A request failed. `code` is the protocol's name for the kind of failure."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Unavailable(PaddockError):
    """The supervisor cannot be reached, or went away before it answered."""


class CallError(PaddockError):
    """A tool call ended without success. `result` is its whole answer."""

    result: Result

    def __str__(self) -> str:
        return self.result.explain()


class SandboxViolation(CallError):
    """A tool call failed because policy refused something."""
