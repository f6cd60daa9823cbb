"""Compiling the rule form, in which steps change the values of variables.

Here the spec's expressions are resolved into a `Program`, with every check that needs no state.
`mdpkit.statespace.rules` then finds the states and their transitions.
"""

from collections.abc import Iterator
from dataclasses import replace

from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import ROOT, KeyLocation, LimitError, Problems, input_error
from mdpkit.base.source import Source
from mdpkit.base.text import listing
from mdpkit.base.tuning import Tuning
from mdpkit.expressions.build import constant
from mdpkit.expressions.label_checks import check_parameter_spellings
from mdpkit.expressions.resolver import ActionSignatures
from mdpkit.expressions.scope import Scope
from mdpkit.expressions.tree import Node
from mdpkit.model.criterion import Average, Criterion, Total, Unspecified
from mdpkit.model.distributed import ONLY_RULES, refuse_distributed
from mdpkit.model.domains import Domain, ListDomain, item_names
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP, ONLY_ACTION
from mdpkit.readers.spec import header, schema
from mdpkit.readers.spec.domains import define_shape, grid_of, labels_of, variable_domains
from mdpkit.readers.spec.features import feature_lists
from mdpkit.readers.spec.question import question_of
from mdpkit.readers.spec.rule_events import EventReader
from mdpkit.readers.spec.rule_observations import Observer
from mdpkit.readers.spec.rule_steps import ExpressionReader, StepReader
from mdpkit.readers.spec.rule_vocabulary import vocabulary_of
from mdpkit.statespace.placement import Grid
from mdpkit.statespace.rules.assemble import assemble
from mdpkit.statespace.rules.hoisting import hoisted
from mdpkit.statespace.rules.ir import Program, Step
from mdpkit.statespace.variables import Variables


def compile_rules(
    spec: schema.Spec,
    scope: Scope,
    source: Source | None,
    tuning: Tuning,
    comm: Communicator,
    *,
    observed: bool = False,
) -> MDP | POMDP:
    """Return the model of a rule-form spec. The other arguments are as for `compile_spec`."""
    observer = Observer(is_on=not observed)
    program = _ProgramReader(spec, scope, observer, source).read()
    if not comm.is_distributed:
        return observer.model_of(assemble(program, scope.limits, source, tuning, comm))
    _check_can_distribute(program, observer)
    try:
        return assemble(program, scope.limits, source, tuning, comm)
    except LimitError as error:
        problem = error.problems[0]
        remedy = f"States and transitions are counted for one rank's share. {problem.remedy}"
        raise LimitError(replace(problem, remedy=remedy)) from None


def _check_can_distribute(program: Program, observer: Observer) -> None:
    """Refuse by name, before any state is expanded, what takes the whole model to solve."""
    if isinstance(program.criterion, Unspecified):
        raise program.criterion.error()
    refused = {
        "a model with observations": observer.has_any,
        "a model in continuous time": program.in_continuous_time,
        "the total criterion, at discount 1,": isinstance(program.criterion, Total),
        "the average criterion": isinstance(program.criterion, Average),
        "a model with constraints": program.question.constraints,
        "logit choice": program.question.logit is not None,
    }
    for what, is_given in refused.items():
        if is_given:
            refuse_distributed(what, remedy=ONLY_RULES if "criterion" in what else "")


def read_program(spec: schema.Spec, scope: Scope) -> Program:
    """Return a spec resolved, and without any observations, or raise with every mistake."""
    return _ProgramReader(spec, scope, Observer(is_on=False)).read()


class _ProgramReader:
    """Resolves a whole spec, gathering its mistakes so that they are reported together."""

    def __init__(
        self, spec: schema.Spec, scope: Scope, observer: Observer, source: Source | None = None
    ) -> None:
        self.source = source
        self.spec = spec
        self.scope = scope
        self.problems = Problems()
        self.variables = spec.variables or {}
        self.actions = spec.actions if isinstance(spec.actions, dict) else {}
        self.shapes: dict[str, int | None] = dict.fromkeys(self.variables)
        self.labels = {name: labels_of(domain) for name, domain in self.variables.items()}
        self.expressions = ExpressionReader(
            self.scope, self.shapes, self.labels, self.problems, observer
        )
        self.remarks: list[str] = []
        self.events = EventReader(spec, self.actions, self.expressions)

    def read(self) -> Program:
        """Return the program, or raise a `SpecError` with every mistake."""
        spec = self.spec
        problems = self.problems
        self._check_shapes()
        header.define_top_level_names(spec, self.scope, problems)
        self._define_variables()
        self._define_labels()
        variables = self._read_variables()
        header.check_lets(spec.let, self.scope, problems)
        duration_site = self._first_use("duration")
        self.events.check_keys(duration_site)
        criterion: Criterion = Unspecified()
        with problems.gathering():
            criterion = header.criterion_of(
                spec, self.scope, in_continuous_time=self.events.has_any or bool(duration_site)
            )
        with problems.gathering():
            objective = header.objective_of(self._first_use("reward"), self._first_use("cost"))
        actions = [self._action(name, keys) for name, keys in self.actions.items()]
        waits = self.events.waits()
        then = [
            self._step(f"step {position + 1} of [[then]]", keys, ROOT / "then" / position, reader)
            for position, keys in enumerate(spec.then)
            for reader in self.expressions.repeated(keys.repeats, ROOT / "then" / position / "for")
        ]
        where = self.expressions.optional(spec.where, ROOT / "where")
        terminal = self.expressions.optional(spec.terminal, ROOT / "terminal")
        terminal_value = self.expressions.optional(spec.terminal_value, ROOT / "terminal_value")
        horizon_value = self.expressions.optional(spec.horizon_value, ROOT / "horizon_value")
        initial = self._initial()
        signatures = {action.name: [choice.kind for choice in action.choices] for action in actions}
        policies = self._policies(signatures)
        features = feature_lists(spec, self.scope, variables, self.source, problems)
        question = question_of(spec, self._measure_sites(), criterion, self.scope, problems)
        header.check_swallowed_keys(self.scope, problems)
        check_parameter_spellings(self.scope.meanings, problems)
        problems.raise_if_any()
        header.check_terminal_value(spec, problems, can_stop=spec.terminal is not None)
        problems.raise_if_any()
        self.remarks += header.horizon_value_remarks(spec, criterion)
        has_actions = bool(actions)
        if not has_actions:
            actions = [self._step(ONLY_ACTION, schema.Action(), ROOT / "then", self.expressions)]
        return Program(
            name=spec.name,
            description=spec.description,
            variables=variables,
            criterion=criterion,
            objective=objective,
            question=question,
            actions=tuple(actions),
            then=tuple(then),
            has_actions=has_actions,
            where=where,
            initial=initial,
            terminal=terminal,
            terminal_value=terminal_value,
            horizon_value=horizon_value,
            policies=policies,
            features=features,
            vocabulary=vocabulary_of(spec, self.scope, variables, signatures),
            remarks=(
                *header.name_remarks(self.scope),
                *dict.fromkeys(self.remarks + self.events.remarks),
            ),
            waits=waits,
            duration_site=duration_site,
        )

    def _check_shapes(self) -> None:
        """Refuse what the schema allows only for the listed form, and a spec that is empty."""
        spec = self.spec
        problems = self.problems
        header.refuse_keys(spec, ["states"], "rule", problems)
        if not self.variables:
            remedy = "Add one, as in x = { min = 0, max = 9 }."
            problems.add("[variables] is empty", ROOT / "variables", remedy)
        if isinstance(spec.actions, list):
            remedy = "Write [actions.NAME]."
            problems.add("in the rule form, each action is a table", ROOT / "actions", remedy)
        elif not self.actions and not spec.then and not spec.events:
            remedy = "Add [actions.NAME], [[then]] steps, or [events.NAME]."
            problems.add("nothing ever happens", remedy=remedy)
        for key in ("terminal", "terminal_value", "horizon_value"):
            if isinstance(getattr(spec, key), list | dict):
                remedy = 'Write it in quotes, as in "x == 0".'
                problems.add(f"in the rule form, {key} is an expression", ROOT / key, remedy)

    def _define_variables(self) -> None:
        for name, domain in self.variables.items():
            with self.problems.gathering():
                self.scope.define(name, "variable", ROOT / "variables" / name, labels_of(domain))

    def _define_labels(self) -> None:
        """Let every expression write the labels of variables and choices without quotes."""
        domains = [(ROOT / "variables" / name, domain) for name, domain in self.variables.items()]
        for action, keys in self.actions.items():
            choose = ROOT / "actions" / action / "choose"
            domains += [(choose / name, domain) for name, domain in keys.choose.items()]
        for site, domain in domains:
            listed = site if isinstance(domain, list) else site / "values"
            for label, position in labels_of(domain).items():
                with self.problems.gathering():
                    self.scope.define(label, "label", listed / position)

    def _read_variables(self) -> Variables:
        """Work out each variable's size and domain, which other expressions need to know."""
        for name, written in self.variables.items():
            site = ROOT / "variables" / name
            self.shapes[name] = define_shape(name, written, site, self.scope)
        domains: dict[str, Domain] = {}
        grids: dict[str, Grid] = {}
        for name, written in self.variables.items():
            site = ROOT / "variables" / name
            with self.problems.gathering():
                own = variable_domains(name, written, self.shapes[name], site, self.scope)
                domains |= own
                for domain in {id(each): each for each in own.values()}.values():
                    if grid := grid_of(written, domain, site, self.scope):
                        grids |= {item: grid for item, each in own.items() if each is domain}
                    if isinstance(domain, ListDomain):
                        self.labels[name] = labels_of(list(domain.items))
        if self.shapes and all(size == 0 for size in self.shapes.values()):
            self.problems.add("every variable is an empty array", ROOT / "variables")
        return Variables(domains, self.shapes, grids)

    def _first_use(self, payoff_key: str) -> KeyLocation | None:
        """Return where the spec first has `reward`, `cost` or `duration`, or a rate of that."""
        for site, rates in self.events.tables_with_rates():
            if getattr(rates, f"{payoff_key}_rate", None) is not None:
                return site / f"{payoff_key}_rate"
        for site, keys in self._tables_with_payoffs():
            if getattr(keys, payoff_key) is not None:
                return site / payoff_key
        return None

    def _measure_sites(self) -> dict[str, KeyLocation]:
        """Return where each measure is first written."""
        sites: dict[str, KeyLocation] = {}
        for site, rates in self.events.tables_with_rates():
            for name in rates.measure_rates:
                sites.setdefault(name, site / "measure_rates" / name)
        for site, keys in self._tables_with_payoffs():
            for name in keys.measures:
                sites.setdefault(name, site / "measures" / name)
        return sites

    def _tables_with_payoffs(self) -> Iterator[tuple[KeyLocation, schema.Payoff]]:
        """Yield every step, each followed by its outcomes."""
        steps: list[tuple[KeyLocation, schema.Step]] = []
        steps += [(ROOT / "actions" / name, keys) for name, keys in self.actions.items()]
        steps += self.events.tables()
        steps += [(ROOT / "then" / position, keys) for position, keys in enumerate(self.spec.then)]
        for site, step in steps:
            yield site, step
            for position, outcome in enumerate(step.outcomes or ()):
                yield site / "outcomes" / position, outcome

    def _action(self, name: str, keys: schema.Action) -> Step:
        site = ROOT / "actions" / name
        if keys.repeats:
            remedy = (
                'For an action for each value, write choose = { i = { min = 0, max = "n - 1" } }.'
            )
            self.problems.add("an action cannot have `for`", (site / "for").key, remedy)
        return self._step(name, keys, site, self.expressions)

    def _step(
        self, name: str, keys: schema.Step, site: KeyLocation, outer: ExpressionReader
    ) -> Step:
        if not isinstance(keys, schema.Action):
            outer.observer.step += 1
        reader = StepReader(name, keys, site, outer)
        step = reader.read()
        if isinstance(keys, schema.Action):
            self.events.add_action(reader, keys, site)
        self.remarks += reader.remarks()
        return step if self.problems else hoisted(step)

    def _initial(self) -> Node | dict[str, Node] | None:
        """Resolve `initial`, which is a weight on each state, or a constant for each variable."""
        written = self.spec.initial
        site = ROOT / "initial"
        if not isinstance(written, dict):
            return self.expressions.optional(written, site)
        nodes = self.expressions.assignments.resolve(written, site, is_initial=True)
        missing = [
            each
            for name, size in self.shapes.items()
            for each in item_names(name, size)
            if each not in nodes and name not in written and each not in written
        ]
        if missing:
            remedy = "Give every variable a value, or write a condition in quotes."
            self.problems.add(f"initial has no value for {listing(missing)}", site, remedy)
        for node in nodes.values():
            if node.uses:
                self.problems.add(f"an initial value cannot depend on {node.first_use}", node.site)
        return nodes

    def _policies(self, signatures: ActionSignatures) -> dict[str, Node]:
        policies = {}
        for name, written in self.spec.policies.items():
            site = ROOT / "policies" / name
            with self.problems.gathering():
                if not isinstance(written, str):
                    message = "in the rule form, a policy is an expression whose value is an action"
                    raise input_error(message, site)
                if written in signatures and not signatures[written]:
                    # An action's whole name means that action, even if it cannot be parsed.
                    policies[name] = constant(written, site)
                else:
                    policies[name] = self.scope.resolve_policy(written, site, signatures)
        return policies
