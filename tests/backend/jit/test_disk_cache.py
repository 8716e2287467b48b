"""The cache as users meet it: from new processes, with every kind of damage."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import simtjit
from simtjit import cli
from simtjit.backend.jit import disk_cache
from tests.support import kernel_of

SCRIPT = """
import sys
import numpy as np
import simtjit
from simtjit import simt
from helper import twist

SCALE = 3

@simtjit.kernel
def k(x, n):
    i = simt.global_thread_idx()
    x[i] = twist(i) * SCALE + (4, 5)[i % 2]
    if i == n:
        print("thread", i)

x = np.zeros(40, np.int32)
try:
    k[int(sys.argv[1])](x, 7)
except simtjit.KernelFault as fault:
    print(fault.kind, fault.filename.rpartition("/")[2], fault.lineno)
print(x[39], "compiled" if "numba" in sys.modules else "cached")
"""


class Project:
    def __init__(self, folder):
        self.folder, self.cache, self.script = folder, folder / "cache", folder / "script.py"
        self.script.write_text(SCRIPT)
        (folder / "helper.py").write_text("def twist(i):\n    return i + 1\n")

    def start(self, threads=40, **environment):
        environment = {"SIMTJIT_CACHE_DIR": str(self.cache), "PYTHONDONTWRITEBYTECODE": "1", **environment}
        command = [sys.executable, str(self.script), str(threads)]
        return subprocess.Popen(
            command, env=os.environ | environment, cwd=self.folder, stdout=subprocess.PIPE, text=True
        )

    def run(self, threads=40, **environment):
        with self.start(threads, **environment) as process:
            lines = process.communicate()[0].splitlines()
        assert process.returncode == 0 and lines[0] == "thread 7"
        return ", ".join(lines[1:])

    def edit(self, name, old, new):
        (self.folder / name).write_text((self.folder / name).read_text().replace(old, new))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    assert project.run() == "125 compiled"
    return project


def test_a_warm_cache_serves_other_sizes_and_reports_current_lines(project):
    assert project.run(41) == "out-of-bounds script.py 13, 0 cached"
    project.script = project.folder / "moved.py"
    project.script.write_text("\n\n" + SCRIPT)
    assert project.run(1001) == "out-of-bounds moved.py 15, 0 cached"
    assert [path.stat().st_mode & 0o777 for path in (project.cache, *project.cache.iterdir())] == [0o700, 0o600]


def test_an_edit_to_a_callee_a_global_or_a_table_is_seen(project):
    project.edit("helper.py", "i + 1", "i + 2")
    assert project.run() == "128 compiled"
    project.edit("script.py", "SCALE = 3", "SCALE = 4")
    assert project.run() == "169 compiled"
    project.edit("script.py", "(4, 5)", "(4, 6)")
    assert project.run() == "170 compiled"


@pytest.mark.parametrize("edited", ["ops/arithmetic.py", "backend/codegen/control.py", "__init__.py"])
def test_an_edit_to_simtjit_is_seen(project, edited):
    shutil.copytree(Path(simtjit.__file__).parent, project.folder / "simtjit")
    assert project.run() == "125 cached"
    project.edit(f"simtjit/{edited}", "import annotations", "import annotations  # edited")
    assert project.run() == "125 compiled"


def test_another_cpu_does_not_use_the_entry(project):
    assert project.run(NUMBA_CPU_NAME="generic") == "125 compiled"


def test_a_damaged_or_untrusted_entry_is_replaced(project):
    (entry,) = project.cache.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-100], whole[:-200] + bytes(200)):
        entry.write_bytes(damaged)
        assert disk_cache.read(str(project.cache), entry.stem) is None
    entry.write_bytes(whole)
    assert disk_cache.read(str(project.cache), entry.stem) == whole[32:]
    entry.chmod(0o666)
    assert [project.run(), project.run()] == ["125 compiled", "125 cached"]


def test_processes_fill_one_cache_with_kernels_of_one_name(tmp_path):
    projects = []
    for number in range(4):
        (tmp_path / str(number)).mkdir()
        projects.append(Project(tmp_path / str(number)))
        projects[-1].edit("script.py", "SCALE = 3", f"SCALE = {number // 2}")
        projects[-1].cache = tmp_path / "cache"
    for process in [each.start() for each in projects]:
        process.communicate()
    assert [each.run() for each in projects] == ["5 cached", "5 cached", "45 cached", "45 cached"]


def test_a_writer_that_is_killed_midway_leaves_only_a_miss(tmp_path):
    project = Project(tmp_path)
    project.edit("helper.py", "def twist", "import os\nos.replace = lambda *paths: os.kill(os.getpid(), 9)\ndef twist")
    with project.start() as process:
        assert process.wait() == -9 and [path.suffix for path in project.cache.iterdir()] == [".tmp"]
    project.edit("helper.py", "os.replace =", "_ =")
    assert [project.run(), project.run()] == ["125 compiled", "125 cached"]


def launch(number):
    out = np.zeros(1, np.int64)
    kernel_of("out", f"out[0] = {number}")[1](out)
    assert out[0] == number


def test_an_unwritable_cache_is_only_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    with simtjit.options(cache_dir=tmp_path / "file" / "cache"):
        launch(1)

    def disk_is_full(*paths):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", disk_is_full)
    with simtjit.options(cache_dir=tmp_path):
        launch(2)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_cap_drops_the_least_recently_used(tmp_path):
    keys = [str(digit) * 64 for digit in range(4)]
    with simtjit.options(cache_size=1):
        for age, key in enumerate(keys[:3]):
            disk_cache.write(str(tmp_path), key, bytes(300_000))
            os.utime(tmp_path / f"{key}.simtjit", (age, age))
        assert disk_cache.read(str(tmp_path), keys[0])
        disk_cache.write(str(tmp_path), keys[3], bytes(300_000))
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["0", "2", "3"]


def test_the_command_shows_and_clears_only_its_own_files(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / f"{'a' * 64}.simtjit.12ab.tmp").write_text("left by a killed writer")
    with simtjit.options(cache_dir=tmp_path):
        launch(3)
        assert (cli.main(["cache"]), cli.main(["cache", "clear"])) == (0, 0)
    assert capsys.readouterr().out == textwrap.dedent(f"""\
        {tmp_path}: 2 entries, 0.0 of 512 MiB
        removed 2 entries
        {tmp_path}: 0 entries, 0.0 of 512 MiB
    """)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
