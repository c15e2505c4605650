"""The collectives, against NumPy."""

import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from places import free_port, together
from tilewright.dist import Group

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]
TYPES += [np.int8, np.uint8, np.int32, np.int64]


def numbers(rank, count, dtype):
    return (np.random.default_rng(rank).standard_normal(count) * 40).astype(np.int64).astype(dtype)


def reduced(parts, op):
    """Whole numbers, so that the sum is exact before its one rounding."""
    wide = np.stack(parts).astype(np.float64)
    result = getattr(np, op)(wide, axis=0)
    is_integer = np.issubdtype(parts[0].dtype, np.integer)
    return (result.astype(np.int64) if is_integer else result).astype(parts[0].dtype)


def in_group(url, size, body, **options):
    def run(rank):
        with Group(url, rank, size, **options) as group:
            return body(group)

    return together(size, run)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_reductions(url, size):
    cases = [(111, dtype, op) for dtype in TYPES for op in ("sum", "mean", "max", "min")]
    cases += [(count, np.float32, "sum") for count in (0, 1, 32_769, 1_500_007)]
    cases += [(300_001, ml_dtypes.bfloat16, "mean")]

    def body(group):
        for count, dtype, op in cases:
            parts = [numbers(rank, count, dtype) for rank in range(size)]
            expected = reduced(parts, op)
            got = group.all_reduce(parts[group.rank].copy(), op)
            assert got.tobytes() == expected.tobytes(), (count, dtype, op)
            share = count // size
            got = group.reduce_scatter(parts[group.rank][: share * size], op)
            assert got.tobytes() == expected[group.rank * share :][:share].tobytes()

    in_group(url, size, body)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_broadcast_and_gather(url, size):
    def body(group):
        for count in (0, 1, 2, 700_001):
            parts = [numbers(rank, count, np.float32) for rank in range(size)]
            assert np.array_equal(group.all_gather(parts[group.rank]), np.concatenate(parts))
            for root in {0, size // 2, size - 1}:
                assert np.array_equal(group.broadcast(parts[group.rank].copy(), root), parts[root])
        assert group.all_gather(np.array(group.rank == 0)).tolist() == [True] + [False] * (size - 1)

    in_group(url, size, body)


def test_views_and_own_parts(url):
    def body(group):
        whole = np.arange(24, dtype=np.float32).reshape(4, 6) * (group.rank + 1)
        before = whole.copy()
        group.all_reduce(whole[::-1, ::2].T)
        assert np.array_equal(whole[:, ::2], np.arange(24).reshape(4, 6)[:, ::2] * 3)
        assert np.array_equal(whole[:, 1::2], before[:, 1::2])

        both = np.full((2, 3), group.rank + 1, np.int32)
        group.reduce_scatter(both, out=both[group.rank])
        both[group.rank] += group.rank
        assert group.all_gather(both[group.rank], out=both).tolist() == [[3] * 3, [4] * 3]
        with pytest.raises(ValueError, match="overlap"):
            group.all_gather(both[1 - group.rank], out=both)

    in_group(url, 2, body)


def test_nan_wins_and_halves_add_in_f32(url):
    def body(group):
        for op in ("max", "min"):
            x = np.where(np.arange(3) == group.rank, np.nan, 1).astype(np.float32)
            assert np.isnan(group.all_reduce(x, op)).all()
        assert group.all_reduce(np.array([60_000], np.float16), "mean") == 60_000

    in_group(url, 3, body)


@pytest.mark.parametrize("url", ["file", "redis", "tcp", "tcp6"], indirect=True)
def test_a_store_serves_one_group_after_another(url):
    def body(rank):
        for size in (3, 2, 3):
            if rank < size:
                with Group(f"{url}/{size}", rank, size) as group:
                    assert group.all_reduce(np.ones(1)) == size
                    assert group.bytes_sent == 8 * (size - 1)

    # One server for all three, which the third rank would else find closing.
    with Group(url, 0, 1):
        together(3, body)


def test_a_group_that_never_formed_misleads_nobody(url):
    for rank in (0, 1):
        with pytest.raises(ConnectionError, match="not all 2 ranks came"):
            Group(url, rank, 2, timeout=0.05)
    assert in_group(url, 2, lambda group: group.all_reduce(np.ones(1))[0]) == [2, 2]


def test_a_barrier_waits(url):
    arrived = []

    def body(group):
        time.sleep(0.05 * group.rank)
        arrived.append(group.rank)
        group.barrier()
        assert len(arrived) == 3

    in_group(url, 3, body)


def test_ranks_that_disagree_get_an_error_and_go_on(url):
    def body(group):
        with pytest.raises(ValueError, match=r"of 5 f64 elements"):
            group.all_reduce(np.ones(5 if group.rank == 2 else 1_000_000))
        with pytest.raises(ValueError, match="i64"):
            group.all_reduce(np.ones(4, np.int64 if group.rank else np.float64))
        with pytest.raises(ValueError, match="barrier"):
            group.broadcast(np.ones(1)) if group.rank else group.barrier()
        assert group.all_reduce(np.ones(1)) == 3

    in_group(url, 3, body)


@pytest.mark.parametrize(
    ("places", "message"),
    [([(0, 2), (1, 3)], "size is"), ([(0, 3), (1, 3), (1, 3)], "two processes have rank 1")],
)
def test_ranks_that_disagree_on_the_group(url, places, message):
    def body(index):
        with pytest.raises(ValueError, match=message):
            Group(url, *places[index])

    together(len(places), body)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_peer_is_an_error(url, fate):
    script = f"""
import os, sys, tilewright
print(flush=True)
group = tilewright.dist.Group({url!r}, 1, 2)
group.barrier()
os.kill(os.getpid(), {int(fate)})"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as peer:
        try:
            peer.stdout.readline()
            group = Group(url, 0, 2, timeout=2)
            group.barrier()
            with pytest.raises(ConnectionError, match="no link to rank 1"):
                group.all_reduce(np.ones(1_000_000))
            with pytest.raises(ConnectionError, match="failed before"):
                group.barrier()
        finally:
            peer.kill()


def test_the_tcp_store_listens_only_there_and_outlives_nonsense(network):
    port = free_port()
    url = f"tcp://127.0.0.1:{port}"
    with Group(url, 0, 1), ThreadPoolExecutor() as pool:
        with socket.socket() as other_address:
            other_address.bind(("127.0.0.2", port))  # fails if the store listens on all
        for nonsense in (b"GET / HTTP/1.1\r\n\r\n", b"*2\r\n:1\r\n*0\r\n", b"*3\r\n$5\r\nRPU"):
            with socket.create_connection(("127.0.0.1", port)) as stranger:
                stranger.sendall(nonsense)
        assert pool.submit(in_group, url, 2, lambda group: group.barrier()).result() == [None] * 2


def test_a_wrong_password_is_named_and_not_shown(redis):
    with pytest.raises(ValueError, match="WRONGPASS") as caught:
        Group(redis.replace("secret", "guess"), 0, 2)
    assert "guess" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "ftp://127.0.0.1"}, "expected file://"),
        ({"url": "file://"}, "expected file://"),
        ({"url": "tcp://127.0.0.1"}, "HOST:PORT"),
        ({"url": "tcp://127.0.0.1:70000"}, "1 to 65535"),
        ({"url": "tcp://::1:5"}, "IPV6"),
        ({"size": 2}, "no url or store"),
        ({"size": 0}, "size is 0"),
        ({"rank": 1}, "rank is 1"),
        ({"timeout": float("nan")}, "timeout is nan"),
    ],
)
def test_refused_groups(options, message):
    with pytest.raises(ValueError, match=message):
        Group(**options)


def test_refused_calls(url):
    with pytest.raises(ValueError, match="this machine's own"):
        Group(url, 0, 2, address="0.0.0.0")
    group = Group()
    with pytest.raises(ValueError, match="op is 'product'"):
        group.all_reduce(np.ones(1), "product")
    with pytest.raises(TypeError, match="bool"):
        group.all_reduce(np.ones(1, bool))
    with pytest.raises(ValueError, match="root is 1"):
        group.broadcast(np.ones(1), 1)
    with pytest.raises(ValueError, match="out has 3 elements"):
        group.all_gather(np.ones(2), out=np.ones(3))
    group.close()
    with pytest.raises(ValueError, match="closed"):
        group.barrier()
