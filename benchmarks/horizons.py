"""Long horizons and tiny models, where the cost of each call counts, against QuantEcon."""

import warnings
from functools import partial
from typing import Any

import mdpkit
from benchmarks.measure import header, race, ratio_title, row, spec_path
from benchmarks.solving import as_quantecon

_CALLS = 200
_MOST_DENSE = 200
"""Up to this many states QuantEcon gets dense arrays, with which it is quicker."""


def _quickest_form(mdp: mdpkit.MDP) -> Any:
    from quantecon.markov import DiscreteDP

    with warnings.catch_warnings(action="ignore"):  # It warns of a discount of 1.
        sparse = as_quantecon(mdp)
        if mdp.n_states > _MOST_DENSE:
            return sparse
        pairs = sparse.s_indices, sparse.a_indices
        return DiscreteDP(sparse.R, sparse.Q.toarray(), sparse.beta, *pairs)


def horizons() -> None:
    """Backward induction, with the schedule for all times."""
    from quantecon.markov import backward_induction

    header("model", "states", "horizon", "mdpkit, s", "QuantEcon, s", ratio_title("theirs / ours"))
    for spec, parameters, horizon in [
        ("forest", {}, 100_000),
        ("maze", {}, 100_000),
        (spec_path("tandem"), {"room": 9}, 100_000),
        (spec_path("tandem"), {"room": 9}, 1_000_000),
        ("forest", {}, 1_000),
        (spec_path("tandem"), {}, 500),
        (spec_path("grid"), {}, 500),
        (spec_path("savings"), {}, 500),
    ]:
        mdp = mdpkit.load(spec, parameters=parameters, horizon=horizon)
        peer = partial(backward_induction, _quickest_form(mdp), horizon)
        ours, theirs = race(partial(mdpkit.solve, mdp), peer, repeats=1)
        name = getattr(spec, "stem", spec)
        row(name, f"{mdp.n_states:,}", f"{horizon:,}", ours, theirs, theirs / ours)


def tiny() -> None:
    """A warm solve of three states."""
    mdp = mdpkit.load("forest")
    solves = partial(mdpkit.solve, mdp), _quickest_form(mdp).solve
    ours, theirs = race(*(lambda solve=solve: [solve() for _ in range(_CALLS)] for solve in solves))
    header("model", "mdpkit, ms", "QuantEcon, ms", ratio_title("QuantEcon / mdpkit"))
    row("forest", 1e3 * ours / _CALLS, 1e3 * theirs / _CALLS, theirs / ours)
