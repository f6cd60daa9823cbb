"""A model whose states are divided among the ranks of an MPI job."""

from typing import NoReturn

from mdpkit.base.errors import ROOT, KeyLocation, input_error
from mdpkit.base.text import counted
from mdpkit.model.criterion import Criterion
from mdpkit.model.division import division_of
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, States

ONLY_RULES = "The ranks share a spec in the rule form, under a discount below 1 or a horizon."
_WORTH_A_WARNING = 100_000
"""With fewer states than this, it hardly matters how well a model divides."""


def refuse_distributed(what: str, site: KeyLocation = ROOT, remedy: str = "") -> NoReturn:
    """Raise the `SpecError` for something that only a single process can do."""
    remedy = f"{remedy} Leave out --distributed, or comm= in Python, to use one process."
    raise input_error(f"{what} cannot be distributed", site, remedy.lstrip())


class DistributedMDP:
    """What `load` gives each rank for `comm=`. It is for `solve` and `evaluate` only.

    Attributes:
        name: The model's name, if it has one.
        n_states: The number of states on all the ranks together.
        actions: The names of all actions.
        criterion: How the rewards of a run add up to its value.
        own_states: This rank's states. Those of one rank after another are all, in order.
        structure: How the model was divided, in sentences.
        warnings: What looks unintended, and what does not divide.
    """

    def __init__(self, local: MDP) -> None:
        self.local = local
        self.name: str | None = local.name
        self.n_states: int = local.n_all_states
        self.actions: tuple[Name, ...] = local.actions
        self.criterion: Criterion = local.criterion
        self.own_states: States = local.states
        self.structure, undivided = division_of(local.at_time(0))
        self.warnings = [*local.remarks, *(undivided if self.n_states >= _WORTH_A_WARNING else [])]

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        sizes = f"{counted(self.n_states, 'state')} on {counted(self.local.comm.size, 'rank')}"
        return f"<DistributedMDP{name}: {sizes}, {self.criterion}, {self.local.objective}>"
