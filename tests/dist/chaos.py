"""Worker processes to kill, stop and cut off, and the check that they never disagree."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from places import wait_until


class Run:
    def __init__(self, folder, count, place=lambda rank: ([], {}), **options):
        """place(rank) gives the command to start a worker under, and more options for it."""
        self.folder, self.place, self.options = folder, place, {"workers": count, **options}
        self.logs, self.processes, self.lives = {}, {}, []
        for rank in range(count):
            self.start(rank)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def start(self, rank):
        prefix, own = self.place(rank)
        options = json.dumps({**self.options, **own, "rank": rank})
        self.logs[rank] = self.folder / f"life{len(self.lives)}"
        self.lives.append(self.logs[rank])
        script = Path(__file__).with_name("chaos_worker.py")
        with self.logs[rank].open("w") as log:
            self.processes[rank] = subprocess.Popen(
                [*prefix, sys.executable, script, options],
                stdout=log,
                env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )

    def restart(self, rank):
        assert self.processes[rank].poll() is None, f"worker {rank} ended by itself"
        self.processes[rank].kill()
        self.processes[rank].wait()
        self.start(rank)

    def latest(self, rank):
        return (rounds_in(self.logs[rank]) or [(0, 0, "")])[-1]

    def wait_for_round_of(self, ranks):
        """Waits for a new round to which just these contribute."""
        past = max(self.latest(rank)[0] for rank in self.logs)

        def has_come():
            for rank in ranks:
                assert self.processes[rank].poll() is None, f"worker {rank} ended by itself"
            latest = [self.latest(rank) for rank in ranks]
            return all(number > past and count == len(ranks) for number, count, _ in latest)

        wait_until(has_come, f"a round of workers {ranks}")

    def strike(self, choose, stall_seconds):
        """Kills a worker, or now and then stalls it, at a random moment. Returns whether it killed.

        Someone else must hold the state, which no protocol can bring back from nobody.
        """
        time.sleep(choose.uniform(0, stall_seconds))
        victim = choose.choice(list(self.logs))
        others = [rank for rank in self.logs if rank != victim]
        wait_until(
            lambda: max(self.latest(victim)[0], 1) <= max(self.latest(r)[0] for r in others),
            "another worker to hold the state",
        )
        if choose.random() < 0.8:
            self.restart(victim)
            return True
        self.processes[victim].send_signal(signal.SIGSTOP)
        time.sleep(choose.uniform(0, 2 * stall_seconds))
        self.processes[victim].send_signal(signal.SIGCONT)
        return False

    def check(self):
        """All who ever applied a round got the same bits. Returns how many rounds there were."""
        digests = defaultdict(set)
        for log in self.lives:
            rounds = rounds_in(log)
            # A worker that was killed as it went on alone took those rounds with it.
            while log not in self.logs.values() and rounds and rounds[-1][1] == 1:
                rounds.pop()
            assert [number for number, *_ in rounds] == sorted({number for number, *_ in rounds})
            for number, _, digest in rounds:
                digests[number].add(digest)
        assert {number: all_ for number, all_ in digests.items() if len(all_) > 1} == {}
        return len(digests)


def rounds_in(log):
    lines = [line.split() for line in log.read_text().split("\n")[:-1]]
    return [(int(number), int(count), digest) for number, count, digest in lines]
