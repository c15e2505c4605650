"""Streams, graphs and memory under PyTorch."""

import pytest
import torch

import tilewright as tw
from oracle import whole_numbers

DELAY_CYCLES = 200_000_000  # about 0.1 s


@pytest.fixture(params=["aligned", "needs scratch"])
def operands(request, cuda):
    a, b = (whole_numbers(1024, 1024, dtype=torch.bfloat16, device=cuda) for _ in range(2))
    if request.param == "needs scratch":
        a, b = a[1:, 1:].contiguous(), b[1:, 1:].contiguous()
    tw.matmul(a, b)  # compiles
    torch.cuda.synchronize()
    return a, b


needs_scratch = pytest.mark.parametrize("operands", ["needs scratch"], indirect=True)


def exact(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def test_work_goes_to_the_current_stream_without_waiting(operands):
    a, b = operands
    late = torch.zeros_like(a)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        tw.matmul(a, b)  # fills this stream's pool, since getting new memory may wait
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY_CYCLES)
        late.copy_(a)
        result = tw.matmul(late, b)
    assert not stream.query()
    stream.synchronize()
    assert torch.equal(result, exact(a, b))


def test_a_graph_replays_on_new_values(operands):
    a, b = operands
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tw.matmul(a, b)
    for _ in range(2):
        a.copy_(a.roll(1, 0))
        # These would land on the graph's scratch, had it gone back to the common pool.
        others = [torch.ones(1024, 1024, dtype=a.dtype, device=a.device) for _ in range(8)]
        graph.replay()
        assert torch.equal(result, exact(a, b))
        assert all(other.eq(1).all() for other in others)


def test_compile_with_graphs(operands):
    a, b = operands
    step = torch.compile(lambda x, y: tw.matmul(-x, y), mode="reduce-overhead", fullgraph=True)
    for _ in range(4):  # warms up, records, replays
        a = a.roll(1, 0)
        assert torch.equal(step(a, b), exact(-a, b))


@needs_scratch
def test_scratch_is_borrowed_from_pytorch(operands):
    out = tw.matmul(*operands)
    before = torch.cuda.memory_stats()
    tw.matmul(*operands, out=out)
    after = torch.cuda.memory_stats()
    assert after["allocation.all.allocated"] > before["allocation.all.allocated"]
    assert after["allocated_bytes.all.current"] <= before["allocated_bytes.all.current"]


def test_no_memory_for_scratch_leaves_out_untouched(cuda):
    a = torch.ones(8191, 8191, dtype=torch.bfloat16, device=cuda)
    out = torch.zeros_like(a)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            tw.matmul(a, a, out=out)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert not out.any()
    assert tw.matmul(a, a, out=out).eq(8192).all()  # 8191, rounded


def test_devices_that_disagree(cuda):
    a = torch.ones(4, 4)
    with pytest.raises(ValueError, match="b is on cpu; expected cuda:0"):
        tw.matmul(a.to(cuda), a)


def test_the_tensors_device_is_used_and_the_current_one_kept(cuda):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a = whole_numbers(255, 255, device="cuda:1")
    assert torch.equal(tw.matmul(a, a), exact(a, a))
    assert torch.cuda.current_device() == 0
