"""The options that several commands share.

Typer reads an option's flag and help from its annotation. Options that go together are the fields
of a dataclass, which a command under `with_groups` takes as one parameter.
"""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from mdpkit.base.clock import loading, seconds_left
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.log import log
from mdpkit.base.text import quote
from mdpkit.base.tuning import Tuning
from mdpkit.cli.streams import say
from mdpkit.model.distributed import DistributedMDP
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.readers.load import ModelSource, model_source
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.settings import CommandLineText
from mdpkit.solvers.arguments import check_settings
from mdpkit.solvers.methods.registry import METHODS
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.policy_forms import is_file


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    """Declare an option whose help is `text`, shown under the heading `panel`."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take dataclasses of options, which typer does not support by itself.

    Typer is shown each field as a parameter of its own. The command is then called with the
    dataclasses built from them. A field called `command` is given the command's name instead,
    and one called `comm` is left for the command to set.
    """
    groups: dict[str, Any] = {}
    field_names: dict[str, list[str]] = {}
    flattened: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            fields = inspect.signature(groups[name]).parameters
            field_names[name] = [field for field in fields if field != "comm"]
            flattened += [fields[field] for field in field_names[name] if field != "command"]
        else:
            flattened.append(parameter)

    @wraps(command)
    def call(**arguments: Any) -> None:
        built = {}
        for name, group in groups.items():
            if "command" in field_names[name]:
                arguments["command"] = command.__name__
            built[name] = group(**{field: arguments.pop(field) for field in field_names[name]})
        command(**built, **arguments)

    # As keywords, parameters without defaults may follow those that have one.
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flattened]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flattened}
    return call


Encoding = Annotated[
    str | None,
    option("Model", "Of a spreadsheet that is not UTF-8, such as cp1252.", metavar="NAME"),
]

SheetName = Annotated[
    str | None,
    option("Model", "Of a workbook that has the transitions, and other sheets.", metavar="NAME"),
]


@dataclass(frozen=True)
class ModelOptions:
    """The options that say which model to build, and within which limits."""

    spec: Annotated[
        str,
        typer.Argument(
            metavar="SPEC",
            help=(
                "A spec, CSV, .xlsx, .npz, .pomdp or PRISM file; - for standard input; "
                "a bundled spec; or gym:ID."
            ),
        ),
    ]
    settings: Annotated[
        list[str] | None,
        option(
            "Model",
            "Override a parameter, an entry such as hr.S1, or a data file. Repeatable.",
            "--set",
            metavar="NAME=VALUE",
        ),
    ] = None
    discount: Annotated[
        str | None, option("Model", "Replace the discount, and drop average.", metavar="NUMBER")
    ] = None
    horizon: Annotated[
        str | None, option("Model", "Replace the horizon, and drop average.", metavar="N|none")
    ] = None
    average: Annotated[
        bool,
        option("Model", "Use the long-run average per step, or per unit of time.", "--average"),
    ] = False
    observed: Annotated[
        bool, option("Model", "Drop any observations, so that the state is seen.", "--observed")
    ] = False
    question: Annotated[
        str | None,
        option(
            "Model",
            "For PRISM: a property, or its name in --properties.",
            "--property",
            metavar="TEXT",
        ),
    ] = None
    properties: Annotated[
        str | None,
        option("Model", "For PRISM: a file of properties, by default all.", metavar="FILE"),
    ] = None
    encoding: Encoding = None
    sheet: SheetName = None
    max_file_size: Annotated[
        int,
        option("Limits", "Bytes in a file.", min=1, metavar="N"),
    ] = Limits.max_file_size
    max_nesting: Annotated[
        int, option("Limits", "Depth of expressions and parameters.", min=1, metavar="N")
    ] = Limits.max_nesting
    max_states: Annotated[
        int,
        option("Limits", "States in the model.", min=1, metavar="N"),
    ] = Limits.max_states
    max_transitions: Annotated[
        int, option("Limits", "Transitions in the model.", min=1, metavar="N")
    ] = Limits.max_transitions
    max_actions: Annotated[
        int,
        option("Limits", "Different actions.", min=1, metavar="N"),
    ] = Limits.max_actions
    max_terms: Annotated[
        int,
        option(
            "Limits", "Items of an array, or terms of unrolled expressions.", min=1, metavar="N"
        ),
    ] = Limits.max_terms
    command: str = "this command"
    comm: Communicator = ALONE

    @cached_property
    def source(self) -> ModelSource:
        """The model's files. They are read only once, as standard input must be."""
        limits = Limits(
            max_file_size=self.max_file_size,
            max_nesting=self.max_nesting,
            max_states=self.max_states,
            max_transitions=self.max_transitions,
            max_actions=self.max_actions,
            max_terms=self.max_terms,
        )
        options = self.question, self.properties, self.encoding, self.sheet
        read = partial(model_source, self.spec, limits, *options)
        return ModelSource.shared(read, self.overrides(), self.comm)

    def overrides(self) -> Overrides:
        """Return what `--set`, `--discount`, `--observed` and the like change in the model."""
        written = assignments(self.settings or [], "--set")
        parameters = {name: CommandLineText(text) for name, text in written.items()}
        average = self.average or None
        return Overrides(parameters, self.discount, self.horizon, average, self.observed)

    def load(self, *, warn: bool = True, threads: int | None = None) -> MDP:
        """Do as `load_any`, for a command that does not apply to a POMDP."""
        tuning = Tuning(search_threads=threads)
        mdp = self.source.build(self.overrides(), tuning, command=self.command)
        if warn:
            _say_warnings(mdp)
        return mdp

    def load_any(self, *, warn: bool = True, threads: int | None = None) -> MDP | POMDP:
        """Compile the model, and with `warn` say on standard error what in it looks unintended."""
        model = self.source.build_any(self.overrides(), Tuning(search_threads=threads))
        if warn:
            _say_warnings(model)
        return model

    def policy(self, mdp: MDP, name: str | None) -> Any:
        """Turn the text of `--policy` into what `evaluate` takes: a name, or a file's policy."""
        if name is None or not is_file(mdp, name):
            return name  # It may be a misspelt name, for which `evaluate` suggests the right one.
        from mdpkit.saved.fitting import read_policy

        # If the model has a sheet, `--encoding` is meant for that. The policy is then likely to be
        # one that mdpkit wrote, which is UTF-8.
        encoding = None if self.source.has_sheet else self.encoding
        with loading("reading the policy"):
            return read_policy(Path(name), mdp, encoding)


def _say_warnings(model: MDP | POMDP | DistributedMDP) -> None:
    if isinstance(model, MDP) and model.share is not None:
        model = DistributedMDP(model)
        for sentence in model.structure:
            if sentence not in model.warnings:
                log.info(sentence)
    for warning in model.warnings:
        say(f"warning: {warning}")


def assignments(texts: list[str], flag: str) -> dict[str, str]:
    """Split each NAME=VALUE that was given to `flag`, and return the values as text, by name."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, written = text.partition("=")
        if not equals:
            raise input_error(f"{flag} needs NAME=VALUE, not {quote(text)}")
        name = name.strip()
        if found.setdefault(name, written) != written:
            raise input_error(f"{flag} gives {name} twice", remedy="Keep one.")
    return found


SolveMethod = Annotated[str, option("Solver", ", ".join(METHODS) + ".", metavar="NAME")]
Tolerance = Annotated[float, option("Solver", "The error allowed, relative to each value above 1.")]
ToleranceByModel = Annotated[
    float | None,
    option(
        "Solver",
        "The error allowed, relative to each value above 1. By default 1e-8, or for the solution "
        "of a POMDP 1e-3.",
    ),
]
MaxIterations = Annotated[
    int | None, option("Solver", "Stop with exit status 3 after this many.", metavar="N")
]
TimeLimit = Annotated[
    float | None,
    option(
        "Solver", "Stop with exit status 3 after this long, loading included.", metavar="SECONDS"
    ),
]
PlotPath = Annotated[
    Path | None, option("Output", "Also draw the curves, as .png, .svg or .pdf.", metavar="FILE")
]
PolicyName = Annotated[
    str | None,
    typer.Option(
        help="optimal, uniform, one of the spec's policies, or a file from solve or learn. "
        "For a POMDP also qmdp or likeliest-state.",
        metavar="NAME",
    ),
]


@dataclass(frozen=True)
class SolverOptions:
    """The options that are passed on to `solve` or `evaluate`, as keywords of the same names."""

    tolerance: ToleranceByModel = None
    max_iterations: MaxIterations = None
    time_limit: TimeLimit = None
    threads: Annotated[
        int | None,
        option("Solver", "Threads for large models. By default, one a core.", metavar="N"),
    ] = None
    history: Annotated[
        bool, option("Output", "Give the values and policy after each iteration.", "--history")
    ] = False

    def __post_init__(self) -> None:
        check_settings(self.tolerance, self.max_iterations, self.time_limit, self.threads)

    def keywords(self, checkpoint: Path | None = None) -> dict[str, Any]:
        """Return the keywords for a solve of an MDP that starts now, with the time that is left."""
        tolerance = self.tolerance or DEFAULT_TOLERANCE
        keywords = asdict(self) | {"tolerance": tolerance, "time_limit": seconds_left()}
        return keywords if checkpoint is None else keywords | {"checkpoint": checkpoint}


@dataclass(frozen=True)
class ResultOptions:
    """The options that say how much of a solution to show."""

    q: Annotated[bool, option("Output", "Give each action's Q value.", "--q")] = False
    rows: Annotated[
        int | None, option("Output", "How many states the table shows.", min=0, metavar="N")
    ] = None
    verbose: Annotated[
        bool, option("Output", "Say what the solver chooses, and why.", "--verbose", "-v")
    ] = False
