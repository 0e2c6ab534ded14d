import pytest

import gelite

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    """Run the test once on each backend."""
    with gelite.use_backend(request.param):
        yield request.param


@pytest.fixture
def set_threads():
    """`gelite.set_num_threads`, undone after the test."""
    before = gelite.get_num_threads()
    yield gelite.set_num_threads
    gelite.set_num_threads(before)
