"""tensorcore's context, devices, tiers and checkpoints."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import pytest
import torch

import abi
from formulas import assert_near, exact

DEVICE, HOST, REMOTE_RAM, DISK = range(4)
Recompute = ctypes.CFUNCTYPE(c_int, c_void_p)


def test_names():
    assert abi.text("version") == "tensorcore 0.1.22"
    assert [abi.text("dtype_name", each) for each in (0, 9, 10, -1)] == ["f16", "fp53", "?", "?"]
    assert [abi.text("backend_name", each) for each in (0, 7, 10)] == [
        "none",
        "portable_cpu",
        "hip",
    ]
    assert len({abi.text("status_string", each) for each in [*range(-12, 1), -99]}) == 14


def test_the_context_counts_its_users(tc):
    second = c_void_p()
    assert abi.raw("init", byref(second)) == abi.ALREADY_INITIALIZED
    assert second.value == tc._as_parameter_.value
    abi.call("shutdown", second)
    info = abi.get(abi.DeviceInfo, "device_info_get", tc)
    assert info.name.decode() == tc.backend.replace("_", "-")
    assert (info.family, info.m5, info.fp64) == (0, False, True)
    assert info.max_bytes > 2**28
    assert abi.raw("buffer_alloc", tc, c_size_t(0), byref(second)) == abi.INVALID_ARG


def test_a_missing_device_is_an_error(monkeypatch, capfd):
    monkeypatch.setenv("TENSORCORE_DEVICE", "cuda:99")
    monkeypatch.setenv("TILEWRIGHT_LOG", "1")
    assert abi.raw("init", byref(c_void_p())) == abi.NO_DEVICE
    assert "tensorcore: no such device: " in capfd.readouterr().err


@pytest.mark.parametrize(("vendor", "kind"), [("cuda", abi.CudaInfo), ("hip", abi.HipInfo)])
def test_gpus_are_described_truly(tc, vendor, kind):
    x = tc.put(torch.zeros(4).half())
    tc.softmax_forward(x, x, 1, 4)
    assert (abi.text(f"{vendor}_last_kernel_name") != "none") == (tc.device == vendor)
    count = abi.raw(f"{vendor}_device_count")
    statuses = [
        abi.raw(f"{vendor}_init", tc),
        abi.raw(f"{vendor}_device_at", 0, info := kind()),
        abi.raw(f"{vendor}_select_device", tc, 0),
    ]
    if vendor == "hip":
        statuses.append(abi.raw("hip_device_info_get", tc, info))
    assert set(statuses) == {0 if count else abi.UNSUPPORTED_FAMILY}
    if count:
        assert info.lanes in (32, 64)
        assert info.memory > 2**28
        assert abi.raw(f"{vendor}_select_device", tc, count) == abi.INVALID_ARG
        tc.softmax_forward(x, x, 1, 4)
        assert abi.last_backend() == vendor
    if count and vendor == "cuda":
        assert (info.major, info.minor) == torch.cuda.get_device_capability(0)
    assert (x.map() == 0.25).all()


def tier_of(buffer):
    return abi.get(c_int, "buffer_get_tier", buffer).value


def bytes_in(tc, tier):
    used, capacity = c_uint64(), c_uint64()
    tc.memory_tier_usage(tier, byref(used), byref(capacity))
    assert used.value <= capacity.value
    return used.value


def test_a_buffer_moves_through_the_tiers(tc):
    values = torch.randn(4, 256).half()
    buffer, stream = tc.put(values), abi.get(c_void_p, "stream_create", tc)
    abi.call("buffer_set_tier_hint", buffer, 2)
    assert abi.raw("buffer_demote_async", buffer, REMOTE_RAM, None) == abi.UNSUPPORTED_FAMILY
    for move, asked, reached in [
        ("promote", HOST, DEVICE),
        ("demote", HOST, HOST),
        ("demote", DISK, DISK),
        ("demote", HOST, DISK),
        ("promote", HOST, HOST),
        ("promote", DEVICE, DEVICE),
        ("demote", DISK, DISK),
    ]:
        abi.call(f"buffer_{move}_async", buffer, asked, stream)
        abi.call("buffer_tier_sync", buffer)
        assert tier_of(buffer) == reached
        assert [bytes_in(tc, tier) for tier in range(5)] == [
            2048 * (tier == reached) for tier in range(5)
        ]
    tc.stream_destroy(stream)
    tc.softmax_forward(buffer, buffer, 4, 256)
    assert tier_of(buffer) == DEVICE
    assert_near(buffer.map(), exact(values).softmax(1))
    assert abi.raw("buffer_demote_async", tc.borrow(values), DISK, None) == abi.INVALID_ARG


def totals():
    names = ("count_resident", "count_discarded", "total_bytes_discarded")
    return [abi.raw(f"checkpoint_{name}", returns=c_uint64) for name in names]


def test_checkpoints_are_recomputed_in_a_chain(tc):
    x = torch.randn(2, 64).half()
    source, first, second = tc.put(x), tc.blank(2, 64), tc.blank(2, 64)
    make_first = Recompute(lambda _: abi.raw("softmax_forward", tc, source, first, 2, 64))
    make_second = Recompute(
        lambda _: (
            abi.raw("checkpoint_realize", ids[0])
            or abi.raw("softmax_forward", tc, first, second, 2, 64)
        )
    )
    ids = [
        abi.get(c_uint64, "checkpoint_register", buffer, make, None)
        for buffer, make in ((first, make_first), (second, make_second))
    ]
    assert (
        abi.raw("checkpoint_register", first, make_first, None, byref(c_uint64()))
        == abi.INVALID_ARG
    )
    for each in ids * 2:
        abi.call("checkpoint_discard", each)
    assert (totals(), bytes_in(tc, DEVICE)) == ([0, 2, 512], 256)
    assert abi.raw("checkpoint_is_resident", ids[0]) == 0
    assert abi.raw("buffer_map", first, byref(c_void_p())) == abi.INVALID_ARG

    abi.call("checkpoint_realize", ids[1])
    assert (totals(), abi.raw("checkpoint_is_resident", ids[0])) == ([2, 0, 0], 1)
    assert_near(second.map(), exact(x).softmax(1).softmax(1))
    abi.call("checkpoint_unregister", ids[0])
    assert abi.raw("checkpoint_discard", ids[0]) == abi.INVALID_ARG


def test_a_failed_recomputation_leaves_the_buffer_discarded(tc):
    assert totals() == [0, 0, 0]  # freeing a buffer ends its checkpoint
    buffer, fail = tc.blank(8), Recompute(lambda _: abi.INVALID_SHAPE)
    checkpoint = abi.get(c_uint64, "checkpoint_register", buffer, fail, None)
    abi.call("checkpoint_discard", checkpoint)
    assert abi.raw("checkpoint_realize", checkpoint) == abi.INVALID_SHAPE
    assert (totals(), bytes_in(tc, DEVICE)) == ([0, 1, 16], 0)


def test_a_callback_may_ask_about_its_own_checkpoint(tc):
    ask = Recompute(lambda _: abi.raw("checkpoint_is_resident", checkpoint))  # 0 is also TC_OK
    checkpoint = abi.get(c_uint64, "checkpoint_register", tc.blank(8), ask, None)
    abi.call("checkpoint_discard", checkpoint)
    abi.call("checkpoint_realize", checkpoint)
    assert abi.raw("checkpoint_is_resident", checkpoint) == 1
