"""Paper 1's rule: only the latest member's scores count."""

from curatedecide.policy.rule_kinds import Combiner

RULE = Combiner(lambda scores, *_: scores[-1], "The decider then has the last word.", uses_earlier_members=False)
