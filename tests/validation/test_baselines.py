from itertools import combinations_with_replacement

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nlpca.validation.baselines import majority_class, simple_rules, thresholded
from nlpca.validation.labels import ClassEncoding


@given(seed=st.integers(0, 999), n_classes=st.integers(2, 3), sign=st.sampled_from([1, -1]))
def test_no_other_cuts_make_fewer_training_errors(seed, n_classes, sign):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % n_classes
    index = np.round(labels + 0.6 * rng.normal(size=60), 1)
    train = np.arange(60) < 45
    places = np.r_[-np.inf, np.unique(index) + 0.01]
    least = min(
        (np.digitize(index, cuts) != labels)[train].sum()
        for cuts in combinations_with_replacement(places, n_classes - 1)
    )
    predicted = thresholded(sign * index, labels, train[None])[0]
    assert (predicted != labels)[train].sum() == least
    relabelled = np.where(train, labels, 0)
    np.testing.assert_array_equal(thresholded(sign * index, relabelled, train[None])[0], predicted)


def test_the_majority_is_the_training_part_s():
    train = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]], bool)
    assert majority_class(np.array([2, 2, 0, 1, 1]), train).tolist() == [[2], [1]]


def test_the_majority_rule_is_no_worse_than_chance_between_even_classes():
    labels, test = np.repeat([0, 1], 10), np.repeat(np.eye(4, dtype=bool), 5, axis=1)
    rules = simple_rules(None, None, ClassEncoding.of(labels, None), labels[None], ~test)
    assert (rules["majority"][0][:, 0] != labels)[test].mean() == 0.5
