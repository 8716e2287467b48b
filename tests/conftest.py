import collections
import zlib

import pytest

import simtjit
from simtjit.runtime.copies import Copies

pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, metavar="N", help="run at most N tests of each file, the same every time")


@pytest.hookimpl(trylast=True)  # after `-k`
def pytest_collection_modifyitems(config, items):
    if config.getoption("sample") is not None:
        seen, dropped = collections.Counter(), set()
        for item in sorted(items, key=lambda each: zlib.crc32(each.nodeid.encode())):
            seen[item.path] += 1
            if seen[item.path] > config.getoption("sample"):
                dropped.add(item)
        config.hook.pytest_deselected(items=list(dropped))
        items[:] = [each for each in items if each not in dropped]


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMTJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SIMTJIT_VERIFY_PASSES", "1")
        patch.setenv("SIMTJIT_WORKERS", "2")  # under xdist the default is 1, which would test less
        yield


@pytest.fixture(params=["compiled", "reference"])
def engine(request):
    """Run the test on each engine. The timeout turns a miscompiled loop into a failure."""
    with simtjit.options(engine=request.param, timeout=60):
        yield request.param


@pytest.fixture
def copies_compiled(monkeypatch):
    """A list that gets the assumptions of each copy that is compiled, or None for a general one."""
    seen, original = [], Copies._compile
    monkeypatch.setattr(Copies, "_compile", lambda copies, assumed: seen.append(assumed) or original(copies, assumed))
    return seen
