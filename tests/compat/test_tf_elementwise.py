"""tf_kernel's norms, gates, RoPE and cache writes."""

import weakref
from functools import partial

import pytest
import torch
from torch.nn import functional

import formulas
import tf_kernel
from formulas import assert_near, exact
from tf_kernel.utils import is_arch_support_pdl


@pytest.fixture
def halves(device):
    return lambda *shape: torch.randn(shape, device=device).half()


@pytest.mark.parametrize(("norm", "offset"), [(tf_kernel.rmsnorm, 0), (tf_kernel.gemma_rmsnorm, 1)])
def test_norms_take_a_modules_weights(halves, norm, offset):
    x, weight, out = halves(5, 111), torch.nn.Parameter(halves(111)), halves(5, 111)
    assert_near(norm(x, weight), formulas.rms_norm(exact(x), exact(weight) + offset, 1e-6))
    assert norm(x, weight, 0.25, out, enable_pdl=is_arch_support_pdl()) is out
    assert_near(out, formulas.rms_norm(exact(x), exact(weight) + offset, 0.25))
    assert torch.is_grad_enabled()


def test_fused_add_rmsnorm(halves):
    x, residual, weight = halves(5, 111), halves(5, 111), halves(111)
    total = exact(x) + exact(residual)
    tf_kernel.fused_add_rmsnorm(x, residual, weight, 0.25)
    assert_near(residual, total)
    assert_near(x, formulas.rms_norm(total, exact(weight), 0.25), 2)


@pytest.mark.parametrize(
    ("gate", "activation"),
    [
        (tf_kernel.silu_and_mul, functional.silu),
        (tf_kernel.gelu_and_mul, functional.gelu),
        (tf_kernel.gelu_tanh_and_mul, partial(functional.gelu, approximate="tanh")),
    ],
)
def test_gates(halves, gate, activation):
    x, out = halves(2, 3, 48), halves(2, 3, 24)
    assert gate(x, out) is out
    assert_near(out, activation(exact(x)[..., :24]) * exact(x)[..., 24:])
    assert torch.equal(gate(x), out)
    with pytest.raises(ValueError, match="even"):
        gate(x[..., 1:])


def test_a_compiled_caller(halves):
    def block(x, weight):
        return tf_kernel.silu_and_mul(tf_kernel.rmsnorm(x, weight))

    x, weight = halves(3, 48), halves(48)
    compiled = torch.compile(block, backend="eager", fullgraph=True)
    assert torch.equal(compiled(x, weight), block(x, weight))


def turned(x, positions, table, is_neox):
    cos, sin = exact(table)[positions.cpu().flatten(), None].chunk(2, -1)
    return formulas.rotate(exact(x).view(len(cos), -1, 32), cos, sin, is_neox).view(x.shape)


@pytest.mark.parametrize("is_neox", [True, False])
def test_rope_on_slices_of_one_projection_into_a_cache(device, halves, is_neox):
    query, key, value = halves(6, 256).split([128, 64, 64], 1)
    table, positions = torch.randn(20, 16, device=device), torch.randint(20, (6,), device=device)
    places = torch.randperm(9, device=device)[:6]
    caches = halves(2, 9, 64)
    expected = [turned(x, positions, table, is_neox) for x in (query, key)]
    expected_caches = caches.clone()
    store = tf_kernel.FusedSetKVBufferArg(value, *caches, None, None, places)
    arguments = (positions, query, key, 32, table, is_neox, store)
    tf_kernel.apply_rope_with_cos_sin_cache_inplace(*arguments)
    assert_near(query, expected[0])
    assert_near(key, expected[1])
    expected_caches[:, places] = torch.stack([key, value])
    assert torch.equal(caches, expected_caches)
    store.k_scale = 2.0
    with pytest.raises(ValueError, match="k_scale"):
        tf_kernel.apply_rope_with_cos_sin_cache_inplace(*arguments)


def test_rotary_embedding_with_a_batch(device, halves):
    query, key, table = halves(2, 3, 128), halves(2, 3, 2, 32), halves(20, 32)
    positions = torch.randint(20, (2, 3), device=device)
    expected = [turned(x, positions, table, True) for x in (query, key)]
    tf_kernel.rotary_embedding(positions, query, key, 32, table)
    assert_near(query, expected[0])
    assert_near(key, expected[1])
    with pytest.raises(ValueError, match="3 tokens"):
        tf_kernel.rotary_embedding(positions[0], query.view(6, 128), None, 32, table)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_downcast_fp8(device, halves, dtype):
    pair = halves(2, 3, 2, 16) * 100
    caches = torch.zeros(2, 12, 2, 16, device=device).to(dtype)
    scales = torch.tensor([[0.25], [2.0]], device=device)
    tf_kernel.downcast_fp8(*pair, *caches, *scales, torch.tensor([4, 0, 2], device=device), 2, 1)
    expected = torch.zeros(caches.shape)
    limit = torch.finfo(dtype).max
    expected[:, [9, 1, 5]] = (pair / scales[..., None, None]).clamp(-limit, limit).cpu()
    assert torch.equal(exact(caches), exact(expected.to(caches.dtype)))


@pytest.mark.parametrize("fallback", [False, True])
def test_set_kv_buffer(device, halves, fallback):
    caches, rows = halves(2, 9, 2, 16), halves(2, 3, 2, 16)
    places = torch.tensor([7, 0, 4], device=device)
    expected = caches.index_copy(1, places, rows)
    tf_kernel.set_kv_buffer_kernel(*caches, places, *rows, fallback)
    assert torch.equal(caches, expected)


def test_copy_to_gpu(device):
    source, target = torch.arange(70, dtype=torch.int32), torch.zeros(70, device=device).int()
    tf_kernel.copy_to_gpu_no_ce(source, target)
    assert torch.equal(target.cpu(), source)


def test_a_weak_reference_shares_memory_but_does_not_hold_it(halves):
    owner = halves(4, 6)[1:].T
    alias = tf_kernel.weak_ref_tensor(owner)
    alias.fill_(3)
    assert (owner == 3).all()
    storage = weakref.ref(owner.untyped_storage())
    del owner
    assert storage() is None
    assert tf_kernel.weak_ref_tensor(5) == 5
