import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from baselines.synthetic import synthetic_contents
from tests.tiny import WIDTHS
from vlc_jax.config import load_config
from vlc_jax.data.batch import Plan, Share
from vlc_jax.data.layout import Layout
from vlc_jax.data.order import evenly_long, in_batches, shuffled_epochs
from vlc_jax.data.packing import MOST_SHAPES, pack
from vlc_jax.data.sequences import SequenceFeed
from vlc_jax.data.supervision import draw_supervised
from vlc_jax.models.vlc_bert import Role
from vlc_jax.records.memory import MemoryRecords
from vlc_jax.records.schema import SpecialTokens
from vlc_jax.vqa.questions import Question

seeded = settings(derandomize=True, deadline=None, max_examples=60)
shapes = st.tuples(st.integers(1, 5), st.integers(1, 30))


@seeded
@given(arrays(int, shapes, elements=st.integers(0, 300)), st.integers(1, 8))
def test_packed_examples_fit_their_rows_and_never_overlap(lengths, multiple):
    lengths[:, 0] += 1
    (row, slot, start), row_length, slots, rows = pack(lengths, multiple)
    assert not (rows % multiple).any()
    np.testing.assert_array_equal(row >= 0, lengths > 0)
    for step in range(len(lengths)):
        tokens, taken = np.zeros((rows[step], row_length), int), np.zeros((rows[step], slots), int)
        for at in np.flatnonzero(lengths[step]):
            tokens[row[step, at], start[step, at] : start[step, at] + lengths[step, at]] += 1
            taken[row[step, at], slot[step, at]] += 1
        assert (tokens.sum(), tokens.max(), taken.max()) == (lengths[step].sum(), 1, 1)


@seeded
@given(
    st.lists(st.tuples(st.lists(st.integers(4, 99)), st.integers(1, 9)), min_size=1), st.booleans()
)
def test_a_batch_is_laid_out_as_its_examples_are_one_by_one(examples, fused):
    expected = {"word": [], "token_type": [], "role": [], "position": []}
    for words, regions in examples:
        text = [1, *words, 2, *[0, 2] * fused, 3, 2]
        roles = [Role.WORD] * (len(words) + 2) + [Role.FUSED, Role.WORD] * fused + [Role.WORD] * 2
        expected["word"] += text + [0] * (regions + 1)
        expected["token_type"] += [0] * (len(words) + 2) + [3, 3] * fused + [1, 1]
        expected["token_type"] += [2] * (regions + 1)
        expected["role"] += roles + [Role.REGION] * regions + [Role.END]
        expected["position"] += [*range(len(text)), *[len(text)] * regions, len(text) + 1]
    questions, regions = zip(*examples, strict=True)
    layout = Layout(SpecialTokens(cls=1, sep=2, mask=3), fused)
    tokens = layout.tokens([np.array(words, int) for words in questions], np.array(regions))
    assert {name: values.tolist() for name, values in tokens.items()} == expected


@pytest.mark.parametrize(
    ("backend", "compiled", "filled"), [("cpu", MOST_SHAPES, 0.95), ("gpu", 2, 0.9)]
)
def test_a_long_run_has_few_shapes_and_little_padding(monkeypatch, backend, compiled, filled):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    lengths = np.random.default_rng(0).gamma(2.5, 9, (5000, 64)).astype(int).clip(0, 110) + 25
    packing = pack(lengths)
    assert len(set(packing.rows)) == compiled
    assert lengths.sum() / (packing.rows.sum() * packing.row_length) > filled


@seeded
@given(st.integers(1, 200), st.integers(1, 40), st.integers(0, 9))
def test_every_epoch_and_every_evaluation_has_each_example_once(examples, batch_size, seed):
    lengths = np.random.default_rng(seed).integers(1, 99, examples)
    evaluation = evenly_long(in_batches(np.arange(examples), batch_size), lengths)
    assert (evaluation >= 0).any(axis=1).all()
    for steps in (*np.split(shuffled_epochs(examples, batch_size, 2, seed), 2), evaluation):
        assert sorted(steps[steps >= 0]) == list(range(examples))


def test_supervision_keeps_at_most_500_unhelped_questions():
    is_helped = np.arange(20000) % 2 == 0
    supervised = draw_supervised(is_helped, 4000, seed=0)
    assert supervised[~is_helped].sum() == 500
    assert supervised[is_helped].sum() == pytest.approx(2000, abs=100)


def test_hosts_load_disjoint_shares_of_the_same_batch():
    config = load_config("okvqa")
    records = MemoryRecords(synthetic_contents(config, {"train": 40}, widths=WIDTHS, answers=6))
    plan = Plan(shuffled_epochs(40, 16, 1, 0), 4, training_seed=0)
    feed = SequenceFeed(config.model, records.vocabulary.answers, records, ["train"], plan)
    joined = jax.tree.map(
        lambda *parts: np.concatenate(parts), *(feed.batch(1, Share(host, 2)) for host in (0, 1))
    )
    jax.tree.map(np.testing.assert_array_equal, joined, feed.batch(1, Share()))


def test_mirroring_flips_boxes_words_and_answers_together():
    config = load_config("vqa")
    contents = synthetic_contents(config, {"train": 1}, widths=WIDTHS, answers=6)
    contents.splits = {"train": [Question(0, "Left?", "random/0")]}
    contents.question_record = lambda _: {
        "image": 0,
        "word_pieces": np.array([[7, 8]]),
        "answers": ["on left"] * 10,
    }
    boxes = np.float32([[0, 0, 99, 49], [0, 10, 20, 30]])
    contents.image_record = lambda _: {
        "size": [100, 50],
        "boxes": boxes,
        "features": np.ones((2, 32)),
    }
    plan = Plan(np.zeros((200, 1), int), training_seed=0)
    feed = SequenceFeed(
        config.model, ["on left", "on right"], MemoryRecords(contents), ["train"], plan
    )

    seen = []
    for step in range(len(feed)):
        batch = feed.batch(step, Share())
        whole, box = (
            np.float64(batch.inputs.geometry[batch.inputs.role == Role.REGION]).round(3).tolist()
        )
        assert whole == [0.495, 0.49, 0.99, 0.98]
        seen.append((batch.inputs.word[0, 1], *box, batch.targets["answer"][0, 0].argmax()))
    plain, mirrored = (7, 0.1, 0.4, 0.2, 0.4, 0), (8, 0.89, 0.4, 0.2, 0.4, 1)
    assert set(seen) == {plain, mirrored}
    assert 80 < seen.count(mirrored) < 120
