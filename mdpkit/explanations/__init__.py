"""A solved model as a short rule, and the reasons for one state's action.

A rule is a decision list: the first case whose tests all hold gives the action. As everywhere, the
search only proposes. It works on a weighted sample of the decisions, and each rule that it proposes
is then evaluated exactly.

From the top down:

- `explain` is the entry point, and `result` and `output` are what it gives. `reasons` is `--state`.
- `rounds` lets the search and the exact evaluation in `trials` take turns.
- `search` grows, polishes and prunes a rule, with tests from `splits` and formulas from `fitting`.
- `sample` has the decisions, with the `visits` and the `regrets` that make up their costs.
- `rules`, `formulas` and `terms` are what a rule is made of, and `wording` puts it into words.
- `features` and `families` find which terms and formulas a model offers.
"""
