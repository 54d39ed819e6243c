"""Print each speed ratio beside its target: per core, as the median of interleaved repeats."""

import argparse
import itertools
import sys
from importlib.util import find_spec

from speed.ratios import measure
from threadpoolctl import threadpool_limits

from mtil_baselines import extras

_SPEED_UP = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a target is missed")
    parser.add_argument("--repeats", type=int, default=9, help="default: 9")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        extras.require("imitation", "the speed benchmark")
    except ImportError as error:
        sys.exit(str(error))
    from speed import convergence, learning, stepping

    threadpool_limits(1)
    missed = False
    print(f"{'what':<24}{'against':<28}{'ours /s':>9}{'theirs /s':>11}{'ratio':>8}{'target':>8}")
    for row in itertools.chain(learning.comparisons(), stepping.comparisons()):
        ours, theirs, ratio = measure(row, arguments.repeats)
        missed |= ratio < row.target
        figures = f"{ours:>9,.0f}{theirs:>11,.0f}{ratio:>8.2f}{row.target:>8g}"
        print(f"{row.what:<24}{row.against:<28}{figures}  {'MISSED' if ratio < row.target else 'met'}", flush=True)
    (long, slow), (short, fast) = map(convergence.seconds_to_reach, ("mtbc", "mtbc-tuned"))
    enough = slow / fast >= _SPEED_UP
    missed |= not enough
    print(f"Seconds until MTBC has {convergence.RETURN} on the cheetah:")
    print(f"  the paper's learner {slow:.1f} ({long:,} updates), the tuned one {fast:.1f} ({short:,} updates)")
    print(f"  ratio {slow / fast:.1f}, target {_SPEED_UP}  {'met' if enough else 'MISSED'}")
    if not find_spec("envpool"):
        print("EnvPool is not installed, so it was not measured.")
    return int(arguments.check and missed)


if __name__ == "__main__":
    sys.exit(main())
