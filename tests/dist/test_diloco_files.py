"""Saving and restoring a worker."""

import resource
import signal
import struct

import numpy as np
import pytest

from places import together
from tilewright.dist import DiLoCo

OPTIONS = {"inner_steps": 3, "outer_optimizer": "adam", "outer_lr": 0.1, "exchange": "sign"}


def train(diloco, weights, until, rank=0):
    while (step := diloco.status.steps) < until:
        weights += np.random.default_rng([rank, step]).standard_normal(weights.shape)
        diloco.step()
    return weights.tobytes()


def worker(shape=(40, 50), **options):
    weights = np.zeros(shape, np.float32)
    return DiLoCo({"w": weights}, **{**OPTIONS, **options}), weights


def test_a_restored_worker_goes_on_bit_for_bit(tmp_path):
    first, weights = worker()
    train(first, weights, 7)
    first.save(tmp_path / "state")
    second, restored = worker()
    second.load(tmp_path / "state")
    assert second.status[:2] == (2, 7)
    assert train(second, restored, 15) == train(first, weights, 15)


def test_a_run_resumes_from_the_furthest_checkpoint(url, tmp_path):
    def run(rank, until, name):
        diloco, weights = worker(
            url=url, rank=rank, workers=2, exchange="fp32", checkpoint=tmp_path / f"{name}{rank}"
        )
        with diloco:
            return train(diloco, weights, until, rank)

    whole = together(2, lambda rank: run(rank, 12, "whole"))
    together(2, lambda rank: run(rank, 6, "halves"))
    (tmp_path / "halves0").unlink()
    assert together(2, lambda rank: run(rank, 12, "halves")) == whole


def test_version_1_opens(tmp_path):
    """Written out by hand: this file must open in every later release."""
    layout = b"b [1]\nw [1, 2]\n"
    header = b"TWDILOCO" + struct.pack("<IiqqqQQ", 1, 0, 5, 50, 4, len(layout), 3)
    shared, momentum, local, residual = [1, 2, 3], [8, 0, 0], [1, 2, 7], [0, 2, 0]
    values = struct.pack("<12f", *shared, *momentum, *local, *residual)
    (tmp_path / "state").write_bytes(header + layout + values + bytes.fromhex("52c79471148f4e4c"))

    weights = {"w": np.zeros((1, 2), np.float32), "b": np.zeros(1, np.float32)}
    diloco = DiLoCo(weights, outer_lr=1, outer_momentum=0.5, checkpoint=tmp_path / "state")
    assert (diloco.status[:2], weights["w"].tolist()) == ((5, 54), [[2, 7]])
    diloco.sync()
    assert (weights["b"].tolist(), weights["w"].tolist()) == ([3], [[5, 9]])


def test_a_bad_file_is_refused_and_changes_nothing(tmp_path):
    path = tmp_path / "state"
    diloco, weights = worker()
    diloco.save(path)
    good = path.read_bytes()
    before = train(diloco, weights, 4)
    for contents, message in [
        (b"", "empty"),
        (b"PK\3\4" + good, "not a DiLoCo state"),
        (good[:20], "cut short"),
        (good[:-1], "checksum"),
        (good[:900] + b"\1" + good[901:], "checksum"),
        (good[:8] + b"\2" + good[9:], "version is 2"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            diloco.load(path)
    worker((50, 40))[0].save(path)
    with pytest.raises(ValueError, match=r'"w \[50, 40\]" where this worker has "w \[40, 50\]"'):
        diloco.load(path)
    worker(outer_optimizer="sgd")[0].save(path)
    with pytest.raises(ValueError, match="another outer optimiser"):
        diloco.load(path)
    with pytest.raises(OSError, match="missing"):
        diloco.load(tmp_path / "missing")
    assert (weights.tobytes(), diloco.status.steps) == (before, 4)


def test_a_full_disk_leaves_the_previous_file(tmp_path):
    diloco, weights = worker()
    diloco.save(tmp_path / "state")
    before = (tmp_path / "state").read_bytes()
    train(diloco, weights, 4)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        with pytest.raises(OSError, match="cannot write"):
            diloco.save(tmp_path / "state")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
