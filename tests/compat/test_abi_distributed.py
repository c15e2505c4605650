"""tensorcore's collectives and DiLoCo. Each rank is a thread, and they meet on loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_bool, c_double, c_size_t, c_uint64, c_void_p

import pytest
import torch

import abi
from abi import F32
from formulas import assert_near, exact

SINGLE, RING, GLOO = range(3)
SGD, NESTEROV, ADAM = range(3)


def in_world(tc, size, work, backend=GLOO):
    """What work(group, rank) gives on each rank."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"gloo+tcp://127.0.0.1:{probe.getsockname()[1]}"

    def run(rank):
        group = abi.get(c_void_p, "dist_init", tc, backend, size, rank, url)
        try:
            return work(group, rank)
        finally:
            abi.call("dist_finalize", group)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


@pytest.mark.parametrize(("backend", "size"), [(SINGLE, 1), (RING, 2), (GLOO, 3)])
def test_collectives(tc, backend, size):
    values = torch.randn(size, 10)
    buffers = [[tc.put(row) for _ in range(5)] + [tc.put(values * 0)] for row in values]

    def work(group, rank):
        *reduced, shared, gathered = buffers[rank]
        abi.call("allgather", group, shared, gathered, c_size_t(10), F32)
        abi.call("broadcast", group, shared, c_size_t(10), F32, size - 1)
        for reduction, buffer in enumerate(reduced):
            abi.call("allreduce", group, buffer, c_size_t(10), F32, reduction)
        abi.call("barrier", group)
        return abi.raw("dist_world_size", group), abi.raw("dist_rank", group)

    assert in_world(tc, size, work, backend) == [(size, rank) for rank in range(size)]
    rows = exact(values)
    expected = [rows.sum(0), rows.mean(0), rows.amax(0), rows.amin(0), rows[-1], rows]
    for own in buffers:
        for buffer, reference in zip(own, expected, strict=True):
            assert_near(buffer.map(), reference)


@pytest.mark.parametrize(
    ("backend", "rank", "url", "status"),
    [
        (GLOO, 2, "tcp://127.0.0.1:1", abi.INVALID_ARG),
        (GLOO, 0, None, abi.INVALID_ARG),
        (RING, 0, "tb5://cable", abi.UNSUPPORTED_FAMILY),
        (SINGLE, 0, None, abi.UNSUPPORTED_FAMILY),
    ],
)
def test_a_world_that_cannot_meet_is_refused(tc, backend, rank, url, status):
    assert abi.raw("dist_init", tc, backend, 2, rank, url, byref(c_void_p())) == status


def train(group, config, buffer, moves):
    """Each move is one round, of two steps. Returns the rounds, and the bytes of the last."""
    diloco = abi.get(c_void_p, "diloco_init", group, config)
    abi.call("diloco_add_parameter", diloco, "weights", buffer, c_size_t(moves.shape[1]), F32)
    assert abi.raw("buffer_demote_async", buffer, 3, None) == abi.INVALID_ARG
    for move in moves:
        buffer.map().add_(move)
        assert [abi.get(c_bool, "diloco_step", diloco).value for _ in range(2)] == [False, True]
        abi.call("diloco_apply_outer", diloco)
    rounds = abi.raw("diloco_outer_steps_completed", diloco, returns=c_uint64)
    assert abi.raw("diloco_inner_steps_completed", diloco, returns=c_uint64) == 2 * len(moves)
    assert abi.raw("diloco_last_outer_step_seconds", diloco, returns=c_double) >= 0
    sent = abi.raw("diloco_last_outer_bytes_sent", diloco, returns=c_double)
    abi.call("diloco_finalize", diloco)
    return rounds, sent


@pytest.mark.parametrize("optimizer", [SGD, NESTEROV, ADAM])
def test_diloco_rounds(tc, optimizer):
    start, moves = torch.randn(50), torch.randn(2, 3, 50)
    buffers = [tc.put(start), tc.put(start)]
    config = abi.DiLoCo(2, 0.5, 0.75, 0.875, 0.01, optimizer)
    results = in_world(tc, 2, lambda group, rank: train(group, config, buffers[rank], moves[rank]))
    assert [rounds for rounds, _ in results] == [3, 3]
    (shared,) = weights = [exact(start).requires_grad_()]
    outer = {
        SGD: lambda: torch.optim.SGD(weights, 0.5),
        NESTEROV: lambda: torch.optim.SGD(weights, 0.5, 0.75, nesterov=True),
        ADAM: lambda: torch.optim.Adam(weights, 0.5, (0.75, 0.875), 0.01),
    }[optimizer]()
    for change in exact(moves).mean(0):
        shared.grad = -change
        outer.step()
    for buffer in buffers:
        assert_near(buffer.map(), shared, 4)


@pytest.mark.parametrize(
    ("compress", "shrinks_by"), [(1, 1.5), (2, 3), (3, 10), (4, 10), (5, 4), (6, 10)]
)
def test_diloco_compresses(tc, compress, shrinks_by):
    move = torch.ones(1, 65536)
    buffers = [tc.put(move[0] * 0), tc.put(move[0] * 0)]
    config = abi.DiLoCo(2, 1, 0, 0, 0, SGD, compress, False, True)
    for _, sent in in_world(tc, 2, lambda group, rank: train(group, config, buffers[rank], move)):
        assert 0 < sent < move.nbytes / shrinks_by
    assert torch.equal(buffers[0].map(), buffers[1].map())
    kept = {3: 0.01, 4: 0.001}.get(compress, 1)
    assert buffers[0].map().mean().item() == pytest.approx(kept, rel=0.05)


def test_an_overlapped_round_with_no_group(tc):
    start, move = torch.randn(50), torch.randn(1, 50)
    config = abi.DiLoCo(2, 0.5, 0, 0, 0, SGD, 0, True)
    buffer = tc.put(start)
    assert train(None, config, buffer, move)[0] == 1
    assert_near(buffer.map(), exact(start) + 0.5 * exact(move[0]))
