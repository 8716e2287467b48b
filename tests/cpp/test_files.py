import codecs
import shutil

import numpy as np
import pytest

import simtjit
from simtjit.cpp.toolchain import compilers
from tests.cpp.support import load

KERNEL = "__global__ void k(int* x) { *x = VALUE; }\n"


def value_of(module):
    module.k[1](x := np.zeros(1, np.int32))
    return int(x[0])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("gbk"),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("gbk"),
        lambda text: text.replace("\n", "\r").encode(),
    ],
    ids=["GBK", "BOM", "CRLF", "CR"],
)
def test_a_file_works_as_it_is_saved(tmp_path, saved):
    """In GBK, the second byte of 誠 is a backslash's."""
    (folder := tmp_path / "my 算子 #1 (a$b)").mkdir()
    (folder / "the header.h").write_bytes(saved('// 共享 誠\n#define VALUE 3\nconstexpr char name[] = "誠";\n'))
    text = (
        '#include "the header.h"\n__global__ void k(int* x) { // 誠\n__ubuf__ int a[2];\na[1] = VALUE; '
        "x[threadIdx.x] = a[1]; }"
    )
    (folder / "k.asc").write_bytes(saved(text))
    module = simtjit.load(folder / "k.asc")
    assert value_of(module) == 3
    with pytest.raises(simtjit.KernelFault, match=r"a\[1\] = VALUE") as caught:
        module.k[2](np.zeros(1, np.int32))
    assert (caught.value.filename, caught.value.lineno) == (str(folder / "k.asc"), 4)


def test_utf_16_is_named_as_the_cause(tmp_path):
    (tmp_path / "k.asc").write_text(KERNEL, encoding="utf-16")
    with pytest.raises(simtjit.CompileError, match="UTF-16"):
        simtjit.load(tmp_path / "k.asc")


@pytest.mark.parametrize("include", ['#include "value.h"', '#define NAME "value.h"\n#include NAME'])
def test_an_edited_header_is_never_missed_and_a_warm_load_starts_no_compiler(tmp_path, monkeypatch, include):
    (tmp_path / "far").mkdir()
    (tmp_path / "k.asc").write_text(f"{include}\n{KERNEL}")
    for number in (1, 2):
        (tmp_path / "far" / "value.h").write_text(f"#define VALUE {number}")
        assert value_of(simtjit.load(tmp_path / "k.asc", include_dirs=[tmp_path / "far"])) == number
    with monkeypatch.context() as patch:
        patch.setattr(compilers, "run", None)
        assert value_of(simtjit.load(tmp_path / "k.asc", include_dirs=[tmp_path / "far"])) == 2
    (tmp_path / "value.h").write_text("#define VALUE 3")  # a nearer one
    assert value_of(simtjit.load(tmp_path / "k.asc", include_dirs=[tmp_path / "far"])) == 3


def test_macros_are_defined():
    assert [value_of(load(KERNEL, defines={"VALUE": each})) for each in (8, "2 + 3", True, None)] == [8, 5, 1, 1]


def test_several_files_are_linked_and_keep_their_static_names(tmp_path):
    own = "static __aicore__ int own() {{ return {}; }}\n"
    (tmp_path / "a.asc").write_text(own.format(1) + "__aicore__ int other();\n#define VALUE own() + other()\n" + KERNEL)
    (tmp_path / "b.asc").write_text(own.format(20) + "__aicore__ int other() { return own(); }")
    assert value_of(simtjit.load([tmp_path / "a.asc", tmp_path / "b.asc"])) == 21


def test_an_operator_librarys_includes_are_found_in_its_repository(tmp_path):
    files = {
        "common/inc/op_kernel/shared.h": "constexpr int A = 1;",
        "pool/other/op_kernel/arch35/more.h": "constexpr int B = 2;",
        "pool/own/op_kernel/arch35/k.h": '#include "../inc/shared.h"\n#include "../other/arch35/more.h"\n'
        f'#include "../inc/platform.h"\n#define VALUE A + B + platform::GetUbBlockSize()\n{KERNEL}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert value_of(simtjit.load(tmp_path / name)) == 35


def test_clangs_error_stands_at_the_users_line(tmp_path):
    (tmp_path / "k.h").write_text(
        '#include "kernel_operator.h"\n__aicore__ void f(int* p) {\n  AscendC::Simt::Sqrt(p);\n}'
    )
    (tmp_path / "k.asc").write_text('\n#include "k.h"')
    with pytest.raises(simtjit.CompileError, match="sqrtf") as caught:
        simtjit.load(tmp_path / "k.asc")
    assert (caught.value.filename, caught.value.lineno) == (str(tmp_path / "k.h"), 3)


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({}, "takes a path"),
        ({"path": "no such file.asc"}, "cannot read"),
        ({"path": "."}, "cannot read"),
        ({"path": []}, "no file"),
        ({"path": 3}, "takes paths"),
        ({"source": '#include "missing.h"'}, "include_dirs"),
        ({"source": "", "defines": {"a b": 1}}, "macro's name"),
    ],
)
def test_a_bad_load_is_explained(arguments, match):
    with pytest.raises(simtjit.Error, match=match):
        simtjit.load(**arguments)


def test_without_a_compiler_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *arguments, **options: None)
    for chosen in (None, "clang++"):
        with simtjit.options(clang=chosen), pytest.raises(simtjit.Error, match=r"pip install 'simtjit\[cpp\]'"):
            load("")


def test_zigs_own_library_serves_a_machine_with_no_other(monkeypatch):
    found = compilers.find()
    if not found.is_zig:
        pytest.skip("another compiler was chosen")
    monkeypatch.setattr(compilers, "find", lambda: found._replace(system_linker=None))
    text = '#include "kernel_operator.h"\n#include <cmath>\n#include <vector>\n'
    text += f"#define VALUE std::sqrt(49.f + *x)\n{KERNEL}"
    assert value_of(load(text)) == 7
