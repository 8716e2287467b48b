import ast
import graphlib
from pathlib import Path

import pytest

import simtjit

# Lowest first. A module belongs to the longest name that it starts with.
LAYERS = """
    support ir execution semantics vector ops frontend frontend.python reference passes
    backend backend.codegen backend.jit backend.executor
    tools tools.instrument tools.sanitizer tools.profiler tools.debugger runtime
    simt strict_simt library library.pypto language library.ascend_c asc compat
    cpp.llvm cpp.names cpp.prototypes cpp.texts cpp.toolchain cpp.translation cpp cpp.host
    __init__ demo cli pytest_tools pytest_plugin __main__
""".split()  # noqa: SIM905

PACKAGE = Path(simtjit.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in PACKAGE.rglob("*.py")
}
MODULES = {name.removesuffix(".__init__") for name in SOURCES}


def imports_of(module, text, with_types=True):
    tree = ast.parse(text)
    if not with_types:
        tree.body = [each for each in tree.body if not ast.unparse(each).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("simtjit."))
        elif isinstance(node, ast.ImportFrom):
            base = ".".join([*module.split(".")[: -node.level], *filter(None, [node.module])])
            named = (f"{base}.{alias.name}" for alias in node.names if base.partition(".")[0] == "simtjit")
            yield from (name if name in MODULES else base for name in named)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("imported", "import_module")):
            yield from (each.value for each in node.args if getattr(each, "value", None) in MODULES)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "simtjit" and node.attr != "__file__":
            yield "simtjit"  # a bare `import simtjit` serves lower layers only to find the package


def layer_of(module):
    path = module.partition(".")[2] or "__init__"
    return LAYERS.index(max((each for each in LAYERS if f"{path}.".startswith(f"{each}.")), key=len))


def upward_imports(module, text):
    return [imported for imported in imports_of(module, text) if layer_of(module) < layer_of(imported)]


def test_imports_point_one_way():
    assert {module: found for module, text in SOURCES.items() if (found := upward_imports(module, text))} == {}


@pytest.mark.parametrize(
    "planted",
    [
        "import simtjit.runtime",
        "import os, simtjit.runtime.kernel as k",
        "from simtjit import runtime",
        "from simtjit import kernel",
        "from ..jit import loader",
        "def f():\n    from simtjit.backend.executor.engine import Run",
        "importlib.import_module('simtjit.runtime')",
        "import simtjit\nsimtjit.kernel",
    ],
)
def test_an_upward_import_is_seen(planted):
    module = "simtjit.backend.codegen.module"
    assert len(upward_imports(module, f"{SOURCES[module]}\n{planted}")) == 1


def test_only_the_vocabularies_and_decorators_know_the_python_front_end():
    users = {
        module.removeprefix("simtjit.")
        for module, text in SOURCES.items()
        if any(each.startswith("simtjit.frontend.python") for each in imports_of(module, text))
    }
    others = {each for each in users if not each.startswith(("frontend.python.", "library."))}
    assert others == {"runtime.decorators", "language", "strict_simt", "compat.imports"}


def test_no_import_is_circular():
    graph = {name.removesuffix(".__init__"): set(imports_of(name, text, False)) for name, text in SOURCES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_property_has_a_lock_that_a_fork_could_copy():
    assert [name for name, text in SOURCES.items() if "@functools.cached_property" in text] == []
