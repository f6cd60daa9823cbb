"""`explore`, which makes a page of a solution, and the `Page` that it returns."""

import html
import os
from dataclasses import dataclass
from pathlib import Path

from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import input_error
from mdpkit.base.output import replacing
from mdpkit.learners.registry import LearnerName, learner_named
from mdpkit.model.mdp import MDP
from mdpkit.pages.budget import MOST_BYTES, Budget
from mdpkit.pages.contents import contents_of
from mdpkit.pages.document import check_libraries, html_of
from mdpkit.pages.headline import headline_of
from mdpkit.pages.learning import DEFAULT_EPISODES, LearnerSettings
from mdpkit.pages.rule import rule_of
from mdpkit.pages.window import likeliest_start
from mdpkit.solvers.arguments import check_applies
from mdpkit.solvers.properties.results import Answers
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import solve


@dataclass(frozen=True, repr=False)
class Page:
    """An interactive page, which needs no server and no network. A notebook shows it.

    Attributes:
        html: The whole document.
        notes: What the page leaves out of a large model, as it says at its top.
    """

    html: str
    notes: tuple[str, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file, which appears only once it is complete.

        Args:
            path: Where to write it, usually a name that ends in `.html`.

        Raises:
            SpecError: If the file cannot be written.
        """
        with replacing(Path(path)) as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        """The page in a frame of its own, so that it and the notebook cannot touch each other."""
        return (
            '<iframe sandbox="allow-scripts" title="Interactive page" '
            'style="width: 100%; height: 900px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Page: {len(self.html.encode()) / 1e6:.1f} MB>"


def explore(
    model: MDP | Solution,
    *,
    around: object = None,
    learner: LearnerName | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
) -> Page:
    """Make a page on which to look at values and policy, step through methods, and play.

    Args:
        model: A model, which is then solved, or a result of `solve` or `evaluate`. That may be the
            `result` of a `ConvergenceError`, and the page then says so.
        around: The state that is selected at first, and for a large model the centre of the slice.
            By default it is the likeliest initial state.
        learner: The method whose episodes are shown. By default it is `sarsa-lambda`, or
            `td-lambda` where there is no policy to find, or `q-learning` under `average`.
        episodes: How many episodes the learner runs.
        seed: The learner's seed.

    Raises:
        SpecError: If an argument is not valid, or plotly or jinja2 is not installed.
        ConvergenceError: If a model is given, and its solve misses the tolerance.
    """
    check_applies(model, "explore")
    if not isinstance(model, MDP | Solution):
        raise input_error(
            f"explore takes a model or a solution, not a {type(model).__name__}",
            remedy="Make one with load or solve.",
        )
    check_libraries()
    settings = checked_learner(learner, episodes, seed)
    mdp = model if isinstance(model, MDP) else model.mdp
    centre = None if around is None else mdp.states.index(around)
    return page_of(solve(model) if isinstance(model, MDP) else model, centre, settings)


def checked_learner(method: LearnerName | None, episodes: int, seed: int) -> LearnerSettings:
    """The learner's settings. Raises `SpecError` if one is not valid."""
    if method is not None:
        learner_named(method)
    return LearnerSettings(
        method, checked_integer(episodes, "episodes"), checked_integer(seed, "the seed", 0)
    )


def page_of(
    solution: Solution,
    centre: int | None,
    learner: LearnerSettings,
    failure: str | None = None,
    source: str = "Markov decision process",
) -> Page:
    """The page of a solution, around the state with the index `centre`, or else around the start.

    `failure` is the solver's reason for missing the tolerance, if that is known. `source` is
    the title for a model without a name.
    """
    headline = headline_of(solution, failure, source)
    if isinstance(solution, Answers):
        return Page(html_of(headline, None, None))
    if centre is None:
        centre = likeliest_start(solution.mdp)
    rule, budget = rule_of(solution), Budget()
    while True:
        contents = contents_of(solution, centre, learner, budget)
        document = html_of(headline, rule, contents)
        # Long names, and numbers that do not compress, take more room than the budget expects.
        if len(document.encode()) <= MOST_BYTES or budget == budget.halved():
            return Page(document, tuple(contents.notes))
        budget = budget.halved()
