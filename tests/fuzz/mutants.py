"""Damages the worked kernels at random. Each must then compile, or be refused with a `CompileError`."""

import ast
import copy
import functools
import random
import sys
import traceback
import warnings
from dataclasses import is_dataclass
from pathlib import Path

import simtjit
from simtjit.runtime.kernel import Kernel
from tests.support import define
from tests.test_kernels import SMALL_SIZES

FOLDER = Path(__file__).parents[2] / "kernels"
EXPRESSIONS = """
    0; -1; 33; 2**64; -2**63; 1e400; 1j; 'text'; b''; None; ...; True; (); []; {}; {1}; (_, _); [_]; {_: _}; *_; _[_]
    _[:]; _[_, _]; _(); _(_); _(x=_); _(**_); _.x; _.shape; _.dtype; _.size; -_; ~_; not _; _ @ _; _ ** _; _ << _
    _ // _; _ / _; _ % _; _ and _; _ < _ < _; _ is _; _ in _; _ if _ else _; lambda: _; (w := _); f'{_}'; f'{_!r:{_}}'
    [_ for w in _]; range(_); range(_, _, _); len(_); min(_); max(_, _); abs(_); int(_); float(_); bool(_); round(_)
    sum(_); zip(_, _); enumerate(_); reversed(_); tuple(_); print(_); divmod(_, _); isinstance(_, _); np.float16(_)
    np.uint8(_); np.float64(_); np.dtype(_); np; simt; pl; simt.lane_id; simt.shared_array(_, _)
    simt.local_array(_, np.int8); simt.cast(_, _); simt.warp_shfl(_, _); simt.atomic_add(_, _); simt.thread_idx()
    simt.this_grid(); pl.range(_); asc.make_float2(_, _); asc.make_half2(_, _); asc.threadIdx
    _[_:_]; _[::_]; _[_, None]; _[..., _:]; _.T; _.flat; _.reshape(_, _); _.ravel(); _.view(_); _.view(np.int8); _.sum()
    _.astype(_); [_] * _; list(_); sorted(_); map(_, _); max(_, key=_); any(_ for w in _); sum(w for w in _ if _)
    _.pop(); _.bit_count(); [simt.local_array(_, np.int8) for w in _]; min(_, default=_); np.where(_, _, _)
    (lambda w: _)(_); np.clip(_, _, _); np.sqrt(_); np.sum(_); np.round(_, _); type(_); simt.dynamic_shared_array(_)
"""
STATEMENTS = """
    pass; break; continue; return; return _; assert _, _; del w; w = _; w: _ = _; w: _; w += _; w, v = _; *w, = _
    (_)[_] = _; (_).x = _; (_)[_] += _; global g; import os; raise _; yield _; if _: S; while _: S; for w in _: S
    for w, v in _: S; while True: S; for w in range(_): S; for w in (_, _): S; with _: S; def w(): S; class w: S
    simt.syncthreads(); breakpoint(_); (_).append(_); (_)[:] = _; (_)[_:] += _; w, *v = _; (_).total = _; nonlocal w
"""
TEMPLATES = [
    [each.strip() for line in text.strip().splitlines() for each in line.split(";")]
    for text in (EXPRESSIONS, STATEMENTS)
]


class _Filler(ast.NodeTransformer):
    """In a template, `_` is any expression of the function and `S` the statement that is replaced."""

    def __init__(self, choose_expression, statement):
        self.choose_expression, self.statement = choose_expression, statement

    def visit_Name(self, node):
        return self.choose_expression() if node.id == "_" else node

    def visit_Expr(self, node):
        return self.statement if getattr(node.value, "id", "") == "S" else self.generic_visit(node)


def mutate(function, choices):
    nodes = [each for statement in function.body for each in ast.walk(statement)]
    expressions = [each for each in nodes if isinstance(each, ast.expr)] or [ast.Constant(0)]
    target = choices.choice(expressions + [each for each in nodes if isinstance(each, ast.stmt)] * 2)
    is_statement = isinstance(target, ast.stmt)
    template = ast.parse("_" if choices.random() < 0.3 else choices.choice(TEMPLATES[is_statement])).body[0]
    filler = _Filler(lambda: copy.deepcopy(choices.choice([*expressions, *[target] * 30 * (not is_statement)])), target)
    made = filler.visit(template if is_statement else template.value)

    class Replacer(ast.NodeTransformer):
        def visit(self, node):
            return made if node is target else self.generic_visit(node)

    Replacer().visit(function)


@functools.cache
def launches_of(name):
    """Return the name and arguments of each kernel that a worked example launches."""
    found, launch = {}, Kernel._launch

    def recording(kernel, sizes, args, kwargs):
        found.setdefault(kernel.name, args)
        return launch(kernel, sizes, args, kwargs)

    Kernel._launch = recording
    try:
        define((FOLDER / f"{name}.py").read_text(), __name__="kernels")["main"](SMALL_SIZES[name])
    finally:
        Kernel._launch = launch
    return found


def crash(seed):
    """Return a report if the mutant raises anything else. It is compiled, and not run."""
    choices = random.Random(seed)
    name = choices.choice(sorted(SMALL_SIZES))
    tree = ast.parse((FOLDER / f"{name}.py").read_text())
    on_device = [each for each in tree.body if isinstance(each, ast.FunctionDef) and not each.returns]
    for _ in range(choices.choice((1, 1, 1, 2, 3))):
        mutate(choices.choice(on_device), choices)
    try:
        with warnings.catch_warnings(record=True):
            scope = define(source := ast.unparse(ast.fix_missing_locations(tree)), __name__="kernels")
    except (SyntaxError, ValueError):  # Python itself refuses it
        return None
    try:
        for kernel, args in launches_of(name).items():
            own = (scope[type(each).__name__](**vars(each)) if is_dataclass(each) else each for each in args)
            assert scope[kernel].inspect(*own).llvm
    except simtjit.CompileError:
        pass
    except Exception:
        original = set(ast.unparse(ast.parse((FOLDER / f"{name}.py").read_text())).splitlines())
        changed = [line for line in source.splitlines() if line not in original]
        return "\n".join([f"seed {seed}, {name}:", *changed, traceback.format_exc(-2)])
    return None


if __name__ == "__main__":
    count, first = map(int, sys.argv[1:])
    for report in filter(None, map(crash, range(first, first + count))):
        print(report, flush=True)
