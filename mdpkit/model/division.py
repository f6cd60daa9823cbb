"""How well a model has divided among its ranks, in sentences for the user."""

import hashlib

from mdpkit.base.blocks import stored_part
from mdpkit.base.text import counted
from mdpkit.model.mdp import MDP

_NEARLY_ALL = 0.9


def division_of(mdp: MDP) -> tuple[list[str], list[str]]:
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
