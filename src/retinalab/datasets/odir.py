"""ODIR-5K in its preprocessed form (Peking University and Shanggong Medical Technology 2019)."""

import re
from typing import ClassVar

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.label_parsing import translate, whole_numbers
from retinalab.data.tables import read_table
from retinalab.datasets.base import RetinaData
from retinalab.targets.label_scheme import RETINOPATHY, LabelScheme

_DISEASES = {
    "N": "normal",
    "D": "diabetes",
    "G": "glaucoma",
    "C": "cataract",
    "A": "amd",
    "H": "hypertension",
    "M": "myopia",
    "O": "other",
}
# In the order of the international scale, then macular degeneration.
_STAGES = {
    "normal": r"normal fundus",
    "mild": r"mild non ?proliferative retinopathy",
    "moderate": r"moderate non ?proliferative retinopathy",
    "severe": r"severe non ?proliferative retinopathy",
    "proliferative": r"(severe )?proliferative diabetic retinopathy",
    "amd": r"(dry |wet )?age-related macular degeneration",
}


class Odir(RetinaData):
    """The ODIR-5K dataset, with a label for each eye and the patient's id, age and sex."""

    title = "ODIR-5K"
    expected = "full_df.csv and preprocessed_images/"
    download = "Download it from https://www.kaggle.com/datasets/andrewmvd/ocular-disease-recognition-odir5k."
    tasks: ClassVar = {
        "disease": LabelScheme.of("ODIR's diseases", *_DISEASES.values(), ordered=False),
        "stage": LabelScheme.of("retinopathy stage or macular degeneration", *_STAGES, ordered=False),
    } | RETINOPATHY

    def read(self, files: FileTree) -> pd.DataFrame:
        if not (labels := files.one(r"full_df\.csv")):
            raise self.not_found()
        # The columns N to O describe the patient, whose eyes often differ; these describe the eye.
        columns = {
            "image": ["filename"],
            "patient": ["ID"],
            "label": ["labels"],
            "left": ["Left-Diagnostic Keywords"],
            "right": ["Right-Diagnostic Keywords"],
        }
        table = read_table(files.root / labels, columns, {"age": ["Patient Age"], "sex": ["Patient Sex"]})
        names = table.image.map(name_key)
        eye = names.str.rpartition("_")[2]
        if self.task == "disease":
            label = translate(table.label.str.strip("[]'\" "), _DISEASES, files.root / labels)
        else:
            levels = table.left.where(eye == "left", table.right).map(_stage)
            label = levels.map(self.tasks[self.task].class_of_level)
        images = files.by_name(f"preprocessed_images/[^/]+{IMAGE}")
        patient = whole_numbers(table.patient)
        rows = pd.DataFrame({"id": names, "image": names.map(images), "label": label, "patient": patient, "eye": eye})
        return rows.assign(age=table.age.replace("1", ""), sex=table.sex)  # an age of 1 means unknown


def _stage(keywords: str) -> int:
    """Return the index of the stage that an eye's keywords name, or -1 if they name none or several."""
    words = [word.strip() for word in re.split(r"[,?\N{FULLWIDTH COMMA}]", keywords.lower())]
    found = [n for n, pattern in enumerate(_STAGES.values()) if any(re.fullmatch(pattern, w) for w in words)]
    return found[0] if len(found) == 1 else -1
