"""DiLoCo's arithmetic, against its definition."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from places import together, wait_until
from tilewright.dist import DiLoCo

SHAPES = {"matrix": (300, 250), "bias": (111,), "scalar": (), "empty": (0, 3), "conv": (8, 3, 5, 5)}
FORMS = ["fp32", "fp16", "fp8", "top_k", "low_rank", "sign"]


def random_weights(*seed, scale=1.0):
    random = np.random.default_rng(seed)
    return {
        name: np.array(random.standard_normal(shape) * scale, np.float32)
        for name, shape in SHAPES.items()
    }


def flat(weights):
    return np.concatenate([weights[name].ravel() for name in SHAPES])


def move(weights, change):
    for name, array in weights.items():
        array += change[name]


def outer_steps(kind, start, changes, rate, momentum=0.9, beta2=0.999, eps=1e-8):
    weights, mean, square = start.astype(np.float64), 0, 0
    for number, change in enumerate(changes, 1):
        if kind == "sgd":
            step = change
        elif kind == "nesterov":
            mean = momentum * mean + change
            step = change + momentum * mean
        else:
            mean = momentum * mean + (1 - momentum) * change
            square = beta2 * square + (1 - beta2) * change**2
            step = mean / (1 - momentum**number) / (np.sqrt(square / (1 - beta2**number)) + eps)
        weights = weights + rate * step
    return weights


@pytest.mark.parametrize("kind", ["sgd", "nesterov", "adam"])
def test_outer_optimizers_keep_their_moments(url, kind):
    def body(rank):
        # Other first weights, and another order.
        weights = dict(sorted(random_weights(rank).items(), reverse=rank == 1))
        options = {"outer_optimizer": kind, "outer_lr": 0.5}
        options["outer_eps"] = 0.01 if kind == "adam" else None
        with DiLoCo(weights, url=url, rank=rank, workers=3, inner_steps=2, **options) as diloco:
            for step in range(8):
                move(weights, random_weights(rank, step, 1))
                diloco.step()
            assert diloco.status[:6] == (4, 8, False, 3, 3, True)
            assert np.array_equal(flat(weights), flat(diloco.shared_weights()))
        return flat(weights)

    results = together(3, body)
    steps = [[flat(random_weights(rank, step, 1)) for rank in range(3)] for step in range(8)]
    changes = np.array(steps, np.float64).mean(1).reshape(4, 2, -1).sum(1)
    expected = outer_steps(kind, flat(random_weights(0)), changes, 0.5, eps=0.01)
    # Adam divides a change's rounding, a few times 2^-22, by as little as eps.
    np.testing.assert_allclose(results[0], expected, atol=1e-4 if kind == "adam" else 1e-5)
    assert all(result.tobytes() == results[0].tobytes() for result in results)


@pytest.mark.parametrize(
    ("form", "bytes_per_weight"),
    list(zip(FORMS, [4, 2, 1, 4 * 0.1, 2 * 32 * (256 + 256) / 256**2, 1 / 8], strict=True)),
)
def test_forms_send_what_they_say_and_lose_nothing(url, form, bytes_per_weight):
    """After one change, error feedback must deliver all of it in the rounds that follow."""

    def change_of(rank):
        return np.random.default_rng(rank).uniform(-1, 1, (3, 256, 256)).astype(np.float32)

    def body(rank):
        weights = np.zeros((3, 256, 256), np.float32)
        options = {"exchange": form, "inner_steps": 1}
        options |= {"top_k": {"top_k_fraction": 0.1}, "low_rank": {"low_rank": 32}}.get(form, {})
        parts = dict(zip("abc", weights, strict=True))
        with DiLoCo(parts, url=url, workers=3, outer_optimizer="sgd", **options) as diloco:
            weights += change_of(rank)
            for _ in range({"fp32": 1, "fp16": 2, "fp8": 4}.get(form, 30)):
                diloco.step()
            return weights, diloco.status.bytes_sent

    results = together(3, body)
    for weights, sent in results:
        assert weights.tobytes() == results[0][0].tobytes()
        assert sent == pytest.approx(4 / 3 * weights.size * bytes_per_weight, rel=0.01)
    expected = np.mean([change_of(rank) for rank in range(3)], 0)
    error = np.linalg.norm(results[0][0] - expected) / np.linalg.norm(expected)
    assert error < {"sign": 0.05, "top_k": 1e-3, "low_rank": 1e-3}.get(form, 1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e12])
def test_forms_at_any_scale(form, scale):
    weights = random_weights(0, scale=0)
    diloco = DiLoCo(weights, exchange=form, outer_optimizer="sgd", inner_steps=1)
    change = random_weights(1, scale=scale)
    move(weights, change)
    diloco.step()
    exact = flat(change).astype(np.float64)
    # Half a unit in the last place, or what a form's best choice leaves of normal numbers.
    bound = dict(zip(FORMS, [0, 2**-11, 2**-4, 0.96, 0.97, 0.61], strict=True))[form]
    assert np.linalg.norm(flat(weights) - exact) <= bound * np.linalg.norm(exact)


def test_low_rank_finds_a_low_rank():
    random = np.random.default_rng(0)
    change = random.standard_normal((200, 3)) @ random.standard_normal((3, 90))
    weights = np.zeros((200, 90), np.float32)
    diloco = DiLoCo({"w": weights}, exchange="low_rank", outer_optimizer="sgd", inner_steps=1)
    weights += change
    diloco.step()
    assert np.linalg.norm(weights - change) < 2**-8 * np.linalg.norm(change)


def test_narrow_and_strided_parameters(url):
    """The shared weights stay f32, and rounding them is no change."""
    start = np.random.default_rng(0).standard_normal((6, 5)).astype(np.float32)

    def body(rank):
        memory = np.zeros((5, 12), [np.float32, np.float16, ml_dtypes.bfloat16][rank])
        weights = memory[:, ::2].T
        weights[...] = start
        with DiLoCo({"w": weights}, url=url, rank=rank, workers=3, inner_steps=1) as diloco:
            diloco.step()
            diloco.step()
            assert np.array_equal(diloco.shared_weights()["w"], start)
        assert np.array_equal(weights, start.astype(memory.dtype))
        assert not memory[:, 1::2].any()

    together(3, body)


@pytest.mark.parametrize("overlap", [1, 3])
def test_overlap_writes_only_inside_step(url, overlap):
    def body(rank):
        weights, seen = np.zeros(1000, np.float32), []
        options = {"inner_steps": 3, "overlap_steps": overlap, "outer_optimizer": "sgd"}
        with DiLoCo({"w": weights}, url=url, workers=2, **options) as diloco:
            for step in range(1, 8):
                weights += 1 + 2 * rank
                diloco.step()
                seen.append(float(weights[0]))
                if step == 3:
                    assert diloco.status.is_exchanging
                    wait_until(lambda: ledger_length(url) == 2, "the round's verdict")
                    assert (weights == seen[-1]).all()
            diloco.sync()
            assert diloco.status[:3] == (3, 7, False)
        return [*seen, float(weights[0])]

    # A round brings each worker's last three steps to their mean, and keeps those made since.
    slow, fast = together(2, body)
    assert slow == ([1, 2, 3, 7, 8, 9, 13, 14] if overlap == 1 else [1, 2, 3, 4, 5, 9, 10, 14])
    assert fast == ([3, 6, 9, 9, 12, 15, 15, 14] if overlap == 1 else [3, 6, 9, 12, 15, 15, 18, 14])


def ledger_length(url):
    lines = Path(url.removeprefix("file://"), "diloco1.ledger").iterdir()
    return len({line.read_text().split()[0] for line in lines})


def test_a_worker_with_nan_spoils_nobody(url):
    def body(rank):
        weights = np.zeros(10, np.float32)
        with DiLoCo({"w": weights}, url=url, workers=2, outer_optimizer="sgd") as diloco:
            weights[3] = np.nan if rank else 2
            diloco.sync()
            assert diloco.status.contributed == (rank == 0)
            diloco.sync()  # with nothing new, this is no round
            assert diloco.status.rounds == 1
        return weights.tolist()

    assert together(2, body) == [[0, 0, 0, 2, 0, 0, 0, 0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inner_steps": 0}, "inner_steps is 0"),
        ({"inner_steps": 2, "overlap_steps": 3}, "overlap_steps is 3"),
        ({"outer_lr": float("inf")}, "outer_lr is inf"),
        ({"outer_momentum": 1}, "outer_momentum is 1"),
        ({"outer_optimizer": "adam"}, "needs an outer_lr"),
        ({"exchange": "zip"}, "exchange is 'zip'"),
        ({"exchange": "top_k", "top_k_fraction": 0}, "top_k_fraction is 0; expected"),
        ({"top_k_fraction": 0.01}, "do not use it"),
        ({"exchange": "low_rank", "low_rank": 0}, "low_rank is 0; expected"),
        ({"workers": 2}, "no url or store"),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(ValueError, match=message):
        DiLoCo({"w": np.zeros(1, np.float32)}, **options)


def test_refused_parameters():
    with pytest.raises(TypeError, match="counts"):
        DiLoCo({"counts": np.zeros(1, np.int32)})
    for parameters in ({}, {"w": np.zeros(0, np.float32)}):
        with pytest.raises(ValueError, match="no trainable parameters"):
            DiLoCo(parameters)
