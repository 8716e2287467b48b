"""Messages name only things that exist, and that the code they are about may use."""

import ast
import functools
import math
import operator
import re
from pathlib import Path

import numpy as np
import pytest

import simtjit
import simtjit.language as pl
from simtjit import asc, simt
from simtjit.frontend.python.unimplemented import Unimplemented
from simtjit.ops import OPS
from simtjit.support.settings import OPTIONS
from tests.support import define, kernel_of

ROOT = Path(__file__).parents[1]
SPACES = {"simt": simt, "pl": pl, "asc": asc, "simtjit": simtjit, "np": np, "math": math}
HOLE = "\0"  # for a field of an f-string


def missing_from(text):
    quoted = " ".join(re.findall(r"`([^`]*)`", text))
    for space, path in re.findall(rf"(?<![\w.])({'|'.join(SPACES)})((?:\.\w+)+)(?![\w*{HOLE}])", quoted):
        found = functools.reduce(lambda owner, name: getattr(owner, name, None), path.split(".")[1:], SPACES[space])
        if found is None or isinstance(found, Unimplemented):
            yield space + path
    yield from (page for page in re.findall(r"docs/[\w-]+\.md", text) if not (ROOT / page).exists())
    yield from (name for name in re.findall(r"`(\w+)` option", text) if name not in OPTIONS)


def texts_in(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    joined = [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr)]
    pieces = {piece for node in joined for piece in node.values}
    pieces |= {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings name private modules
    yield from (
        "".join(getattr(p, "value", "") if isinstance(p, ast.Constant) else HOLE for p in n.values) for n in joined
    )
    plain = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in pieces)
    yield from (each for each in plain if isinstance(each, str))


def test_the_audit_notices_what_does_not_exist():
    text = "use `simt.add`, `pl.simt.cast(x)`, `pl.nothing`, the `speed` option or docs/none.md"
    assert list(missing_from(text)) == ["simt.add", "pl.nothing", "docs/none.md", "speed"]


def test_every_text_in_the_source_names_what_exists():
    paths = (ROOT / "simtjit").rglob("*.py")
    assert [(path.name, name) for path in paths for text in texts_in(path) for name in missing_from(text)] == []


def test_the_docstrings_that_are_built_name_what_exists():
    docs = [
        getattr(space, name).__doc__ or ""
        for space in (simt, asc)
        for name in vars(space)
        if name[0] != "_" or name[1] == "_"
    ]
    assert [name for text in docs for name in missing_from(text)] == []


def refusal(kernel):
    with pytest.raises(simtjit.CompileError) as caught:
        kernel[1](np.ones(2, np.float32))
    return str(caught.value)


@pytest.mark.parametrize("strict", [False, True])
def test_a_librarys_function_is_never_traded_for_one_that_does_not_exist(strict):
    class Foreign:
        __call__ = staticmethod(abs)

    k = kernel_of("x", "x[0] = foreign(x[0])", strict, foreign=(foreign := Foreign()))
    for foreign.__name__ in OPS:
        advice = refusal(k).partition("help: ")[2]
        assert advice and list(missing_from(advice)) == []


def outer_kernel(statement):
    return define(f"@pl.jit()\ndef k(x: pl.Tensor[[2], pl.DT_FP32]):\n    {statement}", math=math)["k"]


def test_advice_is_in_the_words_of_its_level():
    assert "Python's operators" in refusal(kernel_of("x", "x[0] = operator.add(x[0], 1)", True, operator=operator))
    assert "with `simt.cast`" in refusal(kernel_of("x", "x[0] = x[0] & 1"))
    assert "with `pl.simt.cast`" in refusal(kernel_of("x", "x[0] = x[0] & 1", strict=True))
    assert "with `pl.astype`" in refusal(outer_kernel("x[0] = x[0] & 1"))
    assert "simt" not in refusal(outer_kernel("x[0] = math.exp(x[0])")).partition("help: ")[2]
    assert "`pl.system.bar_all`" in refusal(kernel_of("x", "pl.system.bar_all()", strict=True))


def test_a_foreign_dtype_is_named():
    torch = pytest.importorskip("torch")
    advice = refusal(kernel_of("x", "x[0] = pl.simt.cast(x[0], torch.bfloat16)", strict=True, torch=torch))
    assert "not `torch.bfloat16`" in advice and "`pl.DT_FP32`" in advice
    assert "not `numpy.float16`" in refusal(kernel_of("x", "x[0] = pl.simt.cast(x[0], np.float16)", strict=True))
