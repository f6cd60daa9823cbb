"""The evaluation of one policy in a POMDP, as plain data and as a table."""

from typing import Any, TextIO

from mdpkit.base.batches import Batch
from mdpkit.base.output import write_data
from mdpkit.base.text import counted
from mdpkit.model.records import number
from mdpkit.report.grid import bound, write_grid
from mdpkit.report.hidden.solution import header, heading
from mdpkit.report.measures import expectation_text, measure_facts, write_measures
from mdpkit.report.sampling import mean_row, measure_data, measure_rows
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.result import POMDPSimulation


def evaluation_facts(evaluation: POMDPEvaluation, *, long_run: bool) -> dict[str, Any]:
    """Return what was found, under its keys in a JSON result."""
    evidence = evaluation.evidence
    facts: dict[str, Any] = {
        "estimated": evaluation.is_estimate,
        "converged": evaluation.converged,
        "initial_value": number(evaluation.initial_value),
        "error_bound": number(evaluation.error_bound),
        "interval": list(map(number, evaluation.interval)),
    }
    if not isinstance(evidence, POMDPSimulation):
        return facts | measure_facts(evidence, long_run=long_run)
    facts |= {
        "standard_error": number(evidence.standard_error),
        "episodes": len(evidence.returns),
        "seed": evidence.seed,
        "max_steps": evidence.max_steps,
        "partial_returns": evidence.is_partial,
    }
    return facts | {key: own for key, own in measure_data(evidence).items() if "exact" not in key}


def flat_record(evaluation: POMDPEvaluation, *, long_run: bool) -> dict[str, Any]:
    """Return the evaluation as one row of a table."""
    [record], evidence = evaluation.flat_records(), evaluation.evidence
    if long_run and not isinstance(evidence, POMDPSimulation):
        record |= {f"long_run.{name}": mean for name, mean in evidence.long_run.items()}
    return record


def evaluation_rows(evaluation: POMDPEvaluation, *, long_run: bool) -> Batch:
    """Return a table of that one row."""
    return Batch.of([flat_record(evaluation, long_run=long_run)])


def write_evaluation_json(evaluation: POMDPEvaluation, out: TextIO, *, long_run: bool) -> None:
    """Write one object."""
    write_data(header(evaluation.pomdp) | evaluation_facts(evaluation, long_run=long_run), out)


def write_evaluation(evaluation: POMDPEvaluation, out: TextIO, *, long_run: bool) -> None:
    """Write the value and any measures, and say whether they are proved or estimated."""
    evidence = evaluation.evidence
    out.write(heading(evaluation.pomdp) + "\n")
    if isinstance(evidence, POMDPSimulation):
        out.write(f"estimated from {episodes_text(evidence)}, with no proven bound\n\n")
        write_grid([mean_row(evidence), *measure_rows(evidence)], out)
        return
    error = evaluation.error_bound or 0.0
    status = "" if evaluation.converged else "NOT CONVERGED: "
    out.write(f"{status}exact evaluation, error at most {bound(error)}\n")
    out.write(f"initial value {expectation_text(evaluation.initial_value, error)}\n")
    write_measures(evidence, out, long_run=long_run)


def episodes_text(run: POMDPSimulation) -> str:
    """Say what an estimate rests on."""
    return f"{counted(len(run.returns), 'episode')}, seed {run.seed}"
