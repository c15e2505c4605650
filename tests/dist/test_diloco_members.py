"""Workers that join, leave, lag and disagree. They are threads here; test_chaos.py kills them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from places import free_port, together, wait_until
from tilewright.dist import DiLoCo


def worker(url, fill=0.0, shape=(70_000,), **options):
    weights = np.full(shape, fill, np.float32)
    return DiLoCo({"w": weights}, url=url, **{"inner_steps": 1, **options}), weights


def step(diloco, weights):
    weights += 1
    diloco.step()


@pytest.mark.parametrize("url", ["file", "redis", "tcp", "tcp6"], indirect=True)
def test_workers_that_start_together_form_one_group(url):
    """None waits for another, and rounds follow each other as fast as they can: all must still get
    in, with the weights, Adam's moments and the step count."""
    all_in = threading.Barrier(4)

    def body(index):
        diloco, weights = worker(url, index, outer_optimizer="adam", outer_lr=0.1)
        with diloco:
            deadline = time.monotonic() + 120
            while diloco.status.contributors < 4 and time.monotonic() < deadline:
                step(diloco, weights)
            step(diloco, weights)
            result = diloco.status[:6], weights.tobytes()
            all_in.wait(120)
        return result

    results = together(4, body)
    assert results[0][0][3:] == (4, 4, True)
    assert results == [results[0]] * 4


def test_a_joiner_waits_out_a_long_round_and_a_leaver_costs_no_time(url):
    first, weights = worker(url, 5, timeout=1000)
    step(first, weights)
    first.close()
    first, weights = worker(url, 5, timeout=1)
    step(first, weights)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(worker, url, 9, timeout=1)
        time.sleep(1.5)
        assert not joining.done()
        while first.status.workers < 2:
            step(first, weights)
        second, copy = joining.result()
    assert np.array_equal(copy, weights)
    assert second.status[:2] == first.status[:2]
    first.close()
    step(second, copy)
    assert second.status[3:6] == (1, 1, True)


def test_a_joiner_may_list_its_parameters_in_another_order(url):
    def parameters(names):
        return {name: np.full(70_000, ord(name), np.float32) for name in names}

    def step_all(diloco, weights):
        weights["a"] += 1
        weights["b"] -= 2
        diloco.step()

    ours, theirs = parameters("ab"), parameters("ba")
    with DiLoCo(ours, url=url, inner_steps=1) as first, ThreadPoolExecutor() as pool:
        joining = pool.submit(DiLoCo, theirs, url=url, inner_steps=1)
        while first.status.workers < 2:
            step_all(first, ours)
        with joining.result() as second:
            together(2, lambda rank: step_all(*[(first, ours), (second, theirs)][rank]))
            assert first.status.contributors == 2
    np.testing.assert_equal(theirs, ours)
    assert ours["a"][0] > ord("a")
    assert ours["b"][0] < ord("b")


def test_a_stalled_worker_is_dropped_and_rejoins(url):
    (first, weights), (second, stale) = together(2, lambda _: worker(url, workers=2, timeout=1))
    for _ in range(3):
        step(first, weights)
    assert first.status[:5] == (3, 3, False, 1, 1)
    with ThreadPoolExecutor() as pool:
        stale += 1000
        returning = pool.submit(second.sync)
        while first.status.workers < 2:
            step(first, weights)
        returning.result()
    assert not second.status.contributed
    assert np.array_equal(stale, weights)
    assert weights[0] < 1000

    # It may also go on alone, once the others have left without it.
    step(first, weights)
    first.close()
    step(second, stale)
    assert second.status[3:6] == (1, 1, True)


def test_a_slow_worker_ends_its_round_early(url):
    def body(rank):
        diloco, weights = worker(url, workers=2, timeout=2, inner_steps=1_000_000 if rank else 1)
        with diloco:
            while diloco.status.rounds == 0:
                time.sleep(0.01)
                step(diloco, weights)
            return diloco.status.contributors, weights.tobytes()

    fast, slow = together(2, body)
    assert fast == slow
    assert fast[0] == 2


def test_too_few_workers_is_an_error_and_loses_nothing(url):
    with pytest.raises(ConnectionError, match="only 1 of the 2 workers"):
        worker(url, workers=2, timeout=0.05, patience=0.1)
    (first, weights), (second, _) = together(2, lambda _: worker(url, least_workers=2))
    second.close()
    with pytest.raises(ConnectionError, match="least_workers is 2"):
        step(first, weights)
    assert (weights[0], first.status.steps) == (1, 1)


def test_workers_that_differ_are_refused(url):
    def body(rank):
        with pytest.raises(ValueError, match="differ"):
            worker(f"{url}/start", workers=2, shape=(4, 5) if rank else (5, 4))

    together(2, body)
    first, weights = worker(url)
    with ThreadPoolExecutor() as pool:
        stranger = pool.submit(worker, url, exchange="fp16")
        while not stranger.done():
            step(first, weights)
    assert "differ" in str(stranger.exception())
    assert first.status.workers == 1


@contextlib.contextmanager
def process(url, steps, **options):
    """A worker with weights of 7, which takes some steps and then says so."""
    script = f"""
import time, numpy, tilewright
print(flush=True)
weights = numpy.full(1 << 19, 7, "f4")
diloco = tilewright.dist.DiLoCo({{"w": weights}}, url={url!r}, inner_steps=1, **{options!r})
for _ in range({steps}):
    diloco.step()
print(flush=True)
while diloco.status.workers < 2:
    time.sleep(0.05)
    diloco.sync()"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            yield child
        finally:
            child.kill()


def has_arrivals(url, turn, count):
    return Path(url.removeprefix("file://"), f"diloco1.turn.{turn}", str(count - 1)).exists()


def test_a_death_after_arriving_costs_the_others_nothing(url):
    options = {"workers": 4, "timeout": 3, "outer_optimizer": "sgd"}
    with process(url, 1, **options) as doomed, ThreadPoolExecutor() as pool:
        workers = together(3, lambda _: worker(url, 7, (1 << 19,), **options))
        waiting = [pool.submit(step, *one) for one in workers[1:]]
        wait_until(lambda: has_arrivals(url, 1, 3), "three arrivals")
        doomed.kill()
        time.sleep(0.7)  # so that those two look seldom, and miss the turn that fails
        step(*workers[0])
        assert [one.result() for one in waiting] == [None, None]
    assert [(diloco.status.contributors, weights[0]) for diloco, weights in workers] == [(3, 8)] * 3


def test_a_newcomer_does_not_restart_a_run_whose_members_are_silent(url):
    with process(url, 1, timeout=0.5) as member, ThreadPoolExecutor() as pool:
        member.stdout.readline()
        member.send_signal(signal.SIGSTOP)
        joining = pool.submit(worker, url, 0, (1 << 19,), timeout=0.5)
        time.sleep(1.5)
        was_waiting = not joining.done()
        member.send_signal(signal.SIGCONT)
        assert (was_waiting, joining.result()[1][0]) == (True, 7)


def test_a_dead_job_with_other_settings_does_no_harm(url):
    with process(url, 0, workers=2):
        wait_until(lambda: has_arrivals(url, 0, 1), "its arrival")
    assert together(2, lambda _: worker(url, workers=2)[0].status.workers) == [2, 2]


def test_a_launcher_with_no_store_gets_ours(network, monkeypatch):
    port = free_port()
    for name, value in {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    with worker(None, rank=0, workers=1)[0], socket.socket() as other_address:
        other_address.bind(("127.0.0.2", port))  # fails if the store listens on all
        socket.create_connection(("127.0.0.1", port)).close()


def test_a_lost_store_is_an_error(network):
    with pytest.raises(ConnectionError, match="Connection refused"):
        worker(f"redis://127.0.0.1:{free_port()}", patience=0.1)


def test_ctrl_c_ends_a_wait(url):
    def interrupt(*_):
        raise KeyboardInterrupt

    def press():
        wait_until(lambda: Path(url.removeprefix("file://"), "diloco1.turn.0").exists(), "it")
        os.kill(os.getpid(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt):
            worker(url, workers=2)
    finally:
        signal.signal(signal.SIGUSR1, before)
