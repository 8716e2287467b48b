import ast
import graphlib
from pathlib import Path

import simtjit

LAYERS = """
    vendor_errors errors dtypes cpus compiling public_names settings progress
    ir semantics vector ops frontend reference passes backend observing sanitizer profiler debugger runtime
    simt strict_simt outer language ascend asc host __init__ demo cli pytest_tools pytest_plugin __main__
""".split()  # noqa: SIM905


PACKAGE = Path(simtjit.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module, with_types):
    tree = ast.parse(MODULES[module].read_text(encoding="utf-8"))
    if not with_types:
        tree.body = [each for each in tree.body if not ast.unparse(each).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("simtjit"):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in named)


def layer_of(module):
    return LAYERS.index([*module.split("."), "__init__"][1])


def test_imports_point_one_way():
    pairs = [(module, imported) for module in MODULES for imported in imports_of(module, with_types=True)]
    assert [pair for pair in pairs if layer_of(pair[0]) < layer_of(pair[1])] == []


def test_no_import_is_circular():
    graph = {module: set(imports_of(module, with_types=False)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
