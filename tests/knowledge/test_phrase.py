import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess.knowledge.phrase import Phrase, load_parser, rephrase, with_tags
from vlc_jax.errors import InputError

# Each line holds a question, its phrase and its subject.
EXAMPLES = [
    tuple(line.split(" | "))
    for line in """
What is the purpose of the umbrella? | The purpose of the umbrella is | the umbrella
What is the kettle used for? | The kettle is used for | the kettle
What is the farmer carrying? | The farmer is carrying | the farmer
What does the goat eat? | The goat eats | the goat
What is behind the barn? | Something is behind the barn | the barn
What kind of tractor is this? | This kind of tractor is | the tractor
What color is the canoe? | The color of the canoe is | the canoe
What song are the sailors singing? | The song that the sailors are singing is | the sailors
Which tool cuts the rope? | The tool that cuts the rope is | the tool
In which town was this violin made? | This violin was made in some town | this violin
Who painted this fence? | Someone painted this fence | this fence
Where does this beetle live? | This beetle lives in | this beetle
When was this bridge built? | This bridge was built in | this bridge
Why is the baker smiling? | The baker is smiling because | the baker
Why is she whistling? | She is whistling because | the person
How is this jam made? | This jam is made by | this jam
How deep is the pond? | The pond is as deep as | the pond
How many strings does a cello have? | The number of strings that a cello has is | a cello
Is the lantern lit? | The lantern is lit | the lantern
Can the penguin fly? | The penguin can fly | the penguin
Does the cabin have a chimney? | The cabin has a chimney | the cabin
Doesn't the cabin have a chimney? | The cabin doesn't have a chimney | the cabin
Does the cabin need paint? | The cabin needs paint | the cabin
Is it a pond or is it a lake? | It is a pond or it is a lake | a pond
Name the tree behind the shed. | The tree behind the shed is | the tree
Can you tell me why the road is closed? | The road is closed because | the road
The fence is made of what? | The fence is made of | the fence
This soup comes from which country? | This soup comes from some country | this soup
If it rains what will the hiker wear? | If it rains, the hiker will wear | the hiker
The oven is hot. What is it used for? | The oven is hot. It is used for | the oven
whats the farmer carrying | The farmer is carrying | the farmer
Waht  is the farmer carrying ?? | The farmer is carrying | the farmer
WHAT IS THE FARMER CARRYING? | The farmer is carrying | the farmer
Butter or jam? | Butter or jam | butter
Why? | Something | something
?! | Something | something
""".strip().splitlines()
]
FUNCTION_WORDS = "what which who where when why how many is are does can the a this it of in or , ."
CONTENT_WORDS = "goat ladder wooden carrying painted quickly"


@pytest.fixture(scope="module")
def parser():
    return load_parser("en_core_web_sm")


@pytest.mark.parametrize(("question", "text", "subject"), EXAMPLES)
def test_question_becomes_an_open_statement(parser, question, text, subject):
    assert rephrase([question], parser) == [Phrase(text, subject)]


def test_a_phrase_does_not_depend_on_its_batch(parser):
    batch = [*reversed(EXAMPLES), EXAMPLES[0], EXAMPLES[0]]
    assert rephrase([row[0] for row in batch], parser) == [row[1:] for row in batch]


@pytest.mark.parametrize("question", ["¿Dónde está el gato?", "这是什么", "42", "a\x00b\ud800"])
def test_text_that_is_not_english_keeps_its_words(parser, question):
    [phrase] = rephrase([question], parser)
    assert re.findall(r"\w+", phrase.text.lower()) == re.findall(r"\w+", question.lower())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(f"{FUNCTION_WORDS} {CONTENT_WORDS}".split()), max_size=10))
def test_no_order_of_words_loses_a_content_word(parser, words):
    [phrase] = rephrase([" ".join(words)], parser)
    for word in CONTENT_WORDS.split():
        assert phrase.text.lower().count(word) == words.count(word)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_gets_a_phrase_and_a_subject(parser, question):
    [phrase] = rephrase([question], parser)
    assert phrase.text.strip()
    assert phrase.subject.strip()


@pytest.mark.parametrize(
    ("tags", "ending"),
    [
        ([], ""),
        (["dog"], " with dog"),
        (["dog", "chair"], " with dog and chair"),
        (["dog", "chair", "hot dog"], " with dog, chair and hot dog"),
    ],
)
def test_tags_follow_the_phrase(tags, ending):
    assert with_tags("The kettle is", tags) == f"The kettle is{ending}"


def test_a_missing_model_says_how_to_get_one(tmp_path):
    for name in ("no_such_model", str(tmp_path)):
        with pytest.raises(InputError, match=r"spacy download en_core_web_sm.*knowledge\.parser"):
            load_parser(name)
