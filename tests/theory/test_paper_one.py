"""Each theorem, lemma and example of Shahkar et al. Option 0 is the right one, the paper's x₁."""

from itertools import permutations

import numpy as np
import pytest

from curatedecide import Mallows, PlackettLuce, compose, expected_utility
from curatedecide.theory import (
    RankingDistribution,
    best_composition,
    complementarity,
    diversity_gain,
    misalignment_types,
    pair_accuracies,
    swap,
)
from curatedecide.theory.subsets import subsets
from tests.theory import brute_force

both_models = pytest.mark.parametrize("model", ["mallows", "plackett_luce"])


def cases(model, smallest=3, count=80):
    """A generator, m, k, and a maker of agents that share their φ, or their set of values."""
    for seed in range(count):
        generator = np.random.default_rng(seed)
        m = int(generator.integers(smallest, 8))
        phi, values = generator.uniform(0.15, 0.9), -np.cumsum(generator.uniform(0.1, 1.2, m))

        def agent(ranking, phi=phi, values=values):
            return Mallows(ranking, phi) if model == "mallows" else PlackettLuce(values[np.argsort(ranking)])

        yield generator, m, int(generator.integers(2, m)), agent


def z(count, phi):
    return sum(phi**power for power in range(count))


def different_mistakes(generator, m):
    size, wrong = int(generator.integers(1, (m - 1) // 2 + 1)), generator.permutation(np.arange(1, m))
    heads = wrong[:size], wrong[size : 2 * size]
    return [[*head, 0, *generator.permutation(np.setdiff1d(wrong, head))] for head in heads]


def test_example_1():
    one = RankingDistribution({(0, 2, 1): 0.9, (2, 0, 1): 0.1})
    two = RankingDistribution({(0, 1, 2): 0.8, (1, 0, 2): 0.2})
    teams = [expected_utility(*pair, 2, 0) for pair in ((one, one), (two, two), (one, two))]
    assert teams == pytest.approx([0.9, 0.8, 1.0])
    assert (complementarity(one, two, 2, 0), diversity_gain(one, two, 2, 0)) == pytest.approx((0.1, 0.1))


@both_models
def test_theorem_1_a_twin_helps_an_agent_that_ranks_the_answer_first(model):
    for generator, m, k, agent in cases(model):
        twin = agent([0, *generator.permutation(np.arange(1, m))])
        assert complementarity(twin, twin, k, 0) > 0


def test_lemma_1_a_twin_helps_in_the_top_two_places_and_not_in_the_bottom_two():
    for _, m, _, agent in cases("mallows", smallest=4):
        twins = [agent(np.insert(np.arange(1, m), place, 0)) for place in (0, 1, m - 2, m - 1)]
        assert [complementarity(twin, twin, 2, 0) > 0 for twin in twins] == [True, True, False, False]


def test_theorems_2_and_5_hold_for_mallows():
    for generator, m, _, agent in cases("mallows"):
        assert complementarity(*map(agent, different_mistakes(generator, m)), 2, 0) > 0


def test_theorems_2_and_5_are_false_for_nearly_flat_plackett_luce_values():
    a, b = PlackettLuce([0.12, 0.5, 0.11, 0.1]), PlackettLuce([0.12, 0.11, 0.5, 0.1])
    assert expected_utility(a, b, 2, 0) == pytest.approx(0.22177, abs=1e-5)
    assert [a.pick_probabilities()[0], b.pick_probabilities()[0]] == pytest.approx([0.22560] * 2, abs=1e-5)


def test_example_2_different_mistakes():
    for phi in (0.1, 0.5, 0.9):
        a, b = Mallows([1, 0, 2, 3], phi), Mallows([2, 0, 1, 3], phi)
        assert a.pick_probabilities()[0] == pytest.approx(phi / z(4, phi))
        assert expected_utility(a, b, 2, 0) > phi / z(4, phi)


def test_example_3_one_agent_makes_more_mistakes():
    assert expected_utility(Mallows([0, 1, 2], 0.1), Mallows([1, 0, 2], 0.1), 2, 0) < 1 / z(3, 0.1)


@both_models
def test_theorem_3_different_mistakes_give_a_diversity_gain(model):
    for generator, m, k, agent in cases(model):
        assert diversity_gain(*map(agent, different_mistakes(generator, m)), k, 0) > 0


def aligned_cases(model):
    """Two agents, and options i and j that both rank in that order."""
    for generator, m, k, agent in cases(model):
        first, second = generator.permutation(m), generator.permutation(m)
        i, j = first[np.sort(generator.choice(m, 2, replace=False))]
        decider = agent(second)
        yield agent(first), decider if list(second).index(i) < list(second).index(j) else swap(decider, i, j), k, i, j


@both_models
def test_lemma_2_a_swap_moves_picks_away_from_the_demoted_option(model):
    for curator, decider, k, i, j in aligned_cases(model):
        change = compose(swap(curator, i, j), decider, k) - compose(curator, decider, k)
        assert change[i] < 0
        assert (np.delete(change, i) > -1e-12).all()


@both_models
def test_lemma_3_a_swap_helps_unless_it_demotes_the_answer(model):
    for curator, decider, k, i, j in aligned_cases(model):
        other = next(option for option in range(curator.m) if option not in (i, j))
        for team in ((swap(curator, i, j), decider), (curator, swap(decider, i, j))):
            assert expected_utility(*team, k, other) > expected_utility(curator, decider, k, other)
            assert expected_utility(*team, k, i) < expected_utility(curator, decider, k, i)


def test_example_4_four_curators():
    curators = [(0, 1, 2), (0, 2, 1), (2, 0, 1), (1, 0, 2)]
    one, two, three, four = (
        expected_utility(Mallows(ranking, 0.5), Mallows([0, 1, 2], 0.5), 2, 0) for ranking in curators
    )
    assert two > one > four
    assert two > three > four


@both_models
def test_theorem_4_the_best_curator_reverses_the_wrong_options(model):
    for generator, m, k, agent in cases(model, count=30):
        if m > 5:
            continue
        every = np.array(list(permutations(range(m))))
        best = best_composition(agent(generator.permutation(m)), agent(generator.permutation(m)), 0)
        assert list(best[0].preference()) == [0, *best[1].preference()[:0:-1]]
        highest = expected_utility(agent(every[:, None]), agent(every[None]), k, 0).max()
        assert expected_utility(*best, k, 0) == pytest.approx(highest, abs=1e-12)
        assert diversity_gain(*best, k, 0) > 0


def test_lemma_4_the_order_of_two_mallows_options():
    for phi in (0.2, 0.8):
        for i, j in subsets(6, 2):
            gap = j - i + 1
            expected = gap / (1 - phi**gap) - (gap - 1) / (1 - phi ** (gap - 1))
            assert Mallows(range(6), phi).pick_probabilities([i, j])[0] == pytest.approx(expected)


def test_lemma_5_the_first_k_of_a_mallows_ranking():
    listed = RankingDistribution(brute_force.mallows([3, 0, 4, 1, 2], 0.6))
    for k in range(1, 6):
        assert Mallows([3, 0, 4, 1, 2], 0.6).shortlist_probabilities(k) == pytest.approx(
            listed.shortlist_probabilities(k)
        )


def test_lemmas_6_and_7_a_restricted_ranking_favours_its_first_options():
    for _, m, k, agent in cases("mallows"):
        decider = agent(range(m))
        bounds = [z(size, decider.phi) / z(k, decider.phi) for size in range(1, k + 1)]
        assert (decider.pick_probabilities(subsets(m, k)).cumsum(-1) >= np.array(bounds) - 1e-12).all()


def test_lemma_8_a_heavier_option_is_shortlisted_more_than_in_proportion():
    for generator, m, k, agent in cases("plackett_luce"):
        curator, order = agent(range(m)), generator.permutation(m)
        (i, j), rest = sorted(order[:2]), order[2 : k + 1]
        chance = dict(zip(map(frozenset, subsets(m, k)), curator.shortlist_probabilities(k), strict=True))
        assert chance[frozenset([*rest, i])] / chance[frozenset([*rest, j])] >= np.exp(
            curator.logits[i] - curator.logits[j]
        )


def test_lemma_9_a_restricted_plackett_luce_ranking_is_plackett_luce():
    values, shown = np.array([0.3, -1, 2, 0, 1]), np.array([[0, 2, 3, 4]])
    listed = RankingDistribution(brute_force.plackett_luce(values, 1))
    for k in (1, 2, 3):
        assert listed.narrowing_probabilities(shown, k) == pytest.approx(
            PlackettLuce(values[shown]).shortlist_probabilities(k)
        )


@both_models
def test_theorem_6_and_proposition_1_partial_credit(model):
    for generator, m, k, agent in cases(model):
        twin = agent(range(m))
        assert (np.cumsum(compose(twin, twin, k) - twin.pick_probabilities())[:-1] > 0).all()
        assert complementarity(twin, twin, k, utilities=-np.sort(-generator.random(m))) > 0


def test_theorem_6_is_false_when_all_options_are_worth_the_same():
    twin = PlackettLuce([2, 1, 0])
    assert complementarity(twin, twin, 2, utilities=[1, 1, 1]) == pytest.approx(0, abs=1e-12)


def test_misalignment_types():
    first, second = (
        [[2, 1, 0], [0, 2, 1], [0, 2, 1], [2, 1, 0], [1, 1, 0]],
        [[3, 0, 1], [1, 3, 0], [0, 1, 2], [0, 1, 2], [2, 1, 0]],
    )
    assert list(misalignment_types(first, second, 0)) == [1, 2, 3, 0, 0]


@pytest.mark.parametrize(
    ("temperature", "k", "expected"), [(0.5, 3, (23, 9, 0.0043)), (1, 3, (45, 6, 0.0056)), (1, 2, (45, 5, 0.0051))]
)
def test_sixteen_real_models(sixteen, temperature, k, expected):
    teams = pair_accuracies(sixteen.logprobs, sixteen.answers, k, temperature).mean(-1)
    alone = pair_accuracies(sixteen.logprobs, sixteen.answers, 1, temperature).mean(-1).diagonal()
    distinct = ~np.eye(16, dtype=bool)
    over_alone, over_twins, over_greedy = (
        (teams - np.maximum.outer(base, base))[distinct] for base in (alone, teams.diagonal(), sixteen.correct.mean(1))
    )
    assert ((over_alone > 0).sum(), (over_twins > 0).sum(), round(over_twins.max(), 4)) == expected
    assert over_greedy.max() < 0


def test_the_two_best_real_models(sixteen):
    best = sixteen.only(["Yi-34B", "Qwen-72B"])
    teams = pair_accuracies(best.logprobs, best.answers, 3, 0.5).mean(-1)
    assert teams == pytest.approx(np.array([[0.720629, 0.719918], [0.724641, 0.716765]]), abs=1e-6)
    assert pair_accuracies(best.logprobs, best.answers, 1, 0.5).mean(-1).diagonal() == pytest.approx(
        [0.718312, 0.713852], abs=1e-6
    )
    assert best.correct.mean(1) == pytest.approx([0.7415, 0.7417], abs=5e-5)
