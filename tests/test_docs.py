import re
from pathlib import Path

import pytest

from tests.support import define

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
