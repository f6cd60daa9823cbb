"""The solution of a POMDP as JSON, and as a table for people to read."""

from dataclasses import dataclass
from typing import Any, TextIO

from mdpkit.base.errors import LimitError
from mdpkit.base.log import log
from mdpkit.base.output import write_data
from mdpkit.base.text import counted, printable
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.records import number
from mdpkit.report.grid import bound, figure, rounded_outwards, write_grid
from mdpkit.report.hidden.controller import controller_data, write_nodes
from mdpkit.report.measures import measure_facts, write_measures
from mdpkit.report.records import FORMAT_VERSION, settings_of
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.solution import ConvergenceError, Solution


def heading(pomdp: POMDP) -> str:
    """Return a table's first line: the model's name, size and criterion."""
    facts = [
        counted(pomdp.n_states, "hidden state"),
        counted(len(pomdp.observations), "observation"),
        str(pomdp.criterion),
    ]
    if pomdp.objective == "cost":
        facts.append("minimising cost")
    return printable((f"{pomdp.name}: " if pomdp.name else "") + ", ".join(facts))


def header(pomdp: POMDP) -> dict[str, Any]:
    """Return the keys that a JSON result begins with."""
    return {
        "format_version": FORMAT_VERSION,
        "name": pomdp.name,
        "criterion": pomdp.criterion.name,
        **settings_of(pomdp.mdp),
        "objective": pomdp.objective,
    }


@dataclass(frozen=True)
class POMDPReport:
    """A solution, together with what else is to be shown beside it.

    Attributes:
        solution: The solution.
        followed: The exact evaluation of its controller, if there are measures to report.
        long_run: Whether to give the means per step.
    """

    solution: POMDPSolution
    followed: Solution | None = None
    long_run: bool = False

    @staticmethod
    def with_measures(
        solution: POMDPSolution, *, long_run: bool = False, **settings: Any
    ) -> "POMDPReport":
        """Evaluate the controller if the model asks for more than its value.

        A failure to do so is logged, and does not cost the solution. `settings` go to `evaluate`.
        """
        question = solution.pomdp.mdp.question
        if not (question.measures or question.summary or long_run):
            return POMDPReport(solution)
        from mdpkit.solvers.controllers.exact import MOST_FOR_MEASURES, evaluate_exactly

        try:
            followed = evaluate_exactly(
                solution.pomdp, solution.controller, MOST_FOR_MEASURES, **settings
            )
        except (LimitError, ConvergenceError) as error:
            reason = str(error).splitlines()[0]
            log.warning("The measures are left out, since %s. Use evaluate or simulate.", reason)
            return POMDPReport(solution)
        measure_facts(followed, long_run=long_run)  # This may refuse, before anything is written.
        return POMDPReport(solution, followed, long_run)

    def write_json(self, out: TextIO) -> None:
        """Write one object with the bounds, any measures, and the controller."""
        solution = self.solution
        data = header(solution.pomdp) | {
            "method": solution.method,
            "iterations": solution.iterations,
            "tolerance": solution.tolerance,
            "converged": solution.converged,
            "lower": number(solution.lower),
            "upper": number(solution.upper),
            "error_bound": number(solution.error_bound),
            "initial_value": number(solution.initial_value),
            "observed_value": number(solution.observed_value),
            "information_cost": list(map(number, solution.information_cost)),
        }
        if self.followed is not None:
            data |= measure_facts(self.followed, long_run=self.long_run)
        write_data(data | controller_data(solution.controller), out)

    def write_table(self, out: TextIO, most: int | None = None, *, is_whole: bool = False) -> None:
        """Write the bounds, any measures, and the first `most` nodes of the controller."""
        solution = self.solution
        status = "" if solution.converged else "NOT CONVERGED: "
        work = f"{solution.method}, {counted(solution.iterations, 'iteration')}"
        out.write(heading(solution.pomdp) + "\n")
        out.write(f"{status}{work}, bounds at most {bound(solution.error_bound)} apart\n\n")

        lower, upper = rounded_outwards(solution.lower, solution.upper)
        least, most_lost = rounded_outwards(*solution.information_cost)
        if solution.objective == "cost":
            earned = "the controller costs", f"at most {upper}"
        else:
            earned = "the controller earns", f"at least {lower}"
        observed = str(figure(solution.observed_value, solution.observed.error_bound))
        rows = [
            ("optimal value", f"from {lower} to {upper}"),
            earned,
            ("with the state in sight", observed),
            ("cost of not seeing it", f"from {least} to {most_lost}"),
        ]
        write_grid(rows, out)
        if self.followed is not None:
            write_measures(self.followed, out, long_run=self.long_run)
        out.write("\n")
        write_nodes(solution.controller, out, most, is_whole=is_whole)
