import sys

from mtil_baselines.cli.main import main

sys.exit(main())
