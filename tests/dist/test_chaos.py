"""Workers killed and stalled at random moments. `make test-dist` runs the long versions."""

import random

import pytest

from chaos import Run

SETTINGS = {
    "file": {"exchange": "fp8", "outer_optimizer": "adam", "outer_lr": 0.01},
    "redis": {"exchange": "fp32", "overlap_steps": 1},
}


@pytest.mark.parametrize(
    ("url", "kills"),
    [
        ("redis", 3),
        pytest.param("file", 100, marks=pytest.mark.long),
        pytest.param("redis", 100, marks=pytest.mark.long),
    ],
    indirect=["url"],
)
def test_survivors_agree(url, kills, tmp_path):
    def place(rank):
        saves = url.startswith("file") and rank % 2 == 1  # so some are killed as they save
        return [], {"checkpoint": str(tmp_path / f"state{rank}")} if saves else {}

    choose = random.Random(kills)
    with Run(tmp_path, 4, place, url=url, timeout=1, **SETTINGS[url.split(":")[0]]) as run:
        run.wait_for_round_of(range(4))
        run.restart(0)
        for _ in range(kills - 1):
            while not run.strike(choose, stall_seconds=1.5):
                pass
        run.wait_for_round_of(range(4))
    print(f"{kills} kills in {run.check()} rounds")
