"""Against what the authors' own code computed for the case in tests/reference."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

from baselines.learner import Learner, Setup, load_weights, to_passes
from baselines.vlc_bert import VLCBert
from preprocess.embedder import encode, load_sentence_model
from preprocess.torch_files import read_checkpoint
from tests.reference import build_case
from vlc_jax.cli.main import main
from vlc_jax.data.batch import Plan, Share
from vlc_jax.mesh import Devices
from vlc_jax.models.vlc_bert import Role
from vlc_jax.records.reader import Records
from vlc_jax.run import Run
from vlc_jax.training.evaluation import load_model
from vlc_jax.training.recipe import Recipe
from vlc_jax.training.step import Stepper
from vlc_jax.weights.release import to_release

EXPECTED = json.loads(Path(build_case.__file__).with_name("expected.json").read_text())
ANSWERS = "aokvqa/specialized_vocab_train.csv"
EXACT = ["model.dtype=float32", "model.mirror=false"]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    build_case.main(folder, seed=0)
    assert not main(
        ["prepare", "aokvqa-authors", "--data", str(folder), "--out", str(folder / "records")]
    )
    for model in EXPECTED:
        files = [str(folder / f"{model}.model"), "--answers", str(folder / ANSWERS)]
        assert not main(["import", *files, "--out", str(folder / model)])
    return folder


def by_question(model, key):
    return np.array([one[key] for one in EXPECTED[model]["questions"].values()], np.float32)


def in_order(batch, values):
    return np.stack([np.asarray(values)[batch.example == at][0] for at in range(6)])


def float32_batch(case, run, family, packed):
    """The six as one batch, with the rounding that records bring taken out again."""
    records = Records(case / "records")
    batch = family.feed(
        records, ["val"], Plan(np.arange(6)[None], 1, 0, packed=packed), None
    ).batch(0, Share())
    rows, places = batch.inputs, [tuple(np.argwhere(batch.example == at)[0]) for at in range(6)]
    features = rows.features.astype(np.float32)
    for row, slot in places:
        whole, *others = np.flatnonzero((rows.slot[row] == slot) & (rows.role[row] == Role.REGION))
        features[row, whole] = features[row, others].mean(axis=0)
    rows = rows._replace(features=features)
    if rows.inferences is not None:
        embedder = load_sentence_model(run.config.text.embedder, torch.device("cpu"), torch.float32)
        rows = rows._replace(
            inferences=np.float32(rows.inferences), question=np.float32(rows.question)
        )
        targets = by_question("vlc-bert", "attention_target")
        for place, record, target in zip(
            places, records.examples("val").read(range(6)), targets, strict=True
        ):
            vectors = encode(embedder, [record["text"], *record["inferences"], *[""] * 5]).numpy()
            rows.question[place], rows.inferences[place] = vectors[0], vectors[1:6]
            if target.any():  # Which questions are labelled is given, but the targets are ours.
                np.testing.assert_allclose(batch.targets["attention"][place], target, atol=1e-6)
            batch.counted["attention"][place] = target.any()
    return batch._replace(inputs=rows)


@pytest.mark.parametrize(
    ("model", "packed"), [("vlc-bert", True), ("vlc-bert", False), ("vl-bert", True)]
)
def test_both_sides_match_the_authors(case, model, packed):
    run, devices, expected = Run(case / model, EXACT), Devices(), EXPECTED[model]
    family, weights, _ = load_model(run, devices)
    batch = float32_batch(case, run, family, packed)
    assert (len(batch.example) < 6) == packed
    np.testing.assert_allclose(
        in_order(batch, batch.targets["answer"]), by_question(model, "soft_target"), atol=1e-6
    )

    output = jax.jit(lambda weights, rows: family.blueprint.bind(weights)(rows))(
        weights, batch.inputs
    )
    np.testing.assert_allclose(
        in_order(batch, output.logits), by_question(model, "logits"), atol=1e-4
    )
    if model == "vlc-bert":
        np.testing.assert_allclose(
            in_order(batch, output.attention), by_question(model, "attention"), atol=1e-4
        )

    stepper = Stepper(family.blueprint, run.config.train, 1, 0, devices)
    losses, gradients = jax.jit(stepper.gradients)(weights, batch, None)
    assert losses["answer"] == pytest.approx(expected["answer_loss"], rel=1e-3)
    assert sum(losses.values()) == pytest.approx(expected["total_loss"], rel=1e-3)
    norms = pytest.approx(expected["gradient_norms"], rel=1e-3, abs=1e-6)
    released = to_release(gradients, run.config.model)
    assert {
        f"module.{name}": np.linalg.norm(np.float64(value)) for name, value in released.items()
    } == norms

    no_dropout = Run(case / model, ["model.dropout=0"]).config.model
    baseline = load_weights(VLCBert(no_dropout, run.manifest.widths, len(run.answers)), weights)
    setup = Setup(passes=2, bfloat16=False)
    terms = Learner(baseline, run.config.train, 1, setup).backward(to_passes(batch, setup))
    assert sum(terms.values()).item() == pytest.approx(expected["total_loss"], rel=1e-3)
    assert {
        f"module.{name}": p.grad.double().norm().item() for name, p in baseline.named_parameters()
    } == norms


def test_predict_matches_through_records(cli, case, tmp_path):
    out, details = tmp_path / "out.json", tmp_path / "details.jsonl"
    cli(
        "predict",
        case / "vlc-bert",
        "--records",
        case / "records",
        "--out",
        out,
        "--details",
        details,
        "--set",
        EXACT[0],
    )
    predictions, lines = json.loads(out.read_text()), details.read_text().splitlines()
    assert len(lines) == 6
    for line in map(json.loads, lines):
        expected = EXPECTED["vlc-bert"]["questions"][line["question_id"]]
        assert predictions[line["question_id"]]["direct_answer"] == expected["answer"]
        for one in line["answers"]:
            logit = expected["logits"][build_case.ANSWERS.index(one["answer"])]
            assert one["probability"] == pytest.approx(1 / (1 + np.exp(-logit)), abs=1e-3)
        attention = [one["attention"] for one in line["inferences"]]
        assert attention == pytest.approx(expected["attention"][:5], abs=1e-3)
    # The direct answer is "air", and the choices are helium, frisbee, two and race.
    assert predictions["case1"]["multiple_choice"] == "helium"
    assert "multiple_choice" in json.loads(cli("score", "aokvqa", out, "--data", case, "--json"))


@pytest.mark.parametrize("model", EXPECTED)
def test_export_gives_back_the_imported_file(cli, case, tmp_path, model):
    cli("export", case / model, "--out", tmp_path / "out.model")
    original, exported = (
        read_checkpoint(case / f"{model}.model"),
        read_checkpoint(tmp_path / "out.model"),
    )
    assert original.keys() == exported.keys()
    assert all(np.array_equal(original[name], exported[name]) for name in original)


def test_import_names_every_missing_and_unused_tensor(cli, case, tmp_path):
    state = torch.load(case / "vl-bert.model", weights_only=True)["state_dict"]
    state["module.stranger.weight"] = state.pop("module.vlbert.end_embedding.weight")
    del state["module.vlbert.visual_ln_text.bias"]
    torch.save(state, file := tmp_path / "odd.model")
    message = cli(
        "import", file, "--answers", case / ANSWERS, "--out", tmp_path / "run", fails=True
    )
    assert "Missing: vlbert.end_embedding.weight, vlbert.visual_ln_text.bias" in message
    assert "Unused: stranger.weight" in message
    assert not (tmp_path / "run").exists()


def test_import_never_unpickles_objects(cli, tmp_path):
    torch.save({"state_dict": {}, "path": Path("anything")}, file := tmp_path / "objects.model")
    assert "never loaded" in cli("import", file, "--out", tmp_path / "run", fails=True)


def test_the_captions_checkpoint_seeds_the_answer_head(cli, case, tmp_path):
    state = {
        name.removeprefix("module.").replace(
            "final_mlp.0", "vlbert.mlm_head.predictions.transform"
        ): value
        for name, value in torch.load(case / "vl-bert.model", weights_only=True)[
            "state_dict"
        ].items()
        if "final_mlp.2" not in name
    }
    unused = [
        "vlbert.mvrc_head.region_cls_pred.bias",
        "vlbert.relationsip_head.caption_image_relationship.bias",
    ]
    unused += [
        "object_mask_word_embedding.weight",
        "aux_text_visual_embedding.weight",
        "vlbert.mlm_head.predictions.bias",
    ]
    torch.save(
        {"state_dict": state | dict.fromkeys(unused, torch.zeros(2))},
        file := tmp_path / "captions.model",
    )
    cli("import", file, "--out", tmp_path / "run")

    config = Run(case / "vlc-bert", ["train.splits=[val]", "train.eval_split=null"]).config
    weights = Recipe(config, Records(case / "records"), Run(tmp_path / "run"), ()).starting_weights(
        Devices()
    )
    transform = state["vlbert.mlm_head.predictions.transform.dense.weight"]
    np.testing.assert_array_equal(weights["head.transform.kernel"], transform.T)
    assert weights["head.answers.kernel"].shape == (768, 20)
