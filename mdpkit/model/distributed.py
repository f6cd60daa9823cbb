"""A model whose states are divided among the ranks of an MPI job."""

import hashlib
from typing import NoReturn

from mdpkit.base.blocks import stored_part
from mdpkit.base.errors import ROOT, KeyLocation, input_error
from mdpkit.base.text import counted
from mdpkit.model.criterion import Criterion
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, States

ONLY_RULES = "The ranks share a spec in the rule form, under a discount below 1 or a horizon."
_WORTH_A_WARNING = 100_000
"""With fewer states than this, it hardly matters how well a model divides."""
_NEARLY_ALL = 0.9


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

    def __init__(self, share: MDP) -> None:
        self.share = share
        self.name: str | None = share.name
        self.n_states: int = share.n_all_states
        self.actions: tuple[Name, ...] = share.actions
        self.criterion: Criterion = share.criterion
        self.own_states: States = share.states
        self.structure, undivided = _division(share.at_time(0))
        self.warnings = [*share.remarks, *(undivided if self.n_states >= _WORTH_A_WARNING else [])]

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        sizes = f"{counted(self.n_states, 'state')} on {counted(self.share.comm.size, 'rank')}"
        return f"<DistributedMDP{name}: {sizes}, {self.criterion}, {self.share.objective}>"


def _division(mdp: MDP) -> tuple[list[str], list[str]]:
    """Sentences on how a model is divided, and those of them that say it does not divide well."""
    share, comm = mdp.share, mdp.comm
    assert share is not None
    n_ghosts, n_own = int(comm.max(share.n_ghosts)), int(share.sizes.max())
    found = [
        f"each of {counted(comm.size, 'rank')} has up to {counted(n_own, 'state')}, "
        f"and reads up to {n_ghosts:,} of the others' values"
    ]
    costly = []
    if n_ghosts and n_ghosts >= _NEARLY_ALL * (mdp.n_all_states - n_own):
        costly.append(
            "the values do not divide, since a rank's states lead to nearly all the others. "
            "It helps to list first the variable that changes least"
        )
    n_steps = int(comm.max(len(mdp.factors)))
    if n_steps > 1:
        found.append(f"the transitions are kept apart in {n_steps} steps")
    if n_repeated := _entries_on_every_rank(mdp):
        repeated = (
            f"{n_repeated:,} transitions of the later steps do not divide, so every rank has them"
        )
        n_stored = comm.max(sum(stored_part(factor).nnz for factor in mdp.factors))
        (costly if 2 * n_repeated > n_stored else found).append(repeated)
    return found + costly, costly


def _entries_on_every_rank(mdp: MDP) -> int:
    """The entries of the later factors whose probabilities are the same on all of several ranks."""
    later = [stored_part(factor).data for factor in mdp.factors[1:] if mdp.comm.size > 1]
    sizes = {hashlib.sha1(entries.data).digest(): len(entries) for entries in later}
    by_rank = mdp.comm.gather(sizes)
    return sum(size for digest, size in sizes.items() if all(digest in each for each in by_rank))
