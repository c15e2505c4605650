"""tf_kernel's SageAttention, block-sparse and streaming attention."""

import itertools

import pytest
import torch

import formulas
import tf_kernel
from formulas import assert_near, exact, grid, relative_error

EIGHT_BIT_ERROR = 0.039  # as docs/attention.md promises
FULL_ERROR = 2 * torch.finfo(torch.float16).eps
SAGE = {
    tf_kernel.sageattn: EIGHT_BIT_ERROR,
    tf_kernel.sageattn_qk_int8_pv_fp8_cuda: EIGHT_BIT_ERROR,
    tf_kernel.sageattn_qk_int8_pv_fp8_cuda_sm90: EIGHT_BIT_ERROR,
    tf_kernel.sageattn_qk_int8_pv_fp16_cuda: FULL_ERROR,
    tf_kernel.sageattn_qk_int8_pv_fp16_triton: FULL_ERROR,
}


@pytest.fixture
def halves(device):
    return lambda *shape: torch.randn(shape).half().to(device)


@pytest.mark.parametrize("attend", SAGE)
@pytest.mark.parametrize(("layout", "is_causal"), [("HND", False), ("NHD", True)])
def test_sage(halves, attend, layout, is_causal):
    inputs = halves(2, 4, 70, 64), *halves(2, 2, 2, 150, 64)
    axes = (1, 2) if layout == "NHD" else (1, 1)
    given = [each.transpose(*axes).contiguous() for each in inputs]
    out, lse = attend(
        *given, layout, is_causal=is_causal, sm_scale=0.1, return_lse=True, attn_mask=None
    )
    i, j = grid(70, 150)
    expected = formulas.attention(*map(exact, inputs), 0.1, j <= i if is_causal else None)
    assert out.is_contiguous()
    assert relative_error(out.transpose(*axes), expected[0]) < SAGE[attend]
    assert relative_error(lse, expected[1]) < SAGE[attend]


@pytest.mark.parametrize("attend", [tf_kernel.sageattn, tf_kernel.sageattn_qk_int8_pv_fp16_triton])
def test_sage_honours_a_mask_and_refuses_the_unknown(halves, attend):
    inputs, mask = halves(3, 1, 2, 70, 64), halves(70, 70) > 0
    expected, _ = formulas.attention(*exact(inputs), seen=mask.cpu())
    assert relative_error(attend(*inputs, attn_mask=mask), expected) < SAGE[attend]
    with pytest.raises(TypeError, match="window"):
        attend(*inputs, window=3)
    with pytest.raises(ValueError, match="pv_accum_dtype"):
        attend(*inputs, pv_accum_dtype="fp64")
    with pytest.raises(ValueError, match="tensor_layout"):
        attend(*inputs, "DNH")


def test_sage3(halves):
    inputs = halves(3, 1, 2, 70, 64)
    before = inputs.clone()
    i, j = grid(70, 70)
    expected, _ = formulas.attention(*exact(inputs), seen=j <= i)
    assert (
        relative_error(tf_kernel.sageattn3_blackwell(*inputs, is_causal=True), expected)
        < EIGHT_BIT_ERROR
    )
    assert torch.equal(inputs, before)


def decoded(pair, x):
    elements, tiles = pair
    scales = formulas.unswizzled(tiles, x.shape[:-1].numel(), x.shape[-1] // 16, 16).view(
        tiles.shape
    )
    formulas.assert_is_fp4_of(elements, scales, x)
    return formulas.fp4_values(elements, scales)


@pytest.mark.parametrize("per_block_mean", [False, True])
def test_attention_on_fp4(halves, per_block_mean):
    q, k, v = halves(3, 1, 2, 256, 64)
    place = torch.arange(256)
    order = place // 32 * 32 + place % 32 // 8 * 2 + place % 8 // 2 * 8 + place % 2
    pairs = (
        tf_kernel.scale_and_quant_fp4(q),
        tf_kernel.scale_and_quant_fp4_permute(k),
        tf_kernel.scale_and_quant_fp4_transpose(v),
    )
    q, k, v = (decoded(*each) for each in zip(pairs, (q, k[:, :, order], v.mT), strict=True))
    delta = halves(1, 2, 1 + per_block_mean, 256).float()
    out, lse = tf_kernel.blockscaled_fp4_attn(*pairs, delta, 200, True, per_block_mean, False)
    bias = exact(delta).repeat_interleave(256 // delta.shape[2], 2) / 8
    i, j = grid(256, 256)
    expected = formulas.attention(
        q, k[:, :, order.argsort()], v.mT, None, (j <= i) & (j < 200), bias
    )
    assert relative_error(out, expected[0]) < FULL_ERROR
    assert_near(lse, expected[1], 4)


@pytest.mark.parametrize("per_block_mean", [False, True])
def test_preprocessing_keeps_the_attention(halves, per_block_mean):
    inputs = halves(3, 1, 2, 150, 64) + 0.5
    *padded, delta = map(exact, tf_kernel.sageattn3.preprocess_qkv(*inputs, per_block_mean))
    bias = delta.repeat_interleave(256 // (1 + per_block_mean), 2) / 8
    out, _ = formulas.attention(*padded, seen=torch.arange(256) < 150, bias=bias)
    assert relative_error(out[:, :, :150], formulas.attention(*exact(inputs))[0]) < FULL_ERROR


QUERIES, KEYS = [300, 0, 140], [520, 7, 140]


class Packed:
    """Three sequences, with four query heads over two."""

    def __init__(self, halves):
        shapes = ((sum(QUERIES), 4), (sum(KEYS), 2), (sum(KEYS), 2))
        self.inputs = [halves(*shape, 64).requires_grad_() for shape in shapes]
        self.variables = formulas.leaves(*self.inputs)
        starts = [self.ints([0, *itertools.accumulate(each)]) for each in (QUERIES, KEYS)]
        self.arguments = (*self.inputs, *starts)

    def ints(self, values):
        return torch.tensor(values, dtype=torch.int32, device=self.inputs[0].device)

    def sequences(self):
        """Each one's q, k and v, as [heads, tokens, D]."""
        parts = map(torch.split, self.variables, (QUERIES, KEYS, KEYS))
        return [[each.transpose(0, 1) for each in trio] for trio in zip(*parts, strict=True)]

    def expected(self, rule):
        """rule(sequence, i, j) says which keys are seen. Returns out, and each lse."""
        results = [
            formulas.attention(*trio, seen=rule(index, *grid(QUERIES[index], KEYS[index])))
            for index, trio in enumerate(self.sequences())
        ]
        return torch.cat([out for out, _ in results], 1).transpose(0, 1), [
            lse for _, lse in results
        ]

    def check(self, out, expected):
        assert relative_error(out, expected) < FULL_ERROR
        d_out = torch.randn_like(out)
        found = torch.autograd.grad(out, self.inputs, d_out)
        wanted = torch.autograd.grad(expected, self.variables, exact(d_out))
        assert max(map(relative_error, found, wanted)) < FULL_ERROR


def lead(index):
    return KEYS[index] - QUERIES[index]


def streaming_blocks(index, i, j, sink, local, is_causal):
    end = i // 128 + 1 + -(-lead(index) // 128) if is_causal else -(-KEYS[index] // 128) + 0 * i
    return (j // 128 < sink) | (j // 128 >= end - local)


def test_sage_on_packed_sequences(halves):
    packed = Packed(halves)
    out = tf_kernel.sageattn_varlen(*packed.arguments, 300, 520, is_causal=True)
    assert relative_error(out, packed.expected(lambda _, i, j: j <= i)[0]) < FULL_ERROR


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("kinds", [[1, 1, 1, 1], [1, 0, -1, 1]])
def test_each_kind_of_head(halves, kinds, is_causal):
    packed, masks = Packed(halves), halves(3, kinds.count(1), 3, 5) > 0

    def rule(index, i, j):
        own = iter(masks[index].cpu()[:, i // 128, j // 128])
        others = {0: j + i >= 0, -1: streaming_blocks(index, i, j, 1, 2, is_causal)}
        heads = torch.stack([next(own) if kind == 1 else others[kind] for kind in kinds])
        return heads & ((j <= i + lead(index)) | (not is_causal))

    out, lse, weights = tf_kernel.block_sparse_attn_func(
        *packed.arguments, packed.ints(kinds), packed.ints([1, 2] * 4), masks, 300, 520, 0.0,
        is_causal=is_causal, return_attn_probs=True,
    )  # fmt: skip
    expected, expected_lse = packed.expected(rule)
    packed.check(out, expected)
    assert (lse.shape, weights.numel()) == ((3, 4, 300), 0)
    assert_near(lse[2, :, :140], expected_lse[2].nan_to_num(neginf=torch.inf), 4)


@pytest.mark.parametrize(
    ("kinds", "masks", "cause"),
    [
        ([0, 1], 2, "base_blockmask has 2 heads; expected 1"),
        ([1, 1], 0, "base_blockmask has 0 heads; expected 2"),
        ([-1, 0], 0, "streaming_info"),
        ([2, 0], 0, "head_mask_type"),
        ([0], 0, "head_mask_type"),
    ],
)
def test_kinds_of_head_agree_with_the_masks(device, halves, kinds, masks, cause):
    x, starts = halves(8, 2, 64), torch.tensor([0, 8], device=device)
    given = torch.zeros(2, dtype=torch.int32, device=device)

    def attend(mask):
        return tf_kernel.block_sparse_attn_func(
            x, x, x, starts, starts, given, None, mask, 8, 8, 0.0
        )

    assert attend(None).shape == x.shape
    given.resize_(len(kinds)).copy_(torch.tensor(kinds))
    with pytest.raises(ValueError, match=cause):
        attend(halves(1, masks, 1, 1) > 0 if masks else None)


def test_autocast_changes_nothing(device, halves):
    heads, tokens = halves(3, 1, 2, 8, 64), halves(3, 8, 2, 64)
    starts, dense = torch.tensor([[0, 8], [0, 0]], dtype=torch.int32, device=device)

    def attend():
        return [
            tf_kernel.sageattn(*heads),
            tf_kernel.sageattn3_blackwell(*heads),
            tf_kernel.sageattn_varlen(*tokens, starts, starts, 8, 8),
            tf_kernel.block_sparse_attn_func(*tokens, starts, starts, dense, None, None, 8, 8, 0.0),
        ]

    with torch.autocast(device, torch.bfloat16):
        found = attend()
        assert torch.is_autocast_enabled(device)
    torch.testing.assert_close(found, attend(), rtol=0, atol=0)


def test_streaming_by_tokens(halves):
    packed, settings = Packed(halves), [(3, 50), (0, 0), (3, 50), (0, 200)]

    def rule(index, i, j):
        behind = i + lead(index) - j
        heads = [(j < sink) | (behind < (local or 999)) for sink, local in settings]
        return torch.stack(heads) & (behind >= 0)

    kinds = packed.ints([-1, 0, -1, -1])
    out = tf_kernel.token_streaming_attn_func(
        *packed.arguments, kinds, packed.ints(settings).flatten(), 300, 520
    )
    packed.check(out, packed.expected(rule)[0])


def test_streaming_by_blocks_tells_what_it_dropped(halves):
    packed = Packed(halves)
    out, _, signed = tf_kernel.block_streaming_attn_func(
        *packed.arguments, packed.ints([-1] * 4), packed.ints([1, 1] * 4), 300, 520, 0.25,
        return_attn_probs=True,
    )  # fmt: skip
    assert signed.shape == (3, 4, 384, 640)
    assert ((signed < 0).sum() / (signed != 0).sum()).item() == pytest.approx(0.25, abs=0.01)
    expected = []
    for index, (q, k, v) in enumerate(packed.sequences()):
        i, j = grid(QUERIES[index], KEYS[index])
        seen = streaming_blocks(index, i, j, 1, 1, True) & (j <= i + lead(index))
        weights, _ = formulas.attention_weights(q, k, seen=seen)
        own = exact(signed[index, :, : len(i), : len(j)])
        torch.testing.assert_close(own.abs(), weights.detach(), rtol=2e-3, atol=1e-6)
        expected.append(weights * (own > 0) / 0.75 @ v.repeat_interleave(2, 0))
    packed.check(out, torch.cat(expected, 1).transpose(0, 1))
