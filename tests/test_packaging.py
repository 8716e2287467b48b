import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_ci_runs_the_oldest_declared_dependencies():
    core = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = [")[2].partition("\n]")[0]
    declared = dict(re.findall(r'"(\w+)(?:>=([\d.]+))?', core))
    assert "numpy" in declared
    assert declared == dict(re.findall(r"(\w+)==(.*)", (ROOT / ".ci" / "oldest.txt").read_text()))
