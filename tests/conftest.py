import pytest

import gelite

pytest.register_assert_rewrite("tests.support", "tests.kernels")


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on an unexpected skip")
    parser.addoption(
        "--all-dtypes", action="store_true", help="test each operator on every dtype, as -k does"
    )


def pytest_configure(config):
    if config.getoption("--strict-skips"):
        config.pluginmanager.import_plugin("tests.skips")


def pytest_collection_modifyitems(config, items):
    if not (config.getoption("--all-dtypes") or config.getoption("-k")):
        items[:] = [item for item in items if not item.get_closest_marker("more_dtypes")]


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
