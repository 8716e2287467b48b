"""A built-in function that checks a launch's arguments and, if it is short, runs it, with no Python in between.

It follows a *plan*, an array of words that `launch_cache` makes from an earlier launch with the same types.
Whatever differs from the plan makes it give up before anything has run.
"""

from __future__ import annotations

import enum

from llvmlite import ir

from simtjit.backend.codegen import abi
from simtjit.ir.parameters import ArrayWords
from simtjit.support.dtypes import FP32, FP64, INT32, INT64, UINT8, UINT32
from simtjit.vector.code import POINTER, WORD, Code, Pointer, Unit
from simtjit.vector.reg import Reg, llvm_type

# The words of a plan. `ARGUMENT_WORDS` for each argument follow them, and then `GUARD_WORDS` for each guard.
ARGUMENT_COUNT, GUARD_COUNT, RECORD, FRAME, REPORT_BYTES, NONE, FALSE, TRUE, ARGUMENTS = range(9)
GUARDED, MASK, LOWEST, HIGHEST, GUARD_WORDS = range(5)
KIND, TYPE, PLACE, DETAIL, RANK, FLAGS, HAS_FIXED_SHAPE, ARGUMENT_WORDS = range(8)
# NumPy's array object, in words after the head that every object has.
DATA, DIMENSION_COUNT, DIMENSIONS, _STRIDES, _BASE, DESCRIPTOR, ARRAY_FLAGS = range(7)
CONTIGUOUS_AND_ALIGNED, WRITEABLE = 0x101, 0x400


class Kind(enum.IntEnum):
    ARRAY = 0  # `DETAIL` is the address of its dtype
    INT = 1
    FLOAT = 2
    BOOL = 3
    NUMPY_SCALAR = 4  # `DETAIL` is its size


def launcher_routine(unit: Unit) -> str:
    return unit.declare_routine(launch, POINTER, (POINTER, POINTER))


def launch(code: Code) -> None:
    """`(plan as bytes, arguments)`. It gives False if it refuses the arguments.

    If the plan has no frame, it only fills the record, and gives True. Otherwise it runs the blocks, and gives None, or
    the frame's reports as bytes if there are any.
    """
    _Launcher(code).emit()


class _Launcher:
    def __init__(self, code: Code) -> None:
        self.code, (plan, self.arguments) = code, code.function.args
        self.plan = Pointer(code, code.call("PyBytes_AsString", POINTER, plan), INT64)
        self.record, self.refused = (self.plan + RECORD).load_address(INT64), code.label("refused")

    def emit(self) -> None:
        code, plan = self.code, self.plan
        count = Reg(code, code.call("PyTuple_Size", WORD, self.arguments), INT64)
        self._expect(count.eq((plan + ARGUMENT_COUNT).load()))
        with code.count(count) as number:
            given = Pointer(code, code.call("PyTuple_GetItem", POINTER, self.arguments, number.value), INT64)
            self._take(given, plan + ARGUMENTS + number * ARGUMENT_WORDS)
        with code.count((plan + GUARD_COUNT).load()) as number:
            guard = plan + ARGUMENTS + count * ARGUMENT_WORDS + number * GUARD_WORDS
            bits = ((self.record + (guard + GUARDED).load()).load() & (guard + MASK).load()).bits()
            self._expect(bits.ge((guard + LOWEST).load().bits()) & bits.le((guard + HIGHEST).load().bits()))
        self._reset()
        with code.when((plan + FRAME).load().eq(0)):
            self._give(TRUE)
        self._run()
        code.at(self.refused)
        self._give(FALSE)

    def _expect(self, holds: Reg) -> None:
        self.code.leave_if(~holds, self.refused, likely=False)

    def _give(self, constant: int) -> None:
        result = (self.plan + constant).load_address(INT64).value
        self.code.call("Py_IncRef", ir.VoidType(), result)
        self.code.builder.ret(result)

    def _take(self, given: Pointer, wanted: Pointer) -> None:
        code, fields = self.code, given + abi.OBJECT_HEAD // 8
        kind, words = (wanted + KIND).load(), self.record + (wanted + PLACE).load()
        self._expect((fields + -1).load().eq((wanted + TYPE).load()))  # the head ends with the object's type
        with code.when(kind.eq(Kind.ARRAY)):
            self._take_array(fields, wanted, words)
        with code.when(kind.eq(Kind.INT)):
            overflow = code.buffer(0, INT32)
            words.store(Reg(code, code.call("PyLong_AsLongLongAndOverflow", WORD, given.value, overflow.value), INT64))
            self._expect(overflow.load().eq(0))
        with code.when(kind.eq(Kind.FLOAT)):
            double = Reg(code, code.call("PyFloat_AsDouble", llvm_type(FP64), given.value), FP64)
            words.store(double.to(FP32).bits())
        with code.when(kind.eq(Kind.BOOL)):
            words.store(Reg(code, code.builder.ptrtoint(given.value, WORD), INT64).eq((self.plan + TRUE).load()))
        with code.when(kind.eq(Kind.NUMPY_SCALAR)), code.count((wanted + DETAIL).load()) as place:
            (words.view(UINT8) + place).store((fields.view(UINT8) + place).load())

    def _take_array(self, array: Pointer, wanted: Pointer, words: Pointer) -> None:
        code, rank, flags = self.code, (wanted + RANK).load(), (wanted + FLAGS).load().to(UINT32)
        self._expect(
            (array + DESCRIPTOR).load().eq((wanted + DETAIL).load())
            & (array + DIMENSION_COUNT).view(INT32).load().to(INT64).eq(rank)
            & ((array + ARRAY_FLAGS).view(UINT32).load() & flags).eq(flags)
        )
        words.store((array + DATA).load())
        length_at, shape_at, strides_at = ArrayWords.starts(rank)
        length, sizes = code.cell(INT64, initial=1), (array + DIMENSIONS).load_address(INT64)
        with code.count(rank) as from_end:
            axis = rank - 1 - from_end
            size, word = (sizes + axis).load(), words + (axis + shape_at)
            self._expect(size.gt(0) & ((wanted + HAS_FIXED_SHAPE).load().eq(0) | size.eq(word.load())))
            word.store(size)
            (words + (axis + strides_at)).store(length.get())
            length.set(length.get() * size)
        (words + length_at).store(length.get())

    def _reset(self) -> None:
        (self.record + abi.NEXT_TICKET).store(self.code.constant(0, INT64))
        (self.record + abi.BLOCK_LIMIT).store((self.record + abi.GEOMETRY["blocks"]).load())

    def _run(self) -> None:
        code, record = self.code, self.record
        frame, size = (self.plan + FRAME).load_address(UINT8), (self.plan + REPORT_BYTES).load()
        state = code.cell(INT64, initial=abi.State.FREE)
        with code.count((record + abi.GEOMETRY["blocks"]).load()) as number, code.when(state.get().eq(abi.State.FREE)):
            (frame.view(INT64) + abi.BLOCK).store(number)
            state.set(abi.run_block(record, frame, number))
        (frame.view(INT64) + abi.STATE).store(state.get())
        with code.count(size - abi.HEAD_BYTES) as barrier:
            state.set(state.get() | (frame + abi.HEAD_BYTES + barrier).load().to(INT64))
        with code.when(state.get().eq(0)):
            self._give(NONE)
        reports = code.call("PyBytes_FromStringAndSize", POINTER, frame.value, size.value)
        with code.count(size) as place:
            (frame + place).store(code.constant(0, UINT8))
        code.builder.ret(reports)
