"""The blocking client."""

from __future__ import annotations

import socket as sockets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from . import _wire
from ._operations import Calls, Operation, T, request
from ._types import ApprovalRequest, Json, Options, Result, StrPath


class Client:
    """Calls tools through the supervisor. Threads may share one client.

    Each call has a connection of its own, so an exception that interrupts a call also kills it.
    `approve` is asked each of Paddock's questions, and approves by returning True.
    """

    def __init__(
        self,
        options: Options | None = None,
        *,
        socket: StrPath | None = None,
        approve: Callable[[ApprovalRequest], bool] | None = None,
    ) -> None:
        self.socket = _wire.socket_path(socket)
        self._approve = approve
        self._calls = Calls(options or Options(), approve is not None)

    def run(
        self,
        command: str | Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout: float | None = None,
        approval_id: str | None = None,
        on_output: _wire.OnOutput | None = None,
    ) -> Result:
        """Runs a shell line, or a program and its arguments. A failure is in the result."""
        operation = self._calls.run(command, cwd, env, stdin, timeout, approval_id, on_output)
        return self._perform(operation)

    def call(self, tool: str, args: Mapping[str, Any], *, approval_id: str | None = None) -> Result:
        """Calls any tool by name. A failure is in the result."""
        return self._perform(self._calls.call(tool, args, approval_id))

    def read_text(self, path: StrPath) -> str:
        """A whole UTF-8 file. Raises `CallError`."""
        return self._perform(self._calls.read_text(path))

    def read_bytes(self, path: StrPath) -> bytes:
        """A whole file. Raises `CallError`."""
        return self._perform(self._calls.read_bytes(path))

    def write_file(self, path: StrPath, content: str | bytes, *, exclusive: bool = False) -> int:
        """Writes a whole file and returns its size. Raises `CallError`."""
        return self._perform(self._calls.write_file(path, content, exclusive))

    def list_files(self, path: StrPath = ".", *, recursive: bool = False) -> list[Json]:
        """Every entry's `name`, `type` and `size`. Raises `CallError`."""
        return self._perform(self._calls.list_files(path, recursive))

    def search_files(self, path: StrPath, pattern: str, *, glob: str | None = None) -> list[Json]:
        """Every matching line's `path`, `line` and `text`. Raises `CallError`."""
        return self._perform(self._calls.search_files(path, pattern, glob))

    def request(self, kind: str, payload: Mapping[str, Any] | None = None) -> Json:
        """Sends a message that names no call, such as `version` or `ps`. Raises `PaddockError`."""
        return self._perform(request(kind, payload))

    def _perform(self, operation: Operation[T]) -> T:
        pending = next(operation)
        while True:
            reply = self._exchange(pending)
            try:
                pending = operation.send(reply)
            except StopIteration as done:
                return cast(T, done.value)

    def _exchange(self, pending: _wire.Request) -> Json:
        opening = pending.opening()
        with sockets.socket(sockets.AF_UNIX) as connection, connection.makefile("rb") as lines:
            with _wire.reaching(self.socket):
                connection.connect(self.socket)
                connection.sendall(opening)
            while True:
                with _wire.reaching(self.socket):
                    line = _wire.whole(lines.readline())
                event = pending.receive(line)
                if isinstance(event, dict):
                    return event
                if event is not None and self._approve:
                    answer = _wire.answer(event, self._approve(event))
                    with suppress(OSError):  # The next read reports it.
                        connection.sendall(answer)
