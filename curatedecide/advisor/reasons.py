"""The advice in plain words."""

from collections.abc import Iterator

import numpy as np

from curatedecide.advisor.choice import Choice
from curatedecide.advisor.next_steps import Needed
from curatedecide.advisor.results import Advice, Candidate
from curatedecide.analysis.pairs import PairResult
from curatedecide.policy.rule_kinds import Cutter, Stopper
from curatedecide.policy.stage import Stage
from curatedecide.scores.sheets import LETTERS

FEWEST_IN_SUBJECT = 10
NAMED = 3
ALIKE = 0.7


def points(gain: float, interval: tuple[float, float]) -> str:
    return f"{100 * gain:+.1f} points (95%: {100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def price(candidate: Candidate) -> str:
    return f"{candidate.calls:.2f} calls" if candidate.cost is None else f"a cost of {candidate.cost:.4g}"


def explain(advice: Advice, choice: Choice, needed: Needed | None) -> Iterator[str]:
    """In everyday words. The verdict comes first."""
    yield _no_team(advice, choice) if advice.verdict == "alone" else _team(advice, needed)
    yield from _basis(advice, choice)
    yield from _abstaining(advice)
    yield from _letters(advice, choice)
    if advice.verdict != "alone" and choice.table.is_written:
        yield from (*_votes(advice), *_subjects(advice))
    elif advice.verdict != "alone":
        yield from (*_roles(advice), *_mistakes(advice), *_subjects(advice))
    if advice.recommended.plan.options or advice.at_chance or choice.letters.is_confounded or choice.trial:
        return
    match = advice.cheapest_match
    if len(match.plan.stages) > 1 and match.plan.stages != advice.recommended.plan.stages:
        how = "" if match.budget is None else f" Ask for it with --budget {match.budget:.4g}."
        yield (
            f"The cheapest team that matches the best model on these labels is {_names(match)}, at {price(match)} "
            f"a question: {points(match.gain, match.gain_interval)}.{how}"
        )
    elif len(match.plan.stages) == 1 and len(advice.models) > 1:
        yield f"No team matches {match.members[0]} for less than it costs."


def explain_pairs(advice: Advice) -> Iterator[str]:
    """In the papers' terms."""
    if advice.verdict != "alone":
        yield from _diversity(advice) if advice.evidence.table.is_written else _threshold(advice)
    if not (advice.recommended.plan.options or advice.at_chance):
        yield from _pairs_to_avoid(advice)


def _names(candidate: Candidate) -> str:
    return " → ".join(candidate.members)


def _best(advice: Advice) -> str:
    return f"{advice.best_single.model} ({advice.best_single.accuracy:.1%})"


def _outcome(candidate: Candidate) -> str:
    return f"gets {candidate.accuracy:.1%}, or {points(candidate.gain, candidate.gain_interval)}"


def _over_budget(advice: Advice) -> str | None:
    chosen = advice.recommended
    if chosen.budget is None or (advice.best_single.cost or 0) <= chosen.budget * (1 + 1e-9):
        return None
    return (
        f"Your best model, {_best(advice)}, is over the budget. The best choice within it is {_names(chosen)}, at "
        f"{price(chosen)} a question: it {_outcome(chosen)} against that model."
    )


def _team(advice: Advice, needed: Needed | None) -> str:
    chosen = advice.recommended
    outcome = f"{_names(chosen)} {_outcome(chosen)}, on questions that it was not fitted to"
    if advice.verdict == "team":
        return f"A team beats your best model, {_best(advice)}: {outcome}."
    why = "it gives the right answers more probability, which shows with fewer labels"
    why = "its members' votes are expected to do better, and tell how sure it is" if chosen.plan.proposes else why
    settle = "Any gain in accuracy is too small for more labels to be likely to settle."
    if needed:
        settle = f"About {needed.labels:,} more labels would settle it"
        if needed.chosen < needed.labels:
            settle += f", or {needed.chosen:,} that `label` chooses from many more questions"
        settle += ", if `label` chooses them." if needed.chosen == needed.labels and advice.unlabelled else "."
    return _over_budget(advice) or (
        f"A team may beat your best model, {_best(advice)}, but that is unproven: {outcome}. It is recommended because "
        f"{why}. {settle}"
    )


def _no_team(advice: Advice, choice: Choice) -> str:
    chosen, best = advice.recommended, _best(advice)
    if advice.at_chance and choice.table.is_written:
        return "No model is ever right. Check that the answers are written as the models write theirs."
    if advice.at_chance:
        chance = choice.judge.sample.mean(1 / choice.table.counts)
        return (
            f"No model can be told from guessing here: the best is {best}, and chance gives {chance:.1%}. No team can "
            "be built on that."
        )
    if (favoured := choice.letters.favoured) and choice.letters.is_confounded:
        return (
            f"These scores cannot tell whether a team helps: {favoured.share:.0%} of the answers are option "
            f"{LETTERS[favoured.place]}, so a liking for that letter passes for skill. Nothing was fitted, and even "
            f"the best model here, {best}, may owe its lead to that."
        )
    if over_budget := _over_budget(advice):
        return over_budget
    if chosen.corrects_letters:
        return (
            f"One model is all that you need: {_names(chosen)} with its liking for some letters corrected, which costs "
            f"no call. It {_outcome(chosen)} against {best} as it comes."
        )
    if len(advice.models) == 1:
        return f"Use {best} alone: it is the only model in the scores. Score another to look for a team."
    if team := advice.best_team:
        return (
            f"Use {best} alone. The best team found, {_names(team)}, did not hold up on unseen questions: "
            f"{points(team.gain, team.gain_interval)}."
        )
    within = "" if chosen.budget is None else " within the budget"
    return f"Use {best} alone. No other model{within} adds enough to it to be told from chance."


def _basis(advice: Advice, choice: Choice) -> Iterator[str]:
    best, picked = advice.best_single, choice.judge.sample.mean(choice.judge.picked.correct)
    if trial := choice.trial:
        yield (
            f"The team and {best.model} were fixed beforehand. They differ on {trial.share:.1%} of questions, and "
            f"{trial.labels:,} labels drawn from those gave the gain."
        )
        if (top := advice.models[0]).model != best.model:
            yield f"{top.model} now measures {top.accuracy:.1%}, so may be the best; the team is above that too."
    elif advice.verdict != "alone" and best.accuracy - picked >= 0.001:
        yield (
            f"The gain errs low, since {best.model} has the luck of having been picked on these labels. Picking the "
            f"best model gets {picked:.1%} on unseen questions."
        )


def _letters(advice: Advice, choice: Choice) -> Iterator[str]:
    if (favoured := choice.letters.favoured) and not choice.letters.is_confounded:
        rival = choice.table.models[choice.judge.best_if_shuffled]
        other = "" if rival == advice.best_single.model else f" With them shuffled, {rival} would be the best model."
        yield (
            f"{favoured.share:.0%} of the answers are option {LETTERS[favoured.place]}, so a gain counts only as far "
            f"as it would hold with the options shuffled.{other} If all questions have the same options, say so in a "
            "column named options."
        )
    for stage in advice.recommended.plan.stages:
        if stage.letter_bias:
            bias, sizes = stage.letter_bias[-1], " or ".join(str(len(one)) for one in stage.letter_bias)
            most, least = (LETTERS[bias.index(extreme(bias))] for extreme in (max, min))
            yield (
                f"{stage.member} likes the letter {most} most and {least} least. That is corrected on lists of {sizes} "
                "options."
            )
    if advice.verdict != "alone" and (alone := advice.best_alone).corrects_letters:
        yield f"With no team, {_names(alone)} corrected {_outcome(alone)}, at {price(alone)} a question."


def _abstaining(advice: Advice) -> Iterator[str]:
    outcome, plan = advice.abstention, advice.recommended.plan
    if outcome is None:
        return
    rules = [f"is under {plan.min_confidence:.1%} sure"] if plan.min_confidence else []
    rules += ["finds that no option fits"] if plan.min_in_scope else []
    if rules:
        promise = f", which keeps it within {advice.max_error:.1%} on new ones" if advice.max_error else ""
        yield (
            f"It abstains when it {' or '.join(rules)}. It then answers {outcome.answered:.1%} of questions, and "
            f"{outcome.error or 0:.1%} of those answers are wrong{promise}."
        )
    if outcome.caught is not None:
        yield f"It abstains on {outcome.caught:.0%} of the {outcome.out_of_scope:,} questions that no option covers."


def _shortlist(stage: Stage) -> str:
    return " and ".join(cutter.explain(setting) for cutter, setting in stage.rules_of(Cutter)) or "keeps every option"


def _roles(advice: Advice) -> Iterator[str]:
    plan = advice.recommended.plan
    first, *rest = plan.stages
    costs = {model.model: model.cost for model in advice.models}
    cheaper = (costs[first.member] or 0) < (costs.get(rest[0].member) or 0)
    yield (
        f"{first.member} curates{', as it costs less to ask' if cheaper else ''}, and {_shortlist(first)}. "
        f"{rest[0].member} is shown {'the full list' if rest[0].sees == 'all' else 'only that shortlist'}."
    )
    for stage in rest[1:]:
        yield f"{stage.member} comes next, and is shown {'the full list' if stage.sees == 'all' else 'the shortlist'}."
    if plan.combine == "pool":
        weights = ", ".join(
            f"{weight:.2f} × {member}" for member, weight in zip(plan.members, plan.weights[-1], strict=True)
        )
        yield f"Their scores are added: {weights}."
        if min(plan.weights[-1]) < 0:
            yield "A negative weight cancels mistakes that the others share with that model."
    else:
        yield plan.combiner.explanation
    for stopper, setting in first.rules_of(Stopper):
        yield (
            f"The team stops as soon as {stopper.explain(setting)}, so it makes {advice.recommended.calls:.2f} "
            f"calls a question and not {len(plan.stages)}."
        )


def _votes(advice: Advice) -> Iterator[str]:
    chosen, table = advice.recommended, advice.evidence.table
    (first, second, *rest), plan = chosen.members, chosen.plan
    further = (
        f" Until one answer is {chosen.gate:.0%} sure, it goes on to {', then '.join(rest)}." if chosen.gate else ""
    )
    yield f"{first} and {second} are asked side by side.{further}"
    votes = ", ".join(
        f"{weight:.2f} for {member}" for member, weight in zip(plan.members, plan.weights[-1], strict=True)
    )
    yield f"Each answer counts as a vote: {votes}."
    best = table.correct[[table.models.index(member) for member in plan.members]].max(0)
    yield f"They are all wrong on {1 - table.sample.mean(best):.1%} of questions, which the confidence allows for."


def _diversity(advice: Advice) -> Iterator[str]:
    chosen, table = advice.recommended, advice.evidence.table
    correct = table.correct[[table.models.index(member) for member in chosen.members]]
    own_best = max(map(table.sample.mean, correct))
    gain = chosen.gain + round(advice.baseline_accuracy - own_best, 12)
    pairs = [pair for pair in advice.pairs if {pair.curator, pair.decider} <= set(chosen.members)]
    if known := [pair.error_correlation for pair in pairs if pair.error_correlation is not None]:
        yield (
            f"The members' error correlation is ρ = {np.mean(known):.2f} on average, and at most {max(known):.2f}. The "
            "lower it is, the more often the others can outvote one's mistake."
        )
    yield (
        f"Copies of one member would only repeat its answer, so the team's diversity gain is "
        f"{100 * gain:+.1f} points. A decider that is never wrong would make that "
        f"{100 * (table.sample.mean(correct.max(0)) - own_best):+.1f}."
    )


def _first_pair(advice: Advice) -> PairResult | None:
    members = tuple(advice.recommended.members[:2])
    return next((pair for pair in advice.pairs if (pair.curator, pair.decider) == members), None)


def _threshold(advice: Advice) -> Iterator[str]:
    if (pair := _first_pair(advice)) and pair.error_correlation is not None and pair.rho_star is not None:
        side = "below" if pair.error_correlation < pair.rho_star else "not below"
        yield (
            f"The errors of {pair.curator} and {pair.decider} correlate at ρ = {pair.error_correlation:.2f}, {side} "
            f"the ρ* = {pair.rho_star:.2f} at which just taking the more confident answer stops paying."
        )


def _mistakes(advice: Advice) -> Iterator[str]:
    table, (first, second) = advice.evidence.table, advice.recommended.members[:2]
    if first == second or second not in table.models:
        return
    (one, two), mean = (table.correct[table.models.index(model)] for model in (first, second)), table.sample.mean
    yield (
        f"Why this pair: only {first} is right on {mean(one * (1 - two)):.1%} of questions, and only {second} "
        f"on {mean(two * (1 - one)):.1%}."
    )
    both_wrong, (subjects, numbers) = (1 - one) * (1 - two), np.unique(table.subjects, return_inverse=True)
    shares = np.bincount(numbers, table.weights * both_wrong) / np.bincount(numbers, table.weights)
    is_large = (np.bincount(numbers, table.evenly_drawn) >= FEWEST_IN_SUBJECT) & (subjects != "")
    rates = dict(zip(subjects[is_large].tolist(), shares[is_large].tolist(), strict=True))
    worst = ", ".join(
        f"{subject} ({rates[subject]:.0%})" for subject in sorted(rates, key=lambda name: (-rates[name], name))[:NAMED]
    )
    where = f", most often in {worst}" if len(rates) > 1 else ""
    yield f"They fail together on {mean(both_wrong):.1%} of questions{where}."


def _subjects(advice: Advice) -> Iterator[str]:
    large = [subject for subject in advice.subjects if subject.questions >= FEWEST_IN_SUBJECT]
    parts = []
    for verb, sign, order in (("helps", 1, large), ("hurts", -1, large[::-1])):
        if named := [subject for subject in order if np.sign(subject.gain) == sign][:NAMED]:
            parts.append(
                f"{verb} most on "
                + ", ".join(f"{one.subject} ({100 * one.gain:+.0f} points, {one.questions} questions)" for one in named)
            )
    if parts and len(large) > 1 and advice.evidence.table.stands_for is None:
        yield f"The team {', and '.join(parts)}. The extremes of many subjects are partly chance."


def _pairs_to_avoid(advice: Advice) -> Iterator[str]:
    """Among the stronger models, where a user would be tempted."""
    strong = {model.model for model in advice.models[: max(4, len(advice.models) // 2)]}
    chosen = set(advice.recommended.members)
    pairs = [
        pair
        for pair in advice.pairs
        if {pair.curator, pair.decider} <= strong and not {pair.curator, pair.decider} <= chosen
    ]
    if harmful := [pair for pair in pairs if (pair.complementarity or 0) < 0]:
        worst = min(harmful, key=lambda pair: round(pair.complementarity or 0, 12))
        yield (
            f"Avoid {worst.curator} → {worst.decider} as the paper's team: it is "
            f"{-100 * (worst.complementarity or 0):.1f} points below its better member."
        )
    if alike := [pair for pair in pairs if (pair.error_correlation or 0) > ALIKE]:
        twins = max(alike, key=lambda pair: pair.error_correlation or 0)
        yield (
            f"Avoid {twins.curator} with {twins.decider}: they make the same mistakes (ρ = "
            f"{twins.error_correlation:.2f})."
        )
