import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide import Mallows, PlackettLuce, compose, expected_utility
from curatedecide.errors import InputError, LimitError
from curatedecide.theory import RankingDistribution, chain, pair_accuracies, simulate_chain
from curatedecide.theory.integral import pick_chances
from tests.theory import brute_force

TEMPERATURES = st.sampled_from([0, 0.1, 0.5, 1, 3])


def logits(m):
    return st.lists(
        st.one_of(st.floats(-3, 3), st.floats(-150, 150), st.sampled_from([0.0, 1.0, -math.inf])),
        min_size=m,
        max_size=m,
    )


@st.composite
def agents(draw, m):
    """An agent, and its distribution over rankings by brute force."""
    kind = draw(st.sampled_from(["plackett_luce", "mallows", "explicit"]))
    if kind == "mallows":
        centre, phi = draw(st.permutations(range(m))), draw(st.sampled_from([0, 0.2, 0.7, 1]))
        return Mallows(centre, phi), brute_force.mallows(centre, phi)
    values, temperature = draw(logits(m)), draw(TEMPERATURES)
    listed = brute_force.plackett_luce(values, temperature)
    return RankingDistribution(listed) if kind == "explicit" else PlackettLuce(values, temperature), listed


@given(st.data())
def test_any_two_agents_match_brute_force(data):
    m = data.draw(st.integers(1, 5))
    k, (curator, first), (decider, second) = data.draw(st.tuples(st.integers(1, m), agents(m), agents(m)))
    assert compose(curator, decider, k) == pytest.approx(brute_force.chain([first, second], [k]), abs=1e-9)


@given(st.data())
def test_the_integral_matches_enumeration(data):
    m = data.draw(st.integers(2, 12))
    k = data.draw(st.integers(1, m - 1))
    curator, decider = (PlackettLuce(data.draw(logits(m)), data.draw(TEMPERATURES)) for _ in range(2))
    exact = compose(curator, decider, k)
    for wanted in (np.arange(m), np.array([m // 2])):
        assert pick_chances(curator.log_weights, decider.log_weights, k, wanted) == pytest.approx(
            exact[wanted], abs=1e-9
        )


@given(st.data())
def test_shortlists_of_three_from_many_match_enumeration(data):
    m, temperature = data.draw(st.integers(11, 14)), data.draw(TEMPERATURES)
    scores, answer = np.array([[data.draw(logits(m))] for _ in range(2)]), np.array([data.draw(st.integers(0, m - 1))])
    agents = PlackettLuce(scores[:, None], temperature), PlackettLuce(scores[None], temperature)
    assert pair_accuracies(scores, answer, 3, temperature) == pytest.approx(
        expected_utility(*agents, 3, answer), abs=1e-11
    )


@pytest.mark.parametrize(("m", "k"), [(77, 5), (150, 10), (1000, 20)])
def test_many_options_agree_with_simulation(m, k):
    generator = np.random.default_rng(m)
    a = 2 * generator.normal(size=m)
    b = a + 2 * generator.normal(size=m)
    exact, draws = compose(PlackettLuce(a), PlackettLuce(b), k), 20_000
    kept = np.argpartition(a + generator.gumbel(size=(draws, m)), -k)[:, -k:]
    picks = kept[np.arange(draws), (b[kept] + generator.gumbel(size=kept.shape)).argmax(1)]
    assert exact.sum() == pytest.approx(1, abs=1e-9)
    assert (abs(np.bincount(picks, minlength=m) / draws - exact) <= 4.5 * np.sqrt(exact / draws) + 2 / draws).all()


@given(st.data())
def test_chains_match_brute_force(data):
    members, listed = zip(*[data.draw(agents(5)) for _ in range(3)], strict=True)
    sizes = sorted(data.draw(st.lists(st.integers(1, 5), min_size=2, max_size=2)), reverse=True)
    outcome = chain(members, sizes)
    assert outcome.exact
    assert outcome.probabilities == pytest.approx(brute_force.chain(listed, sizes), abs=1e-9)


def test_simulation_is_within_its_stated_error():
    explicit = RankingDistribution({(0, 1, 2, 3, 4): 0.3, (4, 2, 0, 1, 3): 0.7})
    members = [Mallows([2, 0, 1, 4, 3], 0.6), PlackettLuce([[0, 1, 2, 0, -1], [1, 1, 0, 0, 3]]), explicit]
    simulated = simulate_chain(members, [4, 2], draws=40_000, seed=1)
    assert (abs(simulated.probabilities - chain(members, [4, 2]).probabilities) < 4 * simulated.standard_error).all()


def test_a_large_chain_is_simulated():
    agent = PlackettLuce(np.linspace(0, 8, 77))
    outcome = chain([agent] * 3, [10, 3], draws=2_000)
    assert not outcome.exact
    assert 0 < outcome.standard_error.max() < 0.02
    assert outcome.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("m", "k"), [(4, 3), (4, 4), (4, 1), (30, 6), (150, 3)])
def test_questions_broadcast_and_pairs_factorise(m, k):
    generator = np.random.default_rng(0)
    scores, answers = generator.normal(size=(2, 3, m)), generator.integers(m, size=3)
    each = [
        [[compose(PlackettLuce(a[q], 0.5), PlackettLuce(b[q], 0.5), k)[answers[q]] for q in range(3)] for b in scores]
        for a in scores
    ]
    both = expected_utility(PlackettLuce(scores[:, None], 0.5), PlackettLuce(scores[None], 0.5), k, answers)
    assert both == pytest.approx(np.array(each), abs=1e-10)
    assert pair_accuracies(scores, answers, k, 0.5) == pytest.approx(both, abs=1e-10)


def test_memory_is_bounded_however_many_questions():
    agent = PlackettLuce(np.random.default_rng(0).normal(size=(10_000, 10)))
    tracemalloc.start()
    compose(agent, agent, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_partial_credit():
    curator, decider = PlackettLuce([1, 0, 2]), Mallows([1, 2, 0], 0.4)
    assert expected_utility(curator, decider, 2, utilities=[1, 0.5, 0]) == pytest.approx(
        compose(curator, decider, 2) @ [1, 0.5, 0]
    )


def test_exact_mallows_refuses_past_its_limit():
    with pytest.raises(LimitError, match="limit"):
        compose(Mallows(range(77), 0.5), Mallows(range(77), 0.5), 5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PlackettLuce([0, math.nan]), "NaN"),
        (lambda: PlackettLuce([0, 1], -1), "temperature"),
        (lambda: Mallows([0, 0, 1], 0.5), "once"),
        (lambda: Mallows([0, 1], 2), "phi"),
        (lambda: RankingDistribution({(0, 1): 0.5}), "add up"),
        (lambda: compose(PlackettLuce([0, 1]), PlackettLuce([0, 1]), 3), "k must"),
        (lambda: compose(PlackettLuce([0, 1]), PlackettLuce([0, 1, 2]), 1), "different numbers"),
        (lambda: expected_utility(PlackettLuce([0, 1]), PlackettLuce([0, 1]), 1, answer=2), "index"),
        (lambda: expected_utility(PlackettLuce([0, 1]), PlackettLuce([0, 1]), 1), "either"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
