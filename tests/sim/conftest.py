import os

import pytest

import simulator


@pytest.fixture(scope="session", autouse=True)
def _tools(tmp_path_factory):
    if missing := simulator.missing_tools():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {missing}")
    simulator.FOLDER = tmp_path_factory.mktemp("sim")


@pytest.fixture(params=simulator.GPUS)
def gpu(request):
    return request.param
