import re
from pathlib import Path

import pytest

from tests.support import define, import_file

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    f"{page.name} {number}": example
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_runs_and_checks_its_own_result(example):
    assert "assert" in example
    define(example)


def test_the_worked_trace_shows_todays_ir():
    stages = define(EXAMPLES["architecture.md 0"])["stages"]
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    _, written, optimised = re.findall(r"```text\n(.*?)\n```", page, re.DOTALL)
    assert written in re.sub(r" +# line \d+", "", stages.ir)
    assert optimised in re.sub(r" +# line \d+", "", stages.optimised_ir)


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+(?:\.py|\.txt|/))`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    paths = [*(ROOT / "simtjit").rglob("*"), *(ROOT / "tests").rglob("*"), *ROOT.glob("*"), *ROOT.glob("docs/*")]
    assert len(named) > 30 and [name for name in named if not any(path.match(name) for path in paths)] == []


def test_the_generated_pages_and_stubs_are_current():
    files = import_file(ROOT / "docs" / "generate.py").generated_files()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `python docs/generate.py`"
