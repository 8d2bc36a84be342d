"""The same as `podberth-sim train`."""

import sys

from podberth_sim.launcher import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
