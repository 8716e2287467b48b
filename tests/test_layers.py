import ast
from pathlib import Path

import simtjit

LAYERS = """
    vendor_errors errors dtypes cpus compiling public_names settings progress
    ir semantics vector ops frontend reference passes backend observing sanitizer profiler debugger runtime
    simt strict_simt outer language ascend asc host __init__ demo cli pytest_tools pytest_plugin __main__
""".split()  # noqa: SIM905


def test_imports_point_one_way():
    package = Path(simtjit.__file__).parent
    for path in package.rglob("*.py"):
        own = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("simtjit"):
                layers = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(LAYERS.index(layer) <= own for layer in layers), f"{path} imports {node.module}"
