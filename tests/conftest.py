import os

import pytest

from harness import host
from harness.site import KIPPER, MODES, Site
from harness.team import site_with_outputs


def pytest_sessionstart():
    """These tests never skip: without their prerequisites they would prove nothing."""
    if os.geteuid() != 0 or not KIPPER.exists():
        pytest.exit("the end-to-end tests need root and a build: run `sudo make test`", 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except BaseException:
        for value in item.funcargs.values():
            if isinstance(value, Site):
                value.print_logs()
        raise


@pytest.fixture(scope="module", params=MODES)
def site(request):
    """Each server in each mode, shared by the tests of one file."""
    with Site(request.param, "--settings=decoys.warm = 2") as running:
        yield running


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with site_with_outputs(tmp_path_factory) as running:
        yield running


@pytest.fixture
def leaves_nothing():
    before = host.snapshot()
    yield before
    host.await_clean_up(before)
