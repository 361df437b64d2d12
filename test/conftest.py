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


@pytest.fixture(params=TARGETS)
def on_target(request, tmp_path):
    """The same as `weft`, once for each target that this machine can run."""
    return Weft(tmp_path, TARGETS[request.param])


@pytest.fixture(params=["native", "vulkan"])
def on_device(request, tmp_path):
    return Weft(tmp_path, TARGETS[request.param])


@pytest.fixture(params=UNITS)
def on_every_unit(request, tmp_path):
    """The targets, and the instructions that only some products use."""
    return Weft(tmp_path, UNITS[request.param])


@pytest.fixture(params=["tiles", "vulkan"])
def with_tiles(request, tmp_path):
    return Weft(tmp_path, UNITS[request.param])
