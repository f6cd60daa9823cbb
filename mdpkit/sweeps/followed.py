"""The policies that a sweep follows in place of the optimum."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.readers.files import read_bytes
from mdpkit.readers.load import ModelSource
from mdpkit.saved.fitting import read_policy
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.reading import names_a_file, read_controller
from mdpkit.saved.states import columns_of
from mdpkit.simulation.hidden.shortcuts import SHORTCUTS

Followed = str | os.PathLike[str] | SavedPolicy | Controller
"""A policy's name, the path of its file, or a policy that was loaded."""


@dataclass(frozen=True)
class PolicyReader:
    """A policy that is read for each point's model. `digest` changes if the policy does."""

    read: Callable[[MDP | POMDP], Any] = field(repr=False)
    digest: str


def followed_policies(
    given: Any, model: ModelSource, encoding: str | None
) -> dict[str, PolicyReader | None]:
    """Return the reader of each policy by its label, or None for one that the model can name.

    `given` is None, one `Followed`, a list of them, or a dict of them by label.
    """
    if isinstance(given, Mapping):
        labelled = list(given.items())
    else:
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        labelled = [(_label(each, at, len(listed)), each) for at, each in enumerate(listed, 1)]
    readers = {str(label): _reader(policy, model, encoding) for label, policy in labelled}
    for label, policy in labelled:
        if readers[str(label)] is None and label != policy:
            remedy = "A dict gives labels to files and to loaded policies."
            raise input_error(f"the policy {policy} cannot be labelled {label}", remedy=remedy)
    return readers


def _label(policy: Any, position: int, count: int) -> str:
    if isinstance(policy, str | os.PathLike):
        return str(os.fspath(policy))
    return "saved" if count == 1 else f"saved {position}"


def _reader(policy: Any, model: ModelSource, encoding: str | None) -> PolicyReader | None:
    if isinstance(policy, SavedPolicy):
        return PolicyReader(partial(_loaded, policy), _digest_of(policy))
    if isinstance(policy, Controller):
        return PolicyReader(partial(_loaded, policy), _digest_of_controller(policy))
    if not isinstance(policy, str | os.PathLike):
        raise input_error(
            "a sweep takes a policy by its name, as a file, or as one from load_policy",
            remedy="Write the rule under [policies], where it can use the parameters.",
        )
    own = model.content.get("policies") if model.kind == "spec" else None
    names = ["optimal", "uniform", *SHORTCUTS, *(own if isinstance(own, dict) else ())]
    if isinstance(policy, str) and (policy in names or not names_a_file(policy)):
        return None
    path = Path(policy)
    # If the model has a sheet, the encoding is meant for that.
    read = partial(_from_file, path.absolute(), None if model.has_sheet else encoding)
    return PolicyReader(read, hashlib.sha256(read_bytes(path, model.limits)).hexdigest())


def _loaded(policy: SavedPolicy | Controller, model: MDP | POMDP) -> object:
    """The policy as it is, since `evaluate` fits it to any model or says why it cannot."""
    return policy


def _from_file(path: Path, encoding: str | None, model: MDP | POMDP) -> Policy | Controller:
    if isinstance(model, POMDP):
        return read_controller(path, model.mdp.limits, encoding)
    return read_policy(path, model, encoding)


def _digest_of_controller(controller: Controller) -> str:
    digest = hashlib.sha256(repr((controller.actions, controller.observations)).encode())
    edges = controller.offsets, controller.edge_observations, controller.edge_targets
    for array in (controller.node_actions, *edges):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _digest_of(policy: SavedPolicy) -> str:
    decisions = policy.decisions
    columns = columns_of(policy.states)
    names = [{name: list(map(str, own)) for name, own in columns.items()}, decisions.actions]
    digest = hashlib.sha256(repr(names).encode())
    for array in (policy.codes, decisions.offsets, decisions.drawn, decisions.probabilities):
        digest.update(array.tobytes())
    return digest.hexdigest()
