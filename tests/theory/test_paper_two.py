"""Each result of Guo et al. Where one is false as stated, the test is the counterexample."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from curatedecide.errors import InputError
from curatedecide.stats.intervals import paired_difference, proportion
from curatedecide.stats.pooling import evaluate_pool, fit_pool
from curatedecide.theory import (
    Observer,
    Record,
    Undefined,
    error_correlation,
    exact_rho_star,
    fit_scale,
    fit_selection,
    published,
    select_by_confidence,
    simulate_pair,
)
from curatedecide.theory.estimates import both_wrong


def gain(first, second, rho, count=200_000):
    pair = simulate_pair(first, second, rho, count, seed=0)
    return select_by_confidence(*pair).mean() - max(record.correct.mean() for record in pair)


def test_eq_7_is_a_only_at_chance_and_is_no_correlation_from_0_62():
    assert [published.rho_star(a, a) for a in (0.5, 0.8)] == pytest.approx([0.5, 3.2])
    assert published.rho_star(0.62, 0.62) > 1


def test_theorems_1_and_3_and_the_radiologists_are_false_since_equal_agents_gain_at_any_correlation():
    assert published.rho_star(0.5, 0.5) < 0.8
    assert gain(Observer(0.5, 1.5), Observer(0.5, 1.5), 0.8) > 0.02
    assert gain(Observer(0.75, 1.5), Observer(0.75, 1.5), 0.8) > 0.02
    assert gain(Observer(0.75, 1.5), Observer(0.75, 1.5), 0.4) > 0.06
    assert published.accuracy_ceiling(0.5, 0.5, 0.8, 0.5) == 0.5


def test_theorem_1_is_false_the_other_way_too():
    assert published.rho_star(0.8, 0.7) > 0.1
    assert gain(Observer(0.8, 0.1), Observer(0.7, 0.1), 0.1) < -0.02


def test_eq_8_and_corollary_1_promise_more_than_any_selection_can_give():
    assert published.team_accuracy(0.6, 0.6, 1.5, 1.5, 0) > 1 - published.both_wrong(0.6, 0.6, 0)
    assert published.maximum_gain(0.6, 0.6, 1.5, 2) == pytest.approx(0.4 * (1 + math.erf(0.75)) / 2)


def test_eqs_9_to_11_and_15():
    assert [published.kappa(rho) for rho in (0, 0.95, 1)] == pytest.approx([0, 1.959964 * 2**0.5, math.inf])
    assert published.weights(3, 4, 0) == pytest.approx((0.6, 0.8))
    assert isinstance(published.weights(1, 1, 1), Undefined)
    assert not published.selects_first(0.6, 0.9, 0.8, 0.7)
    assert list(
        select_by_confidence(Record(np.ones(1), np.array([0.9])), Record(np.zeros(1), np.array([0.7])), (0.6, 0.8))
    ) == [0]


def test_eqs_12_to_14_are_identities():
    first, second = simulate_pair(Observer(0.8, 1), Observer(0.6, 2), 0.3, 2_000, seed=0)
    a, b, rho = first.accuracy.value, second.accuracy.value, error_correlation(first, second).value
    differ, team = first.correct != second.correct, select_by_confidence(first, second)
    assert rho == pytest.approx(np.corrcoef(first.correct, second.correct)[0, 1])
    assert published.both_wrong(a, b, rho) == pytest.approx(both_wrong(first, second))
    assert published.disagreement(a, b, rho) == pytest.approx(differ.mean())
    assert published.selection_gain(differ.mean(), team[differ].mean()) == pytest.approx(team.mean() - (a + b) / 2)


def test_theorem_2_has_bounds_that_cross_and_that_equal_sensitivities_break():
    assert published.gain_bounds(1, 0.05) == pytest.approx((0.199, 0.178), abs=1e-3)
    assert gain(Observer(0.7, 1.5), Observer(0.7, 1.5), 0) > published.gain_bounds(0, 0.3)[1] + 0.1


def test_proposition_1_holds_for_a_positive_correlation_and_not_for_a_negative_one():
    def variance_is_bounded(rho, d):
        accuracy = 0.7 + gain(Observer(0.7, d), Observer(0.7, d), rho)
        return accuracy * (1 - accuracy) / 100 <= published.variance_bound(0.3, d, d, rho, 100)

    assert variance_is_bounded(0.3, 1.5)
    assert not variance_is_bounded(-0.4, 0.2)


def test_proposition_2_gives_table_2_only_from_rho_star_equal_to_a():
    assert [published.rho_star_multiclass(0.75, classes) for classes in (2, 10, 16)] == pytest.approx(
        [0.75, 0.25, 0.19], abs=0.005
    )
    assert published.rho_star(0.75, 0.75) == pytest.approx(2.25)


def test_proposition_3_is_false_since_shrinking_both_confidences_changes_no_choice():
    pair = simulate_pair(Observer(0.8, 3), Observer(0.7, 3), 0.3, 5_000, seed=0)
    shrunk = [Record(record.correct, 0.25 + record.confidence / 2) for record in pair]
    assert shrunk[0].calibration.value == pytest.approx(pair[0].calibration.value / 2)
    assert select_by_confidence(*shrunk) == pytest.approx(select_by_confidence(*pair))
    assert published.rho_star_miscalibrated(0.8, 0.25) == pytest.approx(0.4)


@given(st.floats(0.55, 0.95), st.floats(0.3, 0.55), st.floats(0.55, 1), st.floats(0.55, 1))
def test_the_gain_changes_sign_at_the_exact_threshold(strong, weak, q_strong, q_weak):
    def exact_gain(rho):
        p00 = published.both_wrong(strong, weak, rho)
        return (1 - strong - p00) * q_weak - (1 - weak - p00) * (1 - q_strong)

    threshold = exact_rho_star(strong, weak, q_strong, q_weak)
    assert exact_gain(threshold - 1e-6) > 0 > exact_gain(threshold + 1e-6)


def test_the_fitted_threshold_separates_simulated_gains_from_losses():
    observers = Observer(0.8, 1), Observer(0.7, 1)
    threshold = fit_selection(*simulate_pair(*observers, 0.3, 200_000, seed=1)).rho_star
    assert gain(*observers, threshold - 0.1) > 0 > gain(*observers, threshold + 0.1)


def test_intervals_cover_the_truth_about_95_times_in_100():
    covered = []
    for seed in range(400):
        first, second = simulate_pair(Observer(0.75, 1.2), Observer(0.65, 2), 0.4, 500, seed=seed)
        estimates = (
            first.accuracy,
            first.sensitivity,
            error_correlation(first, second),
            paired_difference(first.correct - second.correct),
        )
        covered.append(
            [one.low <= truth <= one.high for one, truth in zip(estimates, (0.75, 1.2, 0.4, 0.1), strict=True)]
        )
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.03)
    assert proportion(0.5, 100).interval == pytest.approx((0.4038, 0.5962), abs=1e-4)


def test_degenerate_agents_give_a_reason_and_no_nan():
    usual, other = simulate_pair(Observer(0.7, 1), Observer(0.7, 1), 0, 200, seed=0)
    perfect = Record(np.ones(200), usual.confidence)
    flat = [Record(record.correct, np.full(200, 0.9)) for record in (usual, other)]
    assert "always right" in error_correlation(perfect, usual).reason
    assert "wrong answers" in perfect.sensitivity.reason
    assert "always right" in fit_selection(perfect, usual).rho_star.reason
    assert "only one right" in fit_selection(usual, usual).rho_star.reason
    assert "does not vary" in flat[0].sensitivity.reason
    assert "same amount" in fit_selection(*flat).rho_star.reason
    assert isinstance(published.rho_star(1, 0.5), Undefined)
    with pytest.raises(InputError, match="no agents"):
        simulate_pair(Observer(0.95, 1), Observer(0.5, 1), 0.9, 10, seed=0)


def test_temperature_scaling_recovers_the_scale():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(20_000, 4))
    assert fit_scale(4 * logits, (logits + generator.gumbel(size=logits.shape)).argmax(1)) == pytest.approx(
        0.25, abs=0.01
    )


def test_newtons_method_finds_scipys_optimum():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(3, 4, 300))
    answers, closed = (features[0] - features[1] + generator.gumbel(size=(4, 300))).argmax(0), np.zeros((4, 300))
    reference = minimize(lambda weights: evaluate_pool(features, closed, answers, weights, 1.0).loss, np.zeros(3))
    assert fit_pool(features, closed, answers).weights == pytest.approx(reference.x, abs=1e-3)
