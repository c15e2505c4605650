"""Memory tiers and activation checkpoints."""

import os
import random
import resource

import numpy as np
import pytest

from places import together
from tilewright.dist import Tiers


def block(number, size=1000):
    return np.random.default_rng(number).integers(0, 256, size, np.uint8)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_round_trip_and_its_usage(tmp_path):
    tiers = Tiers(folder=tmp_path, host_bytes=1 << 30)
    for array in (block(0, 9_000_001), np.ones((4, 6))[::2].T, np.array(3), np.zeros((0, 2))):
        stored = tiers.put(array)
        for tier in ("host", "disk", "host", "device", "disk"):
            stored.move(tier)
            stored.wait()
            assert stored.tier == tier
            assert tiers.usage()[tier][:2] == (array.nbytes, 1)
            assert len(files_in(tmp_path)) == (tier == "disk")
        assert files_in(tmp_path)[0].parent.stat().st_mode & 0o077 == 0
        np.testing.assert_array_equal(stored.get(), array, strict=True)
        stored.move("disk")
        del stored
    assert [usage[:2] for usage in tiers.usage().values()] == [(0, 0)] * 4
    assert tiers.usage()["host"].capacity == 1 << 30
    assert tiers.usage()["disk"].capacity > 0
    del tiers
    assert list(tmp_path.iterdir()) == []


def test_the_coldest_and_longest_unused_make_room(tmp_path):
    tiers = Tiers(folder=tmp_path, device_bytes=3000, host_bytes=1000)
    all_ = [tiers.put(block(0), hint=hint) for hint in ("hot", "warm", "warm")]
    all_[1].get()
    all_.append(tiers.put(block(0), hint="ice"))
    assert [one.tier for one in all_] == ["device", "device", "host", "device"]
    all_[2].get()
    assert [one.tier for one in all_] == ["device", "device", "device", "disk"]
    all_[0].set_hint("cold")
    all_[3].get()
    assert [one.tier for one in all_] == ["host", "device", "device", "device"]
    with pytest.raises(MemoryError, match="no room for 3001 bytes"):
        tiers.put(block(0, 3001))


def test_a_full_disk_loses_nothing(tmp_path):
    stored = Tiers(folder=tmp_path).put(block(0, 100_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        stored.move("disk")
        with pytest.raises(OSError, match="cannot write"):
            stored.wait()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (stored.tier, files_in(tmp_path)) == ("device", [])
    assert np.array_equal(stored.get(), block(0, 100_000))


def test_checkpoints_recompute_in_a_chain():
    tiers, calls = Tiers(device_bytes=40), []  # room for one

    def layer(source):
        def compute():
            calls.append(source)
            return source.get() * 2

        return tiers.put(compute(), recompute=compute)

    first = tiers.put(np.arange(5.0))
    second = layer(first)
    third = layer(second)
    second.discard()
    third.discard()
    third.move("disk")
    third.wait()
    assert tiers.usage()["discarded"][:2] == (80, 2)
    calls.clear()
    for _ in range(2):
        assert third.get().tolist() == [0, 4, 8, 12, 16]
    assert calls == [second, first]
    with pytest.raises(ValueError, match="no way to be recomputed"):
        first.discard()


def test_a_failed_recomputation_can_be_tried_again():
    results = [np.ones(3), np.ones(4)]
    stored = Tiers().put(np.ones(3), recompute=results.pop)
    stored.discard()
    with pytest.raises(ValueError, match=r"is f64 \(4,\)"):
        stored.get()
    assert stored.tier == "discarded"
    assert stored.get().tolist() == [1, 1, 1]
    stored.discard()
    with pytest.raises(IndexError):
        stored.get()


def test_random_use_from_several_threads(tmp_path):
    tiers = Tiers(folder=tmp_path, device_bytes=5000, host_bytes=3000)

    def body(seed):
        choose = random.Random(seed)
        mine = {}
        for _ in range(300):
            number = choose.randrange(10 * seed, 10 * seed + 6)
            action = choose.choice(["put", "get", "get", "discard", "device", "host", "disk"])
            if action == "put" or number not in mine:
                mine[number] = tiers.put(block(number), recompute=lambda n=number: block(n))
            elif action == "get":
                assert np.array_equal(mine[number].get(), block(number))
            elif action == "discard":
                mine[number].discard()
            else:
                mine[number].move(action)
            assert all(one.bytes <= one.capacity for one in list(tiers.usage().values())[:3])

    together(3, body)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_the_files_alone(tmp_path):
    stored = Tiers(folder=tmp_path).put(block(0))
    stored.move("disk")
    stored.wait()
    if (child := os.fork()) == 0:
        del stored
        os._exit(0)
    os.waitpid(child, 0)
    assert np.array_equal(stored.get(), block(0))


def test_refusals(tmp_path):
    with pytest.raises(OSError, match="expected one that exists"):
        Tiers(folder=tmp_path / "missing")
    with pytest.raises(ValueError, match="device_bytes is 0"):
        Tiers(device_bytes=0)
    stored = Tiers().put(np.ones(3))
    with pytest.raises(ValueError, match="tier is 'tape'"):
        stored.move("tape")
    with pytest.raises(ValueError, match="out is"):
        stored.get(out=np.ones(6)[::2])
