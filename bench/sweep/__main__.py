"""Draws seeded random cases, checks each against fp64, and times it beside its best peer.

    make sweep SWEEP_ARGS="--cases 500 --seed 7 --device cuda"

Prints a report with the worst cases first, and exits with 1 if a result is wrong.
"""

import argparse
import multiprocessing
import statistics
import sys
from collections.abc import Sequence
from functools import partial

import tilewright as tw
from sweep.measure import Outcome, run_case
from sweep.ops import OPS

LONG_SECONDS = 50e-6


def mean_speed_up(outcomes: Sequence[Outcome]) -> str:
    mean = statistics.geometric_mean(outcome.speed_up for outcome in outcomes)
    return f"{mean:.2f} over {len(outcomes)} cases"


def report(outcomes: Sequence[Outcome]) -> None:
    timed = sorted((o for o in outcomes if o.peer), key=lambda outcome: outcome.speed_up)
    failed = [outcome for outcome in outcomes if outcome.failure]
    print(f"{len(outcomes) - len(failed)} of {len(outcomes)} cases are right.\n")
    for o in failed:
        print(f"- FAILED {o.number}: {o.op} {o.label}, {o.interface}: {o.failure}")
    if not timed:
        return
    print(f"\nGeometric mean of the speed-ups: {mean_speed_up(timed)}.\n")
    for key in ("op", "interface"):
        for value in sorted({getattr(outcome, key) for outcome in timed}):
            print(f"- {value}: {mean_speed_up([o for o in timed if getattr(o, key) == value])}")
    slow = sum(o.seconds > LONG_SECONDS and o.speed_up < 0.7 for o in timed)
    print(f"\n{slow} cases of over {1e6 * LONG_SECONDS:.0f} us are under 0.7.\n")
    print("| Case | Speed-up | us | Peer | Work | Interface | Kernel |\n|" + 7 * "---|")
    for o in timed:
        print(
            f"| {o.number} | {o.speed_up:.2f} | {1e6 * o.seconds:.1f} | {o.peer} "
            f"| {o.op} {o.label} | {o.interface} | {o.kernel} |"
        )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda" if tw.devices()[1:] else "cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the cases to run")
    parser.add_argument("--ops", nargs="+", choices=[op.__name__ for op in OPS], default=[])
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes that first compile a GPU's kernels"
    )
    options = parser.parse_args()
    numbers = options.only or range(options.cases)
    run = partial(run_case, options.seed, options.device, options.ops)

    outcomes = []
    if options.jobs > 1:
        with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
            outcomes = pool.map(partial(run, False), numbers, chunksize=1)
    if not (outcomes and options.check_only):
        outcomes = []
        try:
            for number in numbers:
                print(f"\rcase {len(outcomes) + 1} of {len(numbers)}", end="", file=sys.stderr)
                outcomes.append(run(not options.check_only, number))
        except KeyboardInterrupt:
            pass  # report those that are done
        print(file=sys.stderr)
    report(outcomes)
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
