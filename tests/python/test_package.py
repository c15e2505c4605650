"""The package as a whole: import, devices, threads."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tilewright as tw
from oracle import whole_numbers


def run(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def test_pytorch_is_neither_imported_nor_needed():
    use = "import numpy, tilewright; a = numpy.ones(3, 'f4'); print(tilewright.matmul(a, a))"
    assert run(f"import sys; {use}; print('torch' in sys.modules)") == "3.0\nFalse"
    assert run(f"import sys; sys.modules['torch'] = None; {use}") == "3.0"


def test_one_openmp_serves_us_and_a_later_pytorch():
    program = "import tilewright, torch; torch.set_num_threads(3); print(tilewright.thread_count())"
    assert run(program) == "3"


def test_version_and_devices():
    assert [part.isdigit() for part in tw.__version__.split(".")] == [True] * 3
    cpu, *gpus = tw.devices()
    assert cpu.id == "cpu"
    assert "portable" in cpu.kernel_families
    assert [gpu.name for gpu in gpus if gpu.id.startswith("cuda")] == [
        torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())
    ]


def test_thread_count():
    default = tw.thread_count()
    tw.set_thread_count(default + 1)
    assert tw.thread_count() == default + 1
    tw.set_thread_count(0)
    assert tw.thread_count() == default
    with pytest.raises(ValueError, match="thread count is -1"):
        tw.set_thread_count(-1)


def test_calls_from_many_threads(device):
    operands = [whole_numbers(96, 96, device=device) for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: tw.matmul(a, a), operands))
    assert all(torch.equal(result, a @ a) for result, a in zip(results, operands, strict=True))


def test_other_threads_run_during_a_large_call():
    a = np.ones((256, 256), np.float32)
    out = np.empty_like(a)
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only when it is given up
    try:
        thread.start()
        go.set()
        deadline = time.monotonic() + 10
        while not ran.is_set() and time.monotonic() < deadline:
            tw.matmul(a, a, out=out)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_compile_is_the_first_to_need_the_torch_layer():
    step = "torch.compile(lambda a: tilewright.matmul(a, a), backend='eager', fullgraph=True)"
    assert run(f"import tilewright, torch; print({step}(torch.ones(3)).item())") == "3.0"
