import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess.knowledge.relations import RELATIONS, comet_prompt, plain_prompt
from preprocess.knowledge.sentences import mentions_answer, to_sentences


def test_relations_follow_table_3():
    names = list(RELATIONS)
    assert (len(names), names[0], names[10], names[-1]) == (30, "AtLocation", "isAfter", "xWant")
    for template, question in RELATIONS.values():
        assert (template.count("{0}"), template.count("{1}"), question.count("{}")) == (1, 1, 1)


def test_prompts():
    assert comet_prompt("The oar is with boat", "UsedFor") == "The oar is with boat UsedFor [GEN]"
    assert plain_prompt("The oar is", "the oar", "UsedFor") == (
        "The oar is. What is the oar used for?"
    )


def test_outputs_fill_their_templates():
    generations = {"AtLocation": [" a  shed. "], "PartOf": ["a NATO boat"], "xWant": ["to {rest}"]}
    assert to_sentences("the oar", generations) == [
        "You are likely to find the oar in a shed",
        "A NATO boat has the oar",
        "As a result the oar wants to {rest}",
    ]


@pytest.mark.parametrize("output", ["none", " None.", "", "...", "___", "Oar", "an oar", "PersonX"])
def test_an_output_that_says_nothing_is_dropped(output):
    assert to_sentences("the oar", {"IsA": [output]}) == []


def test_none_inside_an_output_is_kept():
    assert to_sentences("it", {"HasA": ["none left"]}) == ["It has none left"]


@pytest.mark.parametrize(
    ("later", "kept"),
    [
        ("row a boat", False),  # 3 shared words exceed 0.7 * 4.
        ("row a small boat", True),  # 3 do not exceed 0.7 * 5.
        ("Row a boat home fast", True),  # 4 do not exceed 0.7 * 6.
        ("home, row a boat", False),
        ("a boat", True),
    ],
)
def test_near_duplicates_are_dropped_across_relations(later, kept):
    sentences = to_sentences("the oar", {"CapableOf": ["row a boat home"], "UsedFor": [later]})
    assert sentences == ["The oar can row a boat home"] + [f"The oar is used for {later}"] * kept


def test_a_short_output_is_kept_once():
    generations = {"MadeOf": ["wood", "Wood."], "NotMadeOf": ["wood", "glass"]}
    assert to_sentences("it", generations) == ["It is made of wood", "It is not made of glass"]


@pytest.mark.parametrize(
    ("output", "filled"),
    [
        ("PersonX greets PersonY", "the cook greets another person"),
        ("person x's hat", "the cook's hat"),
        ("Person Y\u2019s hat", "another person's hat"),
        ("personzs hat", "a third person's hat"),
        ("a call from Y", "a call from another person"),
        ("X drops ___", "the cook drops something"),
        ("an x ray, an x-ray or a personality", "an x ray, an x-ray or a personality"),
        ("a person yawning", "a person yawning"),
    ],
)
def test_placeholders_are_replaced(output, filled):
    assert to_sentences("the cook", {"Causes": [output]}) == [f"Sometimes the cook causes {filled}"]


outputs = st.lists(st.sampled_from(["PersonX", "person y", "___", "none", "rows", "a", "boat."]))


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(list(RELATIONS)), st.lists(outputs.map(" ".join))))
def test_sentences_are_distinct_and_repeated_beams_add_none(generations):
    sentences = to_sentences("the cook", generations)
    assert len(set(sentences)) == len(sentences)
    for sentence in sentences:
        assert sentence[0].isupper()
        assert not any(mark in sentence.lower() for mark in ("personx", "person y", "_"))
    doubled = {relation: beams * 2 for relation, beams in generations.items()}
    assert to_sentences("the cook", doubled) == sentences


@pytest.mark.parametrize(
    ("answers", "mentioned"),
    [
        (["sail", "Wooden spoon"], True),
        (["cook"], True),
        (["two"], True),
        (["in the back"], True),
        (["wood", "oar"], False),
        (["in the shed"], False),
        ([], False),
    ],
)
def test_mentions_answer(answers, mentioned):
    assert mentions_answer("The cook's two wooden oars are in the back", answers) is mentioned
