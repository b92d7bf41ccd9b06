"""ODIR-5K (Peking University and Shanggong Medical Technology 2019), as published and in its preprocessed form."""

import re
from pathlib import Path
from typing import ClassVar

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, name_key
from retinalab.data.label_parsing import translate, whole_numbers
from retinalab.data.tables import read_table
from retinalab.datasets.base import RetinaData
from retinalab.errors import InputError
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import RETINOPATHY, LabelScheme
from retinalab.targets.multilabel import MultiLabel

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
# The keywords of each disease. Any other keyword is `other`, unless it describes the photograph.
_KEYWORDS = {
    "normal": r"normal fundus",
    "diabetes": r".*(proliferative|diabetic) retinopathy",
    "glaucoma": r".*glaucoma",
    "cataract": r".*cataract",
    "amd": _STAGES["amd"],
    "hypertension": r"hypertensive retinopathy",
    "myopia": r"pathological myopia|myopi[ac] (retinopathy|maculopathy)",
    "": r"|lens dust|low image quality|image offset|optic dis[ck] photographically invisible|.* image",
}
_EYES = ("left", "right")
_PUBLISHED = r"(data|ODIR[^/]*annotations?[^/]*|[^/]*annotation ?\(English\))\.(xlsx|csv)"
_PARTS = {"off.site": "val", "on.site": "test"}  # the release with test labels has a table for each part


class Odir(RetinaData):
    """The ODIR-5K dataset: labels for each eye, and the patient's eight labels, id, age and sex.

    Its keywords and label columns are not among the columns that it offers, so they cannot become a model's input.
    """

    title = "ODIR-5K"
    expected = "full_df.csv and preprocessed_images/, or the .xlsx of annotations and its images"
    download = "Download it from https://www.kaggle.com/datasets/andrewmvd/ocular-disease-recognition-odir5k."
    tasks: ClassVar = (
        {
            "disease": LabelScheme.of("ODIR's diseases", *_DISEASES.values(), ordered=False),
            "stage": LabelScheme.of("retinopathy stage or macular degeneration", *_STAGES, ordered=False),
        }
        | RETINOPATHY
        | {"sex": LabelScheme.of("sex", "female", "male", ordered=False)}
    )
    targets: ClassVar = {
        "diseases": MultiLabel.named(*_DISEASES.values(), measure="ODIR's diseases"),
        "age": Continuous.named("age", measure="age"),
    }
    patient_tasks = ("diseases",)
    label_columns: ClassVar = {"age": ["age"], "sex": ["sex"]}

    def read(self, files: FileTree) -> pd.DataFrame:
        if path := files.one(r"full_df\.csv"):
            rows = self._eyes(files.root / path, {"image": ["filename"], "disease": ["labels"]})
            images = files.by_name(f"preprocessed_images/[^/]+{IMAGE}")
        elif paths := files.find(_PUBLISHED):
            parts = [next((part for name, part in _PARTS.items() if re.search(name, p, re.I)), "train") for p in paths]
            if len(set(parts)) < len(parts):
                raise files.several(paths)
            wanted = {f"{eye}_image": [f"{eye}-Fundus"] for eye in _EYES}
            rows = pd.concat(
                self._eyes(files.root / path, wanted).assign(split=part if len(parts) > 1 else "")
                for path, part in zip(paths, parts, strict=True)
            )
            images = files.by_name(rf"(?<!preprocessed_images/)\d+_(left|right){IMAGE}")
        else:
            raise self.not_found()
        return rows.assign(image=rows.id.map(images))

    def _eyes(self, path: Path, wanted: dict[str, list[str]]) -> pd.DataFrame:
        """Return a row for each eye of a table that has a row for each eye, or for each patient."""
        wanted = wanted | {"patient": ["ID"]} | {eye: [f"{eye}-Diagnostic Keywords"] for eye in _EYES}
        records = {"age": ["Patient Age"], "sex": ["Patient Sex"]}
        letters = {letter: [letter] for letter in _DISEASES}
        needed = {"diseases": letters, "age": records, "sex": records}.get(self.task, {})
        table = read_table(path, wanted | needed, records)
        if "image" not in table:
            table = pd.concat(table.assign(image=table[f"{eye}_image"]) for eye in _EYES)
        names, ages = table.image.map(name_key), whole_numbers(table.age).replace("1", "")  # an age of 1 is unknown
        table = table.assign(eye=names.str.rpartition("_")[2], age=ages)
        rows = table[["eye", "age", "sex"]].assign(id=names, patient=whole_numbers(table.patient))
        return rows.assign(label=self._labels(table, path))

    def _labels(self, table: pd.DataFrame, path: Path) -> pd.Series:
        keywords = table.left.where(table.eye == "left", table.right)
        match self.task:
            case "diseases":  # the columns N to O describe the patient, whose eyes often differ
                cells = [translate(table[letter], {"0": "0", "1": "1"}, path).replace("", "?") for letter in _DISEASES]
                return cells[0].str.cat([column.to_numpy() for column in cells[1:]]).replace("?" * len(cells), "")
            case "age":
                if len(wrong := table.age[~table.age.str.fullmatch(r"\d*")]):
                    raise InputError(f"{path}, row {wrong.index[0]}: the age is '{wrong.iloc[0]}', not a number.")
                return table.age
            case "sex":
                return translate(table.sex, {"female": "female", "male": "male"}, path)
            case "disease" if "disease" in table:
                return translate(table.disease.str.strip("[]'\" "), _DISEASES, path)
            case "disease":
                return keywords.map(_disease)
        return keywords.map(_stage).map(self.tasks[self.task].class_of_level)


def _words(keywords: str) -> list[str]:
    return [word.strip() for word in re.split(r"[,?\N{FULLWIDTH COMMA}]", keywords.lower())]


def _stage(keywords: str) -> int:
    """Return the index of the stage that an eye's keywords name, or -1 if they name none or several."""
    words = _words(keywords)
    found = [n for n, pattern in enumerate(_STAGES.values()) if any(re.fullmatch(pattern, w) for w in words)]
    return found[0] if len(found) == 1 else -1


def _disease(keywords: str) -> str:
    """Return the disease that an eye's keywords name, or an empty text if they name none or several."""
    named = (next((name for name, p in _KEYWORDS.items() if re.fullmatch(p, w)), "other") for w in _words(keywords))
    found = set(named) - {""}
    return found.pop() if len(found) == 1 else ""
