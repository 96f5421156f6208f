import shutil

import pytest
from tests.support.cores import WRITERS, allowing_cores, core_left_by, take_core, why_kernel_writes_no_cores
from tests.support.hangs import settle


@pytest.fixture
def folder(tmp_path):
    """For cores, which are too large to stay behind as the rest of tmp_path does."""
    (tmp_path / "cores").mkdir()
    yield tmp_path / "cores"
    shutil.rmtree(tmp_path / "cores")


@pytest.fixture
def kernel_cores():
    if reason := why_kernel_writes_no_cores():
        pytest.skip(f"needs the kernel's cores in the current folder, and {reason}")


@pytest.fixture(params=WRITERS)
def writer(request):
    if request.param == "kernel":
        request.getfixturevalue("kernel_cores")
    return request.param


@pytest.fixture
def launch(start, folder):
    return lambda *command, **options: start(*command, **allowing_cores(folder), **options)


@pytest.fixture
def core_at_rest(launch, folder):
    """Gives the core of a target whose threads have all come to rest, and their ids by name."""
    def take(writer, *command):
        target = launch(*command)
        tids = settle(target)
        return take_core(writer, target.pid, folder), tids

    return take


@pytest.fixture
def crash(kernel_cores, launch, folder):
    """Likewise for a target that crashes at the end of its input."""
    def take(*command, **options):
        target = launch(*command, **options)
        tids = settle(target)
        target.process.stdin.close()
        return core_left_by(target.pid, folder), tids

    return take
