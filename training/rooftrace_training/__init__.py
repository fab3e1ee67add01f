"""Training for Rooftrace's models. It needs the `train` extra."""

import os

# By default torch's threads spin while they wait, and beside other work a teaching then takes many times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
