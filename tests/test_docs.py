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


def test_the_generated_pages_and_stubs_are_current():
    files = import_file(ROOT / "docs" / "generate.py").generated_files()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `python docs/generate.py`"
