"""Makes the plan with which `codegen.fast_launch` repeats a launch for new arguments of the same types."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from simtjit.backend.codegen import abi
from simtjit.backend.codegen import fast_launch as words
from simtjit.backend.codegen.fast_launch import Kind
from simtjit.backend.executor.engine import WORK_PER_WORKER, Compiled, LaunchRecord, Run
from simtjit.backend.executor.worker_frames import WorkerFrames
from simtjit.backend.jit import loader
from simtjit.execution.launch import Launch, Outcome
from simtjit.ir.parameters import ArrayParameter
from simtjit.passes.classifier import Guard
from simtjit.support.dtypes import BOOL, FP32, DType, from_numpy
from simtjit.support.settings import setting
from simtjit.vector.code import routine_name

WORK_BETWEEN_CREDITS = 1 << 26
_TAKES_ONE_OBJECT = 0x8  # METH_O

Credit = Callable[[Launch, float], bool]  # takes note of work, and says whether such launches have earned a better copy


class _Method(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Plan:
    """`run(arguments)` gives False if they do not fit the plan, None after a launch with nothing to report."""

    run: Callable[[tuple[Any, ...]], Any]

    def outcome(self, reports: Any) -> Outcome:
        """Return the meaning of anything else that `run` gave."""
        raise NotImplementedError


class _ShortPlan(Plan):
    """The launch holds the GIL from start to end, so it needs no other lock."""

    def __init__(self, compiled: Compiled, launch: Launch, wanted: _Wanted) -> None:
        self._compiled, self._record, self._wanted = compiled, LaunchRecord(compiled, launch, 1), wanted
        self.run = wanted.bound(self._record, compiled.spare_frame.address, compiled.spare_frame.report_bytes)

    def outcome(self, reports: bytes) -> Outcome:
        frames = WorkerFrames(self._compiled.layout, 1)
        frames.bytes[0, : len(reports)] = np.frombuffer(reports, np.uint8)
        return Outcome(list(frames.faults()), frames.late_barriers(), [])


class _LongPlan(Plan):
    """A long launch pushes Python's own code out of the CPU's caches, so there too it pays to run little of it."""

    def __init__(self, compiled: Compiled, launch: Launch, wanted: _Wanted, credit: Credit, work: float) -> None:
        prepared = Run(compiled, launch)
        self._idle, self._wanted, self._fill = [prepared], wanted, wanted.bound(prepared.record, 0, 0)
        self.run, self._credit = self._run, credit
        self._period = self._left = int(1 + WORK_BETWEEN_CREDITS / max(work, WORK_PER_WORKER))

    def _run(self, arguments: tuple[Any, ...]) -> Any:
        try:
            prepared = self._idle.pop()
        except IndexError:  # another thread has it, or an earlier launch left its frames marked
            return False
        if prepared.launch.workers != setting("workers") or not self._fill(arguments):
            return False
        prepared.drive()
        if any(worker.has_reports() for worker in prepared.workers):
            return prepared.outcome()
        self._left -= 1
        if not self._left:  # the last launch stands for all since the last credit
            self._left, last = self._period, prepared.launch._replace(words=prepared.record.words[abi.PARAMETERS :])
            if self._credit(last, prepared.work(self._period)):
                return None
        self._idle.append(prepared)
        return None

    def outcome(self, reports: Outcome) -> Outcome:
        return reports


class _Wanted(NamedTuple):
    descriptions: list[int]
    pinned: list[Any]  # the types and dtypes whose addresses those hold
    guards: Sequence[Guard]

    def bound(self, record: LaunchRecord, frame: int, report_bytes: int) -> Callable[[tuple[Any, ...]], Any]:
        head = [len(self.pinned), len(self.guards), record.address, frame, report_bytes, id(None), id(False), id(True)]
        guards = (word for place, *rest in self.guards for word in (abi.PARAMETERS + place, *rest))
        return _builtin()(np.array([*head, *self.descriptions, *guards], np.uint64).tobytes())


def plan_for(
    compiled: Compiled,
    launch: Launch,
    arguments: Sequence[tuple[int, Any]],
    guards: Sequence[Guard],
    credit: Credit,
    work: float,
) -> Plan | None:
    """`arguments` has each parameter's number and its object, in the order in which later launches give them."""
    if "fast_launch" in compiled.recipe.disabled:
        return None
    is_short = compiled.layout.work * launch.grid.block_count < WORK_PER_WORKER
    if compiled.takes_turns or compiled.prints or (launch.timeout and not is_short) or not _objects_are_as_expected():
        return None
    wanted = _Wanted([], [], guards)
    for number, given in arguments:
        parameter = compiled.program.parameters[number]
        if isinstance(parameter, ArrayParameter):
            found = _array(given, parameter, parameter.memory in compiled.written)
        else:
            found = _scalar(given, parameter.value.dtype)
        if found is None:
            return None
        wanted.pinned.append((type(given), getattr(given, "dtype", None)))
        place = compiled.program.parameters.places[parameter.words[0]]
        wanted.descriptions.extend([found[0], id(type(given)), abi.PARAMETERS + place, *found[1:]])
    return _ShortPlan(compiled, launch, wanted) if is_short else _LongPlan(compiled, launch, wanted, credit, work)


def _array(given: Any, array: ArrayParameter, is_written: bool) -> list[int] | None:
    if type(given) is not np.ndarray or not given.flags.c_contiguous or given.ndim != len(array.shape):
        return None
    if from_numpy(given.dtype) is not array.memory.dtype or given.dtype.alignment != given.itemsize:
        return None
    flags = words.CONTIGUOUS_AND_ALIGNED | words.WRITEABLE * is_written
    return [Kind.ARRAY, id(given.dtype), given.ndim, flags, array.is_flat]


def _scalar(given: Any, dtype: DType) -> list[int] | None:
    if type(given) is int and dtype.integer and -(2**63) <= given < 2**63:
        return [Kind.INT, 0, 0, 0, 0] if dtype.bits < 64 or dtype.signed else None
    if (type(given) in (float, np.float64) and dtype is FP32) or (type(given) is bool and dtype is BOOL):
        return [Kind.FLOAT if dtype is FP32 else Kind.BOOL, 0, 0, 0, 0]
    if isinstance(given, np.number) and type(given).__module__ == "numpy" and from_numpy(given.dtype) is dtype:
        return [Kind.NUMPY_SCALAR, dtype.size, 0, 0, 0]
    return None


@functools.cache
def _objects_are_as_expected() -> bool:
    """The routine reads objects' fields in place, and counts on the GIL to keep launches off each other's frame."""
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return False
    array, scalar = np.zeros((3, 5), np.int32), np.int64(77)
    kind, *fields = (ctypes.c_uint64 * 8).from_address(id(array) + abi.OBJECT_HEAD - 8)
    return (
        "t" not in getattr(sys, "abiflags", "")
        and (kind, fields[words.DATA], fields[words.DESCRIPTOR]) == (id(np.ndarray), array.ctypes.data, id(array.dtype))
        and (fields[words.DIMENSION_COUNT] % 2**32, fields[words.ARRAY_FLAGS] % 2**32) == (2, array.flags.num)
        and ctypes.c_int64.from_address(id(scalar) + abi.OBJECT_HEAD).value == scalar
    )


@functools.cache
def _builtin() -> Callable[[bytes], Any]:
    """Return a function that binds the routine to a plan. A call through ctypes would cost more than the launch."""
    method = _Method(b"launch", loader.address_of(routine_name(words.launch)), _TAKES_ONE_OBJECT, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))  # built-in functions point into it until the very end
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    create = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda plan: create(ctypes.addressof(method), plan, None)
