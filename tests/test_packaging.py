import importlib.metadata
import re
from pathlib import Path


def test_ci_runs_the_oldest_declared_dependencies():
    core = " ".join(each for each in importlib.metadata.requires("simtjit") if "extra" not in each)
    declared = {(name.replace("-", "_"), low) for name, low in re.findall(r"([\w-]+)(?:<[\d.]+,)?>=([\d.]+)", core)}
    pinned = re.findall(r"(\w+)==(.*)", (Path(__file__).parents[1] / ".ci" / "oldest.txt").read_text())
    assert len(declared) == 3 and declared == set(pinned)
