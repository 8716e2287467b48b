import importlib.metadata
import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
import pypto_pro.language as pl

LANES = 32

@pl.vector_function(mode="simt", max_threads=LANES)
def spread(src: pl.Tensor[[1, LANES], pl.DT_FP32], dst: pl.Tensor[[1, LANES], pl.DT_FP32]):
    t = pl.simt.linear_thread_idx()
    dst[0, t] = pl.simt.warp_shfl(src[0, t], 5, pl.simt.cast(pl.simt.warp_size() // 4, pl.DT_INT32))

@pl.jit()
def outer(src: pl.Tensor[[1, LANES], pl.DT_FP32], dst: pl.Tensor[[1, LANES], pl.DT_FP32]):
    with pl.section_vector():
        spread[LANES](src, dst)

if __name__ == "__main__":
    dst = np.zeros((1, LANES), np.float32)
    outer(np.arange(LANES, dtype=np.float32)[None], dst)
    print(dst[0, ::8].tolist(), sys.argv[1:])
    sys.exit(3)
"""


def simtjit_command(*words):
    return subprocess.run([sys.executable, "-m", "simtjit", *words], capture_output=True, text=True, timeout=120)


def test_run_gives_a_vendor_program_its_imports_arguments_and_exit_status(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = simtjit_command("run", str(tmp_path / "program.py"), "--flag", "--", "x")
    assert (done.stdout.strip(), done.returncode) == ("[5.0, 13.0, 21.0, 29.0] ['--flag', '--', 'x']", 3)


def test_run_shows_an_error_without_its_own_frames(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM.replace("t], 5,", "t], 55,"))
    done = simtjit_command("run", str(tmp_path / "program.py"))
    assert done.returncode == 1
    assert "program.py:11:" in done.stderr and "runpy" not in done.stderr and "frontend" not in done.stderr


def test_a_missing_file_is_a_usage_error():
    done = simtjit_command("run", "no-such-file.py")
    assert done.returncode == 2 and "no-such-file.py" in done.stderr


def test_help_and_version():
    assert "run" in simtjit_command("--help").stdout
    assert simtjit_command("--version").stdout.split() == ["simtjit", importlib.metadata.version("simtjit")]


def test_the_demo_checks_itself():
    done = simtjit_command("demo")
    assert done.returncode == 0 and "matches NumPy" in done.stdout and "race: two warps access" in done.stdout


def test_a_vendor_program_may_spawn_children(tmp_path):
    parent = """
def child():
    outer(np.arange(LANES, dtype=np.float32)[None], dst := np.zeros((1, LANES), np.float32))
    sys.exit(int(dst[0, 8]))

if __name__ == "__main__":
    import multiprocessing
    (process := multiprocessing.get_context("spawn").Process(target=child)).start()
    process.join()
    sys.exit(process.exitcode)
"""
    (tmp_path / "program.py").write_text(PROGRAM.partition("if __name__")[0] + parent)
    assert simtjit_command("run", str(tmp_path / "program.py")).returncode == 13
