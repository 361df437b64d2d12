import pytest
from harness import TARGETS, UNITS, Weft


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the slow suites")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture
def weft(tmp_path):
    return Weft(tmp_path)


def once_for_each(names):
    """A fixture like `weft`, for each of these targets."""

    @pytest.fixture(params=names)
    def fixture(request, tmp_path):
        return Weft(tmp_path, UNITS[request.param])

    return fixture


on_target = once_for_each(TARGETS)
on_device = once_for_each(["native", "vulkan"])
on_every_unit = once_for_each(UNITS)  # Also the instructions that only some products use.
with_tiles = once_for_each(["tiles", "vulkan"])
