import pytest

from simtjit.ir.builder import Builder
from simtjit.ir.nodes import Apply, Block, Constant, Memory, Program, Space, Threads, Value, constant
from simtjit.ir.operation import MalformedProgram, NoAttrs
from simtjit.ir.parameters import Parameters
from simtjit.ir.verify import verify
from simtjit.ops import OPS
from simtjit.passes.rewriter import Rewriter
from simtjit.support.dtypes import BF16, BOOL, FP16, FP32, HALF2, INT32, INT64, UINT32
from simtjit.support.errors import Position

HERE = Position("k.py", 1, 0, "", "k")
ARRAY = Memory("x", Space.GLOBAL, FP32)


def program_passing(dtype, leaks):
    root, inner = Block(), Block(values=[Value(INT64)])
    builder = Builder(root.body, HERE)
    with builder.inside(inner.body):
        total = builder.binary("add", constant(1, dtype), 2)
        builder.jump(inner, [total])
    root.body.statements.append(inner)
    builder.binary("add", total if leaks else inner.values[0], 1)
    builder.jump(root)
    return Program("k", builder.position, Parameters(), root, 1, {})


def test_a_value_leaves_its_region_only_by_a_jump_of_the_right_dtype():
    verify(program_passing(INT64, leaks=False))
    with pytest.raises(MalformedProgram, match="out of its scope"):
        verify(program_passing(INT64, leaks=True))
    with pytest.raises(MalformedProgram, match="do not match"):
        verify(program_passing(INT32, leaks=False))


def program_of(node, in_threads=True):
    root, threads = Block(), Threads(HERE, None, 32)
    for target in (threads, root):
        Builder(target.body, HERE).jump(target)
    root.body.statements.append(threads)
    (threads if in_threads else root).body.statements.append(node)
    return Program("k", HERE, Parameters(), root, 1, {})


def node_of(op, operands, result, **attrs):
    values = tuple(Constant(dtype, 0) for dtype in operands)
    return Apply(OPS[op], values, result and Value(result), OPS[op].Attrs(**attrs), HERE)


@pytest.mark.parametrize(
    ("op", "operands", "result", "attrs"),
    [
        ("add", (INT32, FP32, INT64), BOOL, {}),
        ("add", (INT32, INT64), INT32, {}),
        ("add", (INT32, INT32), INT64, {}),
        ("add", (INT32,), INT32, {}),
        ("add", (INT32, INT32), None, {}),
        ("and", (FP32, FP32), FP32, {}),
        ("lt", (INT32, INT32), INT32, {}),
        ("select", (INT32, FP32, FP32), FP32, {}),
        ("exp", (INT32,), INT32, {}),
        ("bitcast", (FP16,), UINT32, {}),
        ("make_pair", (BF16, BF16), HALF2, {}),
        ("syncthreads", (), INT32, {}),
        ("load", (INT64,), INT32, {"memory": ARRAY}),
        ("load", (FP32,), FP32, {"memory": ARRAY}),
        ("load", (), FP32, {"memory": ARRAY}),
        ("store", (INT64, FP16), None, {"memory": ARRAY}),
        ("atomic_cas", (INT64, FP32), FP32, {"memory": ARRAY}),
        ("geometry", (), INT64, {"name": "thread"}),
        ("this_grid", (), None, {}),
    ],
)
def test_an_operation_is_held_to_its_signature(op, operands, result, attrs):
    node, builder = node_of(op, operands, result, **attrs), Builder(Block().body, HERE)
    with pytest.raises(MalformedProgram, match=f"`{op}`"):
        verify(program_of(node))
    with pytest.raises(MalformedProgram, match=f"`{op}`"):
        builder.apply(op, result, *node.operands, **attrs) if result else builder.effect(op, *node.operands, **attrs)


def test_an_operation_and_its_attributes_must_exist():
    builder = Builder(Block().body, HERE)
    with pytest.raises(MalformedProgram, match="no operation `ad`"):
        builder.apply("ad", INT32)
    with pytest.raises(MalformedProgram, match="no operation `ad`"):
        verify(program_of(Apply("ad", (), None, NoAttrs(), HERE)))
    with pytest.raises(TypeError, match="volatil"):
        builder.apply("load", FP32, constant(0, INT64), memory=ARRAY, volatil=True)
    with pytest.raises(MalformedProgram, match="attributes"):
        verify(program_of(Apply(OPS["geometry"], (), Value(INT64), {"name": "block"}, HERE)))


@pytest.mark.parametrize(
    "node",
    [
        node_of("lane_id", (), INT32),
        node_of("lanemask_lt", (), INT32),
        node_of("global_thread_idx", (), INT64),
        node_of("first_thread_idx", (), UINT32, axis=0),
        node_of("geometry", (), INT64, name="warp"),
        node_of("ramp", (INT64,) * 6, INT64),
        node_of("warp_shfl", (FP32, INT32, INT32), FP32),
        node_of("load", (INT64,), FP32, memory=Memory("own", Space.LOCAL, FP32, 4)),
    ],
    ids=lambda node: node.op.name,
)
def test_a_lanes_value_stays_out_of_scalar_code(node):
    verify(program_of(node))
    with pytest.raises(MalformedProgram, match="scalar code"):
        verify(program_of(node, in_threads=False))


def test_under_the_tests_a_faulty_pass_fails_at_once():
    class Faulty(Rewriter):
        def apply(self, node, operands):
            return super().apply(node, [operands[0], constant(1, INT64)])

    with pytest.raises(MalformedProgram, match="`add`"):
        Faulty(program_of(node_of("add", (INT32, INT32), INT32))).run()
