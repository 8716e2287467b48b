"""What is decided while compiling is what Python decides."""

import enum
import math
import typing

import numpy as np
import pytest

import simtjit
from tests.support import bfloat16, define, kernel_of


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 1000


class Other(enum.IntEnum):
    LOW = 1


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(typing.NamedTuple):
    a: int
    b: int

    @property
    def is_even(self):
        return self.a == self.b


NAMES = {
    **{"math": math, "Level": Level, "Other": Other, "LEVEL": Level.HIGH, "LOW": Level.LOW, "NOTHING": None},
    **{"ZERO": 0, "HALF": 0.5, "TYPED": np.float32(0.5), "TYPED_ZERO": np.float32(-0.0), "WIDE": np.int64(3)},
    **{"LIST": [1, 2], "SAME": [1, 2], "TUPLE": (1, 2), "SET": {1, 2}, "TEXT": "relu", "DICT": {"a": 1, "b": 2}},
    **{"BY_DTYPE": {np.dtype("f4"): 7}, "BY_NAME": {"float32": 7}, "NAN": math.nan, "YES": np.True_},
    **{"BY_PAIR": {(np.dtype("f4"), 2): 7}},
    **{"EVEN": Pair(1, 1), "ODD": Pair(1, 2), "Access": Access, "LEVELS": [Level.LOW, Level.HIGH]},
}

EXPRESSIONS = """
NOTHING or 64**-0.5; HALF or 2; ZERO or 3; HALF and 3; ZERO and 3; NOTHING or ZERO or 5; (HALF and 0) or 7
TYPED or 2; TYPED_ZERO or 2; (NOTHING or TUPLE)[1]; len("" or TEXT); NOTHING or x[1]; HALF and x[1]
(() or None) is None
x.dtype == "float32"; x.dtype != "f4"; x.dtype == "int32"; x.dtype == "no such type"; "float32" == x.dtype
x.dtype == np.float32; np.dtype("f4") == x.dtype; x.dtype == float; out.dtype == x.dtype; n.dtype == int
x.dtype == None
x.dtype.kind == "f"; n.dtype.kind in "iu"; x.dtype.char == "f"; x.dtype.name == "float32"; x.dtype.itemsize
x.dtype.type is np.float32; x.dtype is out.dtype; x.dtype is np.dtype("f4"); x.dtype is np.int32; x[0].dtype == "f4"
x.dtype in ("float16", "float32"); x.dtype in [np.int8]; x.dtype in BY_DTYPE; (x.dtype, n.dtype) == (np.float32, "i8")
BY_DTYPE[x.dtype]; BY_DTYPE.get(x.dtype, 0); BY_NAME[x.dtype.name]; BY_NAME[str(x.dtype)]; np.finfo(x.dtype).bits
isinstance(x.dtype, np.dtype); np.dtype("f4") == "float32"; np.dtype("f4") is np.float32; np.dtype("f4").kind == "f"
LIST == [1, 2]; LIST == TUPLE; LIST[:1] == [1]; LIST + [3] == [1, 2, 3]; sorted(TUPLE) == LIST; tuple(LIST) == TUPLE
isinstance(LIST, list); isinstance(LIST, tuple); type(LIST) is list; LIST is LIST; LIST is SAME; TUPLE is TUPLE
str(LIST) == "[1, 2]"; f"{LIST}" == "[1, 2]"; LIST.index(2); [n for n in TUPLE] == LIST; (LIST, 1) == ([1, 2], 1)
SET == {2, 1}; {2} <= SET; {2} < {1, 2}; len(SET - {1}); max(SET); isinstance(SET, set); DICT.keys() == {"b", "a"}
"el" in TEXT; "" in TEXT; "a" in DICT; 3 not in SET; TEXT.startswith("re"); TEXT < "s"; NAN in (NAN,); NAN == NAN
1 if range(0) else 2; not range(3); range(0) == range(2, 2); len(range(1, 9, 3)); 2.0 in range(3); True in range(2)
max(3, 2.5) is 3; max(2**24 + 1, 0.5) - 2**24; min(NAN, 1); max("a", "b") == "b"; max(range(4)); max(DICT.values())
isinstance(LEVEL, Level); LEVEL is Level.HIGH; LOW is Other.LOW; LEVEL.value; LEVEL.name == "HIGH"; LEVEL == 1000
isinstance(WIDE, np.integer); isinstance(WIDE, int); isinstance(TYPED, np.floating); YES is True
isinstance(HALF, float)
round(2.5); -7 // 2; 7 % -2; 2**-1; pow(2, 5, 7); divmod(-7, 2)[1]; int(-2.7); math.floor(-0.5); True + True; 1 < 2 < 2
2**53 + 1 == float(2**53 + 1); 0.1 + 0.2 == 0.3; (300).bit_length(); any([0, 0.0]); all(()); sum(reversed(LIST))
(EVEN if n[0] else ODD).is_even; (EVEN if n[1] else ODD).is_even; EVEN.is_even; EVEN._replace(b=3).b
(True & True) is True; (True ^ True) is False; +True is True; isinstance(True | False, bool); len(range(True & True))
~YES; ~Access.READ; LEVELS[1] is Level.HIGH; LEVELS[0] is Level.HIGH; (3 & Access.WRITE) is Access.WRITE
x.dtype in {"float32"}; x.dtype in BY_NAME; x.dtype in {np.dtype("f4")}; x.dtype in {np.int8}
x.dtype in BY_DTYPE.keys(); (x.dtype, 2) in BY_PAIR; (x.dtype, 3) in BY_PAIR; BY_PAIR.get((x.dtype, 2), 0)
BY_PAIR[x.dtype, 2]; (n.dtype, 2) in BY_PAIR
x.dtype.type in {np.float32}; 1 if zip((), ()) else 2; bool(k for k in ()); not reversed(range(0))
"""


def in_a_kernel(expression, x, **names):
    with simtjit.options(engine="reference"):
        k = kernel_of("x, n, out", f"out[0] = {expression}", **NAMES, **names)
        k[1](x, np.arange(2), out := np.zeros(1, np.float32))
    return out[0]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("expression", [each for line in EXPRESSIONS.strip().splitlines() for each in line.split("; ")])
def test_an_expression_gives_pythons_answer(expression):
    x = np.array([1.5, 2.5], np.float32)
    expected = eval(expression, {**NAMES, "np": np, "x": x, "out": x, "n": np.arange(2)})
    np.testing.assert_equal(in_a_kernel(expression, x), np.float32(expected))


@pytest.mark.parametrize(
    "expression",
    [
        "x.dtype is np.float32",
        "type(x.dtype) is int",
        "(n[0], n[1]).count(1)",
        "len('%s' % (n[0],))",
        "1 if range(n[0]) else 2",
        "(-8) ** 0.5",
        "x.dtype in {np.float32}",
        "(x.dtype, 2) in {(np.float32, 2)}",
        "np.dtype('f4') in {np.float32: 1}",
        "reversed(TUPLE) == (2, 1)",
        "isinstance(zip(TUPLE), tuple)",
    ],
)
def test_what_would_not_be_pythons_answer_is_refused(expression):
    with pytest.raises(simtjit.CompileError):
        in_a_kernel(expression, np.ones(1, np.float32))


def test_a_dtype_is_the_same_inside_a_comprehension():
    found = in_a_kernel(
        "0; T = x.dtype; out[0] = sum([T == each for each in ('f4', np.float32, 'i4')])", np.ones(1, "f4")
    )
    assert found == 2


def test_a_dtype_compares_with_torchs():
    torch = pytest.importorskip("torch")
    tests = "x.dtype == torch.bfloat16", "x.dtype in (torch.half, torch.bfloat16)", "x.dtype is torch.bfloat16"
    for expression in (*tests, "x.dtype != torch.float32", "isinstance(x.dtype, torch.dtype)", "SIZES[x.dtype]"):
        for x in (torch.ones(1), torch.ones(1).bfloat16()):
            names = {"torch": torch, "SIZES": {torch.float32: 4, torch.bfloat16: 2}}
            assert in_a_kernel(expression, x, **names) == eval(expression, names | {"x": x})


def test_bfloat16_has_its_numpy_kind():
    assert in_a_kernel("x.dtype.kind == KIND", np.ones(1, bfloat16), KIND=np.dtype(bfloat16).kind)


@pytest.mark.usefixtures("engine")
def test_is_faults_if_two_parameters_are_one_array():
    k = kernel_of("x, y", "x[0] = 1 if x is y else 2")
    x = np.zeros(4, np.int32)
    k[1](x, x.copy())
    k[1](x, x[:2])
    assert x[0] == 2
    with pytest.raises(simtjit.KernelFault, match="they are one"):
        k[1](x, x)


def test_strict_code_keeps_the_vendors_rules():
    body = "out[0] = NOTHING or 5\nout[1] = 1 if LIST == (1, 2) and ZERO + 2 else 0\nout[2] = max(3, 2.5) / 2"
    kernel_of("out", body, strict=True, **NAMES)[1](out := np.zeros(3, np.float32))
    assert out.tolist() == [5, 1, 1.5]


def test_a_failing_property_is_reported_at_its_line():
    scope = define("class Broken:\n    size = property(lambda self: 1 // 0)")
    with pytest.raises(simtjit.CompileError, match="ZeroDivisionError"):
        in_a_kernel("broken.size", np.ones(1, np.float32), broken=scope["Broken"]())


def test_a_member_of_an_enumeration_is_itself_once_passed_on():
    is_high = define("def is_high(level):\n    return level is Level.HIGH", Level=Level)["is_high"]
    assert in_a_kernel("2 * is_high(LEVEL) + is_high(LOW)", np.ones(1, np.float32), is_high=is_high) == 2


@pytest.mark.parametrize("iterator", ["reversed(TUPLE)", "(k for k in TUPLE)", "reversed(range(n[1], 3))"])
def test_an_iterator_gives_its_items_once(iterator):
    def total(uses):
        lines = f"0\nitems = {iterator}\n" + uses.replace("SUM", "for k in items: out[0] += k")
        return in_a_kernel(lines, np.ones(1, np.float32))

    assert total("SUM") == total("if n[0]:\n    SUM\nelse:\n    SUM") == 3
    assert total(f"for _ in range(2):\n    items = {iterator}\n    SUM") == 6
    for uses in ("SUM\nSUM", "for _ in range(2):\n    SUM", "if n[1]:\n    SUM\nSUM"):
        with pytest.raises(simtjit.CompileError, match="`items` is an iterator"):
            total(uses)


def test_a_constant_bool_is_an_integer_as_in_python():
    body = "own = simt.local_array(ON & ON, np.int32)\nown[ON ^ ON] = 5\n"
    body += "out[max(0, ON)] = own[0] + simt.popcount(ON | ON)"
    kernel_of("out", body, ON=True)[1](out := np.zeros(3, np.int32))
    assert out.tolist() == [0, 6, 0]
