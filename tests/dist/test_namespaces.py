"""Four hosts: partitions, and a real model. `make test-dist` runs these."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from chaos import Run
from namespaces import hosts
from places import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.long


def test_partitions(tmp_path):
    def place(rank):
        return network.prefix(rank), {"address": network.address(rank)}

    with (
        hosts(4, tmp_path) as network,
        Run(tmp_path, 4, place, url=network.url, timeout=2, exchange="top_k") as run,
    ):
        run.wait_for_round_of(range(4))
        with network.cut([0, 1], [2, 3, network.HUB]):
            run.wait_for_round_of([2, 3])
            stuck = run.latest(0), run.latest(1)
            run.wait_for_round_of([2, 3])
            assert (run.latest(0), run.latest(1)) == stuck
        run.wait_for_round_of(range(4))

        # All reach the store, but not each other.
        with network.cut([0], [1, 2, 3]):
            run.wait_for_round_of([1, 2, 3])
        run.wait_for_round_of(range(4))
    print(f"two partitions in {run.check()} rounds")


def test_joining_on_a_link_that_takes_longer_than_the_timeout(tmp_path):
    def place(rank):
        return network.prefix(rank), {"address": network.address(rank)}

    with hosts(3, tmp_path) as network:
        for host in range(3):
            network.slow_down(host, "32mbit")
        # Each half of a round moves 20 MB, which takes 5 s.
        options = {"url": network.url, "timeout": 3, "outer_optimizer": "sgd", "rows": 20_000}
        with Run(tmp_path, 2, place, **options) as run:
            run.wait_for_round_of(range(2))
            run.start(2)
            wait_until(lambda: run.latest(2)[1] == 3, "the joiner's first round", 300)
    run.check()


def test_fine_tuning_matches_all_reduce_on_a_hundredth_of_the_bytes(tmp_path):
    script = Path(__file__).with_name("fine_tune.py")
    patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    folder = pytest.importorskip("huggingface_hub").snapshot_download(
        MODEL, allow_patterns=patterns
    )
    with hosts(4, tmp_path) as network:
        command = [sys.executable, script, folder, network.url]
        workers = [
            subprocess.Popen(
                [*network.prefix(rank), *command, network.address(rank), str(rank)],
                stdout=subprocess.PIPE,
            )
            for rank in range(4)
        ]
        results = [json.loads(worker.communicate()[0]) for worker in workers]
    print(*results, sep="\n")
    for result in results:
        # The next line means something only if a model that learns nothing would clearly fail it.
        assert result["first_loss"] > 1.06 * result["all_reduce"]["loss"]
        assert result["diloco"]["loss"] < 1.03 * result["all_reduce"]["loss"]
        assert result["diloco"]["bytes"] < result["all_reduce"]["bytes"] / 100
        assert result["diloco"]["weights"] == results[0]["diloco"]["weights"]
