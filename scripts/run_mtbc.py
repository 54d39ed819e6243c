"""The same as `mtil run`."""

import sys

from mtil_baselines.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
