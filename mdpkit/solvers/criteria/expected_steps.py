"""Roughly how long a policy takes to stop, which is how far an error in each step can add up."""

from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.converge import converge
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues

_ROUGH = Options(0.2, is_rough=True)


def expected_steps(operator: Operator, rows: Array, monitor: Monitor) -> BoundedValues:
    """From each state, the steps that these rows expect to take until a state that has none."""
    chain = operator.restricted(rows)
    losses = converge(chain.with_rewards(np.full(chain.n_rows, -1.0)), Auto(), _ROUGH, monitor)
    return replace(losses, values=-losses.values)
