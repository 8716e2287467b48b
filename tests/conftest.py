import pytest

import simtjit

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMTJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SIMTJIT_WORKERS", "2")  # under xdist the default is 1, which would test less
        yield


@pytest.fixture(params=["compiled", "reference"])
def engine(request):
    """Run the test on each engine. The timeout turns a miscompiled loop into a failure."""
    with simtjit.options(engine=request.param, timeout=60):
        yield request.param
