"""Print the tables of docs/performance.md. A ratio above 1 means mdpkit is faster or better."""

import argparse
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import prism_suite


class Section(NamedTuple):
    """A function that prints one table. If it `needs_suite`, it takes the PRISM instances.

    If it `has_parts`, it takes the words of `--only`. If it `needs_pomdps`, it takes their folder.
    """

    module: str
    function: str
    needs_suite: bool = False
    has_parts: bool = False
    needs_pomdps: bool = False

    def load(self) -> Callable[..., None]:
        """Import the function. This comes late, so that a section needs only its own peers."""
        return getattr(importlib.import_module(f"benchmarks.{self.module}"), self.function)


SECTIONS = {
    "discounted": Section("solving", "discounted"),
    "other-models": Section("solving", "other_models"),
    "total": Section("solving", "total"),
    "average": Section("average", "against_discount"),
    "average-peers": Section("average", "against_peers"),
    "horizons": Section("horizons", "horizons"),
    "tiny": Section("horizons", "tiny"),
    "stiff": Section("stiff", "rates_far_apart"),
    "proofs": Section("proofs", "hard_models"),
    "steps": Section("solving", "steps"),
    "structure": Section("structure", "against_experts"),
    "mdpax": Section("structure", "against_mdpax"),
    "arrays": Section("structure", "arrays_against_twins"),
    "measures": Section("measures", "five_measures"),
    "constrained-inventory": Section("constraints", "constrained_inventory"),
    "constrained-queues": Section("constraints", "constrained_queues"),
    "sampled": Section("uncertainty", "sampled_sweep"),
    "logit": Section("logit", "logit_against_plain"),
    "explain": Section("explaining", "against_solve"),
    "bandwidth": Section("solving", "bandwidth"),
    "compile": Section("building", "compiling"),
    "listed": Section("building", "listed"),
    "processes": Section("processes", "file_to_answer"),
    "threads": Section("processes", "busy_core"),
    "memory": Section("processes", "memory"),
    "growth": Section("processes", "growth"),
    "distributed": Section("distributed", "two_ranks"),
    "learners": Section("learning", "speed"),
    "scoring": Section("learning", "scoring"),
    "tile-coding": Section("tile_coding", "speed"),
    "result-files": Section("results", "writing"),
    "policy-files": Section("results", "reading"),
    "saved-policies": Section("policies", "saved_policies"),
    "everything": Section("everything", "everything", has_parts=True),
    "pomdp-values": Section("pomdp", "values", needs_pomdps=True),
    "pomdp-sarsop": Section("pomdp", "against_sarsop", needs_pomdps=True),
    "pomdp-first": Section("pomdp", "first_runs"),
    "prism-values": Section("prism", "values", needs_suite=True),
    "prism-storm": Section("prism", "against_storm"),
    "prism-properties": Section("prism_properties", "against_storm"),
    "prism-speed": Section("prism", "speed", needs_suite=True),
    "prism-ctmc": Section("prism", "ctmc_speed", needs_suite=True),
    "prism-export": Section("prism", "own_export"),
    "prism-first": Section("prism", "first_after_install", needs_suite=True),
    "peak-memory": Section("processes", "peak_memory", needs_suite=True),
}

_NEEDS_SUITE = f"needs --prism-suite FOLDER, a checkout of {prism_suite.URL}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"by default all of: {', '.join(SECTIONS)}"
    )
    parser.add_argument(
        "--prism-suite",
        type=Path,
        metavar="FOLDER",
        help=f"a checkout of {prism_suite.URL}, which some sections need",
    )
    parser.add_argument(
        "--pomdps",
        type=Path,
        metavar="FOLDER",
        help="public .pomdp files with an expected.json, which some sections need",
    )
    parser.add_argument(
        "--most-states",
        type=int,
        metavar="N",
        help="leave out the instances of that suite that have more states",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WORD,WORD",
        help="for everything: the rows with one of these as their way (python or command), their "
        "work, their model or their size. Repeat it to narrow them down",
    )
    return parser


def main() -> None:
    """Check the whole command line, since a full run is long, and then run the sections."""
    parser = _parser()
    options = parser.parse_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name}")
        if SECTIONS[name].needs_suite and options.prism_suite is None:
            parser.error(f"the section {name} {_NEEDS_SUITE}")
        if SECTIONS[name].needs_pomdps and options.pomdps is None:
            parser.error(f"the section {name} needs --pomdps FOLDER")
    names = options.sections or list(SECTIONS)

    instances = None
    if options.prism_suite is not None and any(SECTIONS[name].needs_suite for name in names):
        try:
            instances = prism_suite.find_instances(options.prism_suite, options.most_states)
        except prism_suite.SuiteError as error:
            parser.error(str(error))

    print("Every ratio points the same way: above 1, mdpkit is faster or better.")
    for name in names:
        section = SECTIONS[name]
        print(f"\n## {name}\n", flush=True)
        if section.has_parts:
            section.load()(options.only)
        elif section.needs_pomdps and options.pomdps is None:
            print("Skipped: this section needs --pomdps FOLDER")
        elif section.needs_pomdps:
            section.load()(options.pomdps)
        elif not section.needs_suite:
            section.load()()
        elif instances is None:
            print(f"Skipped: this section {_NEEDS_SUITE}")
        else:
            section.load()(instances)


if __name__ == "__main__":
    main()
