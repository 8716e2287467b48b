"""The card as a host program sees it: its memory and its launches. `runtime.c` is the other end of the socket."""

from __future__ import annotations

import bisect
import enum
import functools
import socket
import struct
import sys
from typing import Any

import numpy as np

from simtjit.cpp.arguments import DevicePointer, Extent, Packed
from simtjit.cpp.kernel import CppKernel
from simtjit.cpp.names import plain_name
from simtjit.cpp.source import CppSource, DeviceCode
from simtjit.execution.launch import bytes_at
from simtjit.frontend.source import Role
from simtjit.support.errors import Error, KernelFault
from simtjit.support.settings import setting
from simtjit.tools.sanitizer.unwritten import Allocation, allocation_of, is_sanitizing

INVALID_PARAMETER, BAD_ALLOCATION, CORE_EXCEPTION = 100000, 200000, 507035  # as in acl.h
ALIGNMENT, MESSAGE_BYTES = 512, 4096
FROM_HOST, TO_HOST, FAILED = 1, 2, 4
_HOST_SIDES = {0: FROM_HOST | TO_HOST, 1: FROM_HOST, 2: TO_HOST, 3: 0}  # by `aclrtMemcpyKind`
MAX_FREED, MAX_FREED_BYTES = 256, 1 << 28


class Request(enum.IntEnum):
    ALLOCATE = 0
    RELEASE = 1
    COPY = 2
    FILL = 3
    LAUNCH = 4
    CORES = 5


class _Refused(Exception):
    """It has the call's status, and a message."""


def _note_write(to: int, count: int, start: int | None = None) -> None:
    """For the sanitizer. What a copy from `start` on the device takes from unwritten bytes stays unwritten."""
    if target := allocation_of(to, count):
        source = start and allocation_of(start, count)
        target.doubts(to, count)[:] = source.doubts(start, count) if start and source else 0


class Device:
    def __init__(self, code: DeviceCode, channel: socket.socket) -> None:
        self._code, self._channel, self._count = code, channel, 0
        self._allocations: list[Extent] = []  # in rising order
        self._freed: list[Extent] = []  # kept for a while, so that a stale pointer leads to no new allocation
        self._kernel = functools.cache(self._find_kernel)
        self.has_failed = False

    def serve(self) -> None:
        """Answer until the program has gone."""
        try:
            while True:
                request, *words = self._words(5)
                try:
                    getattr(self, f"_{Request(request).name.lower()}")(*words)
                except _Refused as refused:
                    status, message = refused.args
                    self._send(status)
                    self._channel.sendall(
                        message.encode(errors="replace")[: MESSAGE_BYTES - 1].ljust(MESSAGE_BYTES, b"\0")
                    )
                else:
                    self._send(0)
        except (EOFError, ConnectionError):
            return

    def _receive_into(self, buffer: Any) -> Any:
        rest = memoryview(buffer)
        while rest:
            if not (count := self._channel.recv_into(rest)):
                raise EOFError
            rest = rest[count:]
        return buffer

    def _words(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self._receive_into(bytearray(8 * count)))

    def _send(self, *words: int) -> None:
        self._channel.sendall(struct.pack(f"{len(words)}Q", *words))

    def _pointer(self, address: int) -> DevicePointer:
        """A pointer may stand at the very end of its allocation."""
        place = bisect.bisect(self._allocations, address, key=lambda each: each.address)
        found = self._allocations[place - 1] if place else None
        return DevicePointer(address, found if found and address <= found.address + found.size else None)

    def _bytes(self, call: str, address: int, count: int) -> Any:
        if (found := self._pointer(address).allocation) is None:
            raise _Refused(INVALID_PARAMETER, f"{call}: {address:#x} is not in device memory")
        if (room := found.address + found.size - address) < count:
            raise _Refused(
                INVALID_PARAMETER,
                f"{call}: {count} bytes do not fit the {room} that the device allocation has from there",
            )
        return bytes_at(address, count)

    def _allocate(self, size: int, *_: int) -> None:
        try:
            owner = np.zeros(size + setting("allocation_slack") + 2 * ALIGNMENT, np.uint8) if size else None
        except (MemoryError, ValueError, OverflowError):
            owner = None
        address = 0 if owner is None else owner.ctypes.data + -owner.ctypes.data % ALIGNMENT
        self._send(address)
        if owner is None:
            raise _Refused(BAD_ALLOCATION if size else INVALID_PARAMETER, f"aclrtMalloc cannot allocate {size} bytes")
        self._count += 1
        made = Extent(address, size + setting("allocation_slack"), f"allocation {self._count}", owner=owner)
        if is_sanitizing():
            Allocation(owner, address, made.size)
        bisect.insort(self._allocations, made, key=lambda each: each.address)

    def _release(self, address: int, *_: int) -> None:
        found = self._pointer(address).allocation
        if found is None or found.address != address:
            raise _Refused(
                INVALID_PARAMETER, f"aclrtFree: aclrtMalloc did not give {address:#x}, or it is already free"
            )
        del self._allocations[bisect.bisect(self._allocations, address, key=lambda each: each.address) - 1]
        self._freed.append(found)
        while len(self._freed) > MAX_FREED or sum(each.size for each in self._freed) > MAX_FREED_BYTES:
            del self._freed[0]

    def _copy(self, to: int, start: int, count: int, kind: int) -> None:
        """The card goes by the addresses too. `kind` settles it where a host address looks like a device's."""
        found = sum(
            side for side, address in ((TO_HOST, to), (FROM_HOST, start)) if not self._pointer(address).allocation
        )
        declared = _HOST_SIDES.get(kind, found)
        hosts = found if found & ~declared and found != FROM_HOST | TO_HOST else declared
        try:
            target, source = (
                None if hosts & side else self._bytes("aclrtMemcpy", address, count)
                for side, address in ((TO_HOST, to), (FROM_HOST, start))
            )
        except _Refused as refused:
            self._send(FAILED)
            self._say(f"simtjit: warning: {refused.args[1]}")  # few programs look at the status
            raise
        self._send(hosts)
        if target is not None:
            _note_write(to, count, None if source is None else start)
        if target is not None and source is not None:
            target[:] = source
        elif target is not None:
            self._receive_into(target)
        elif source is not None:
            self._channel.sendall(source)

    def _fill(self, to: int, byte: int, count: int, _: int) -> None:
        self._bytes("aclrtMemset", to, count)[:] = byte
        _note_write(to, count)

    def _cores(self, *_: int) -> None:
        self._send(setting("cores"))

    def _find_kernel(self, unit: int, symbol: str) -> tuple[CppKernel, CppSource]:
        source = CppSource(self._code, unit, symbol)
        return CppKernel(source, lambda: self._allocations), source

    def _launch(self, unit: int, length: int, *_: int) -> None:
        symbol, slots = self._receive_into(bytearray(length)).decode(), self._words(9)
        known = self._code.modules[unit].functions
        symbol = (
            symbol
            if symbol in known
            else '"' + "".join(chr(each) if each < 128 else f"\\{each:02X}" for each in symbol.encode()) + '"'
        )
        sizes = [(each.by_value or each.type).size for each in known[symbol].parameters] if symbol in known else []
        self._send(len(sizes), *sizes)
        arguments = [Packed(bytes(self._receive_into(bytearray(size))), self._pointer) for size in sizes]
        try:
            if symbol not in known:
                raise Error(f"the kernel `{plain_name(symbol)}` has no device code")
            kernel, source = self._kernel(unit, symbol)
            brackets = (slots[0], slots[3]) if source.role is Role.OUTER else (slots[:3], slots[3:6], slots[6])
            kernel[brackets](*arguments)
        except Error as error:
            self.has_failed = True
            self._say(str(error))
            raise _Refused(
                CORE_EXCEPTION if isinstance(error, KernelFault) else INVALID_PARAMETER, str(error).partition("\n")[0]
            ) from None
        finally:
            sys.stdout.flush()

    def _say(self, text: str) -> None:
        sys.stdout.flush()
        print(text, file=sys.stderr, flush=True)
