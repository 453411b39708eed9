"""People often write a quiz with the answer first, where a model's liking for a letter would pass for skill."""

import numpy as np

from curatedecide.data.options import Listed, is_one_label_set, shuffled
from curatedecide.data.questions import LabelledQuestion
from curatedecide.stats.positions import favoured_place


def evenly_placed(questions: list[LabelledQuestion], notes: list[str]) -> list[LabelledQuestion]:
    """With their options shuffled, if one place holds too many of the answers."""
    labelled = [one for one in questions if one.answer >= 0]
    if len({id(one.options) for one in labelled}) < 2:
        return questions
    favoured = favoured_place(*np.array([(one.answer, len(one.options)) for one in labelled]).T)
    if not favoured or not favoured.is_habit:
        return questions
    if is_one_label_set([[option.name for option in one.options] for one in labelled]):
        return questions
    notes.append(
        f"{favoured.share:.0%} of the answers were option {favoured.place + 1}, so the options were shuffled, in the "
        "same way each time."
    )
    return list(map(_shuffled, questions))


def _shuffled(one: LabelledQuestion) -> LabelledQuestion:
    listed = shuffled(one.question, Listed(one.options, (), (one.answer,) if one.answer >= 0 else ()))
    return one._replace(options=listed.options, answer=listed.right[0] if listed.right else one.answer)
