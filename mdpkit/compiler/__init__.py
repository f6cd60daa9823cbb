"""From a spec to an MDP."""
