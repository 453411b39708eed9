import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide.members.written import among, as_proposal, exact, loose


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("**42**", "42"),
        ("It is 9. Final answer: 9.", "9"),
        ("6 times 7.\n\n**Final answer:** 42", "42"),
        ("6 times 7.\n**Final Answer: 42**", "42"),
        ("Answer: 41\nNo, wait.\nFinal answer: `42`", "42"),
        ("<think>Is the answer 41?</think>\n42", "42"),
        ("So it is $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}"),
        ("She has 6 * 7 eggs. So the final answer is 42.", "42"),
        ("6 * 7 = 42\n#### 42", "42"),
        ('```json\n{"reasoning": "why not", "answer": [1, 2]}\n```', "[1, 2]"),
        ('{"answer": 3, "unit": "kg"}', '{"answer": 3, "unit": "kg"}'),
        ("Final answer:\n```python\ndef f():\n    return 1\n```", "def f():\n    return 1"),
        ("The answer is hard to give.\nAsk a lawyer.", "The answer is hard to give.\nAsk a lawyer."),
        ("__init__", "__init__"),
        ("**a** and **b**", "**a** and **b**"),
        ("<think>Let me see", None),
        ("Final answer:", None),
        ("  ", None),
    ],
)
def test_the_final_answer(text, answer):
    assert as_proposal(text).answer == answer


@pytest.mark.parametrize(
    ("one", "other", "ways"),
    [
        ("42", "42.0", (True, True)),
        ("0.50", "+0.5.", (True, True)),
        ('{"a": 1, "b": [2.0]}', '{"b":[2],"a":1}', (True, True)),
        ("[1,\u00a02]", "[1, 2]", (True, True)),
        ("caf\u00e9", "cafe\u0301", (True, True)),
        ("The Nile.", "nile", (False, True)),
        ("$1,200", "1200", (False, True)),
        ("007", "7", (False, False)),
        ("[1, 2]", "[2, 1]", (False, False)),
        ("[true]", "[1]", (False, False)),
        ('["1"]', "[1]", (False, False)),
        ("{}", "[]", (False, False)),
        ("1,2", "12", (False, False)),
        ("12345678901234567890123456789012", "12345678901234567890123456789013", (False, False)),
    ],
)
def test_only_what_is_surely_equal_is_merged(one, other, ways):
    assert (exact(one) == exact(other), loose(one) == loose(other)) == ways


def test_thoughts_are_kept_as_reasoning():
    assert as_proposal("<think>6 times 7</think>Final answer: 42").reasoning == "6 times 7\nFinal answer: 42"


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab1 ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
)


@given(VALUES, VALUES)
def test_json_is_the_same_exactly_when_its_values_are(one, other):
    assert exact(json.dumps([one])) == exact(json.dumps([one], sort_keys=True, indent=2))
    is_same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (exact(json.dumps([one])) == exact(json.dumps([other]))) == is_same


@given(
    st.lists(
        st.sampled_from(["**", "`", "$", "Answer:", "\n", " ", "4", "{", "}", "\\boxed{", "</think>", "a"]), max_size=12
    )
)
def test_any_text_is_read_and_reading_it_again_changes_nothing(parts):
    answer = as_proposal("".join(parts)).answer
    assert answer is None or as_proposal(answer).answer == answer


@pytest.mark.parametrize(
    ("said", "meant"), [("B", "A"), ("A", "A"), ("(c)", None), ("C. Fig", "fig"), ("Pear.", "pear")]
)
def test_an_answer_among_options(said, meant):
    assert among(["pear", "A", "fig"], as_proposal(said)).answer == meant
