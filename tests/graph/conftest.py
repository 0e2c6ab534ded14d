import pytest

from tests.graph.support import forget_custom_operators


@pytest.fixture(autouse=True)
def _only_built_in_operators():
    yield
    forget_custom_operators()
