"""`python -m podberth_sim.controlplane DIR` fetches the Kubernetes programs into DIR/bin."""

import argparse
import sys
from pathlib import Path

from podberth_model.errors import InputError
from podberth_sim.controlplane.programs import fetch_programs

parser = argparse.ArgumentParser(prog="python -m podberth_sim.controlplane", description=__doc__)
parser.add_argument("folder", metavar="DIR", type=Path)
try:
    fetch_programs(parser.parse_args().folder)
except InputError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
