"""`to_gymnasium`, which imports Gymnasium only when it is called."""

from typing import Any, Literal

from mdpkit.base.errors import input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.text import quote
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP


def to_gymnasium(
    mdp: MDP | POMDP,
    *,
    max_steps: int | None = None,
    observation: Literal["index", "vector"] = "index",
) -> Any:
    """Return the model as a Gymnasium environment.

    Observations index `mdp.states`, and actions index `mdp.actions`. Costs come as negative
    rewards, and the last reward includes the discounted final value. `info["action_mask"]` gives
    the legal actions, and `step` raises `SpecError` for any other. Measures, constraints and the
    shocks of `logit` are left out.

    In continuous time, `info["duration"]` is how long the step took, and `info["time"]` the time
    since the reset. The reward is discounted to the step's start, so the next observation's value
    counts `discount ** duration`.

    The environment of a POMDP never shows the state. Its observations index `mdp.observations`,
    and `reset` gives the number after the last of those, since nothing has been observed yet.

    Args:
        mdp: The model. A terminal state or its horizon terminates an episode.
        max_steps: The number of steps after which an episode is truncated. By default none is.
        observation: With "vector", an observation is the state's variables as float32, with a 0
            or a 1 for each label of a variable that has labels. `env.observations` then has a row
            for every state, from which a trained network gives a policy to `evaluate`.

    Returns:
        A `gymnasium.Env` whose spaces are `Discrete`, except that vectors come from a `Box`.

    Raises:
        SpecError: Gymnasium is not installed, every start state is terminal, without a
            discount a step can last for ever, or "vector" has no variables to show.
    """
    if not isinstance(mdp, MDP | POMDP):
        raise input_error(f"to_gymnasium needs a model, not {type(mdp).__name__}")
    if observation not in ("index", "vector"):
        raise input_error(f'observation must be "index" or "vector", not {quote(observation)}')
    if observation == "vector" and isinstance(mdp, POMDP):
        raise input_error(
            "a POMDP does not show its variables, so its observations are not vectors",
            remedy='Use observation="index", or pass `pomdp.mdp` to have the state in sight.',
        )
    import_optional("gymnasium", "to_gymnasium")
    if isinstance(mdp, POMDP):
        from mdpkit.simulation.hidden.gym_env import HiddenEnv

        return HiddenEnv(mdp, max_steps)
    from mdpkit.simulation.gym_env import ModelEnv, VariablesEnv

    return VariablesEnv(mdp, max_steps) if observation == "vector" else ModelEnv(mdp, max_steps)
