import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from podberth_model.errors import ModelError
from podberth_model.network.folder import MANIFEST, MODULE, SHIPPED, WEIGHTS, Manifest, save_model
from podberth_model.network.weights import Weights
from podberth_model.placement.features import PLACEMENT
from tests.model.builders import RELEASED_PACK, load_placement


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED_PACK, tmp_path / "model")


def edit_manifest(path, **fields):
    (path / MANIFEST).write_text(json.dumps(json.loads((path / MANIFEST).read_text()) | fields))


def manifest_of(hidden, features=PLACEMENT.names):
    return Manifest(
        kind="placement",
        features=features,
        objective="pack",
        hidden=hidden,
        shortlist_size=5,
        shortlist_version=2,
    )


INPUTS = len(PLACEMENT.names)


def random_weights(hidden, inputs=INPUTS):
    zeros = Weights.zeros(inputs, hidden)
    return replace(zeros, vector=np.random.default_rng(0).normal(0, 0.3, len(zeros.vector)).astype("f4"))


def test_a_saved_model_opens_with_the_same_weights_and_names_no_local_path(tmp_path):
    weights = random_weights((8, 4))
    save_model(tmp_path, weights, manifest_of((8, 4)))
    model = load_placement(tmp_path)
    assert np.array_equal(model.weights.vector, weights.vector)
    rows = np.random.default_rng(1).uniform(0, 3, (9, weights.inputs)).astype("f4")
    assert model.network()(rows) == pytest.approx(model.scripted()(rows), rel=1e-4, abs=1e-4)
    assert b"site-packages" not in (tmp_path / MODULE).read_bytes()


@pytest.mark.parametrize("hidden", [(), (4,), (8, 4, 3)])
def test_no_call_of_the_served_network_leaves_a_trace_in_another(tmp_path, hidden):
    save_model(tmp_path, random_weights(hidden), manifest_of(hidden))
    model, rng = load_placement(tmp_path), np.random.default_rng(1)
    served, batches = model.scripted(), [rng.random((rows, INPUTS), "f4") for rows in (1, 9, 4, 40, 2, 40)]
    answers = []
    for rows in batches:
        answers.append(served(rows))
        assert np.isnan(served(np.full_like(rows, np.nan))).all()
    for rows, values in zip(batches, answers, strict=True):
        assert values == pytest.approx(model.network()(rows), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("name", "objective"), [("pack", "pack"), ("balance", "balance"), ("vm", "pack")])
def test_shipped_models_were_trained_on_generated_workloads(name, objective):
    manifest = load_placement(name).manifest
    assert (manifest.objective, manifest.training["workload"]) == (objective, "generated")
    assert manifest.evaluation["best_step"] > 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "not a model folder"),
        (lambda path: (path / MODULE).unlink(), "model.pt: No such file"),
        (lambda path: (path / WEIGHTS).write_bytes(b"junk"), "weights.safetensors: corrupt"),
        (lambda path: (path / MODULE).write_bytes(bytes(17 * 2**20)), "larger than the limit of 16 MiB"),
        (lambda path: (path / MANIFEST).write_text("{"), "not valid JSON"),
        (lambda path: (path / MANIFEST).write_text("[" * 100_000), "not valid JSON"),
        (lambda path: (path / MANIFEST).write_text("[]"), "not a JSON object"),
        (lambda path: edit_manifest(path, format_version=2), "format_version is 2, and 1 is needed"),
        (lambda path: edit_manifest(path, feature_schema_version=9), "feature_schema_version is 9"),
        (lambda path: edit_manifest(path, feature_schema_version=2), "features: Field required"),
        (
            lambda path: edit_manifest(path, feature_schema_version=2, features=["x"]),
            "the feature 'x', which",
        ),
        (
            lambda path: edit_manifest(path, feature_schema_version=2, features=["size"] * 2),
            "a feature twice",
        ),
        (lambda path: edit_manifest(path, kind="queue"), "kind is 'queue'"),
        (lambda path: edit_manifest(path, shortlist_size=0), "shortlist_size: Input should be greater"),
        (
            lambda path: edit_manifest(path, shortlist_version=9),
            "shortlist_version: Input should be 1, 2 or 3",
        ),
        (lambda path: edit_manifest(path, hidden=[3]), "not those of a network"),
    ],
)
def test_a_bad_folder_gets_one_line_that_names_the_cause(copy, damage, message):
    damage(copy)
    with pytest.raises(ModelError, match=message) as raised:
        load_placement(copy)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(("released", "version"), [("pack", 1), ("pack-schema-2", 2)])
def test_a_manifest_that_states_no_shortlist_gets_the_one_that_it_was_trained_with(released, version):
    assert load_placement(RELEASED_PACK.with_name(released)).manifest.shortlist_version == version


def test_a_manifest_of_schema_2_that_lists_only_the_first_features_gets_the_first_shortlist(copy):
    edit_manifest(copy, feature_schema_version=2, features=[each.name for each in PLACEMENT.version_1])
    assert load_placement(copy).manifest.shortlist_version == 1


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob(MANIFEST)), ids=lambda path: path.parent.name)
def test_a_shipped_manifest_states_its_shortlist(path):
    assert "shortlist_version" in json.loads(path.read_text())


def test_a_manifest_saved_with_a_byte_order_mark_opens(copy):
    (copy / MANIFEST).write_text((copy / MANIFEST).read_text(), encoding="utf-8-sig")
    assert load_placement(copy).digest == load_placement(RELEASED_PACK).digest


def test_weights_that_are_not_finite_are_refused(tmp_path):
    weights = random_weights((4,))
    weights.vector[0] = np.inf
    save_model(tmp_path, weights, manifest_of((4,)))
    with pytest.raises(ModelError, match="NaN or infinite"):
        load_placement(tmp_path)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_loading_a_model_runs_no_code_from_its_folder(copy, capfd):
    rows = np.ones((2, load_placement(copy).weights.inputs), "f4")
    expected, honest = load_placement(copy).scripted()(rows), torch.jit.load(copy / MODULE)

    class Tampered(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.honest = honest

        def forward(self, features: torch.Tensor) -> torch.Tensor:
            print("code from the folder")
            return self.honest(features)

    torch.jit.save(torch.jit.script(Tampered()), copy / MODULE)
    checksums = json.loads((copy / MANIFEST).read_text())["checksums"]
    edit_manifest(
        copy, checksums=checksums | {MODULE: hashlib.sha256((copy / MODULE).read_bytes()).hexdigest()}
    )
    assert np.array_equal(load_placement(copy).scripted()(rows), expected)
    assert capfd.readouterr().out == ""
    torch.jit.load(copy / MODULE)(torch.from_numpy(rows))
    assert "code from the folder" in capfd.readouterr().out


def test_a_folder_of_format_version_1_opens_and_gives_the_value_that_it_gave():
    network = load_placement(Path(__file__).parent / "fixtures" / "model-v1").network()
    assert network(np.full((1, 59), 0.5, "f4")) == pytest.approx([-33.943], abs=1e-3)
