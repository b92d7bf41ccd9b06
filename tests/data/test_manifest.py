from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from commands import metrics_of, retinalab
from retinalab.data.digests import text_digest
from retinalab.data.manifest import TrainingManifest
from retinalab.datasets.synthetic.cohort import FundusCohort
from retinalab.datasets.synthetic.fundus import draw_fundus
from retinalab.imaging.signature import SIGNATURE

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1/forest"


def rows_left_by_evaluate(run, folder, change, tmp_path):
    """Evaluate on changed and renamed copies of all of a run's images; return the rows scored, and its test rows."""
    roles = pd.read_csv(run / "splits.csv")
    for n, sample in enumerate(roles.id):
        (tmp_path / "data" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        change(Image.open(folder / f"{sample}.jpg")).save(tmp_path / f"data/{'ab'[n % 2]}/{n}.png")
    data = ("data=folder", f"data.root={tmp_path}/data", "data.classes=[a,b]", "meanings=[not_referable,referable]")
    retinalab("evaluate", f"run={run}", "logger=csv", *data, f"hydra.run.dir={tmp_path}/out")
    assert "20 images that the run learned from were left out." in metrics_of(tmp_path / "out")["notes"]
    assert any("had patient ids and these have none" in note for note in metrics_of(tmp_path / "out")["notes"])
    scored = pd.read_csv(tmp_path / "out/predictions.csv").id
    return {int(name[2:]) for name in scored}, set(roles.index[roles.role == "test"])


def test_evaluate_leaves_out_augmented_copies(trained, tmp_path, shared_dir):
    def augment(image):
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).resize((224, 224)).rotate(25, Image.Resampling.BILINEAR)

    folder = FundusCohort(12, 128, 0).write(shared_dir / "cache/generated")
    scored, test = rows_left_by_evaluate(trained(), folder, augment, tmp_path)
    assert scored == test
    assert set(load_file(trained() / "seen.safetensors")) == {"files", "patient_keys", "keypoint_signatures"}


def test_a_run_of_format_1_still_leaves_out_resized_copies(tmp_path):
    for row in FundusCohort(12, 128, 0).rows().itertuples():  # that run's images show neither age nor drusen
        drawn = draw_fundus(row.seed, row.eye, grade=row.level, glaucoma=bool(row.glaucoma), size=128)
        Image.fromarray(drawn.image).save(tmp_path / row.image, quality=95)
    scored, test = rows_left_by_evaluate(FORMAT_1, tmp_path, lambda image: image.resize((240, 192)), tmp_path)
    assert scored == test


def seen_of(*patients):
    signatures = np.zeros(len(patients), SIGNATURE)
    signatures["shape"] = 1
    stats = SimpleNamespace(
        signatures=lambda: signatures, format_1_signatures=lambda: np.zeros((len(patients), 1024), np.int8)
    )
    table = pd.DataFrame({"given_patient": patients, "digest": [text_digest(name) for name in patients]})
    samples = SimpleNamespace(table=table, info=SimpleNamespace(id_namespace="own data"))
    return TrainingManifest.of(SimpleNamespace(samples=samples, image_stats=stats))


def test_patients_match_however_their_ids_are_punctuated(tmp_path):
    seen_of("P-007", "").write(tmp_path / "seen")
    assert seen_of("P007", "p7", "P008", "").patients_among(TrainingManifest.read(tmp_path / "seen")).tolist() == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("merged", [False, True])
def test_patients_of_format_1_match_as_they_were_spelt(tmp_path, merged):
    digests = np.array([list(bytes.fromhex(text_digest(f"own data:{name}"))) for name in ("p-007", "12")], np.uint8)
    save_file({"files": digests, "patients": digests, "signatures": np.zeros((2, 1024), np.int8)}, tmp_path / "seen")
    if merged:  # as when a resumed run gathers what its earlier folds learned from
        TrainingManifest.together([seen_of("Q-1"), TrainingManifest.read(tmp_path / "seen")]).write(tmp_path / "seen")
    found = seen_of("P-007", "0012", "P008", "", "q1").patients_among(TrainingManifest.read(tmp_path / "seen"))
    assert found.tolist() == [True, True, False, False, merged]
