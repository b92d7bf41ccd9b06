"""Diabetic retinopathy sets that are a label table and a folder of images."""

from typing import ClassVar

import pandas as pd

from retinalab.data.folders import IMAGE, FileTree, below, name_key
from retinalab.data.label_parsing import ROLE_NAMES, graded
from retinalab.data.masks import LESIONS, MASK_CODES
from retinalab.data.tables import read_table, read_text
from retinalab.datasets.base import RetinaData
from retinalab.datasets.naming import absent_files
from retinalab.targets.label_scheme import EDEMA, RETINOPATHY, LabelScheme, presence

_MESSIDOR = "diabetic retinopathy on MESSIDOR's four-level scale"
_MESSIDOR_ERRATA = {
    "20051020_63045": "0",
    "20051020_64007": "3",
    "20051020_63936": "1",
    "20060523_48477": "3",
}


class Aptos(RetinaData):
    """The training set of the APTOS 2019 Blindness Detection challenge."""

    title = "APTOS 2019"
    expected = "train.csv beside train_images/"
    download = "Download it from https://www.kaggle.com/c/aptos2019-blindness-detection."
    tasks: ClassVar = RETINOPATHY

    def read(self, files: FileTree) -> pd.DataFrame:
        for labels in files.find(r"train\.csv"):
            if images := files.by_name(f"{below(labels)}(train_images/)+[^/]+{IMAGE}"):
                table = read_table(files.root / labels, {"image": ["id_code"], "grade": ["diagnosis"]})
                names = table.image.map(name_key)
                label = graded(table.grade, self.tasks[self.task], files.root / labels)
                return pd.DataFrame({"id": names, "image": names.map(images), "label": label})
        raise self.not_found()


class Ddr(RetinaData):
    """The DDR dataset (Li et al. 2019), with grades and lesion masks. Ungradable images are left out."""

    title = "DDR"
    expected = "DR_grading/train.txt or, for a segmenter, lesion_segmentation/"
    download = "Download it by the links at https://github.com/nkicsl/DDR-dataset."
    tasks: ClassVar = RETINOPATHY
    mask_tasks = (*LESIONS, "lesions")

    def read_masks(self, files: FileTree) -> pd.DataFrame:
        parts = []
        for part in ("train", "valid", "test"):
            top = f"(lesion_segmentation/|^){part}"
            if images := files.by_name(f"{top}/image/[^/]+{IMAGE}"):
                masks = {
                    f"mask_{name}": files.by_name(f"{top}/(segmentation.)?label/{MASK_CODES[name]}/[^/]+{IMAGE}")
                    for name in self.structures
                }
                rows = pd.DataFrame({"id": sorted(set(images).union(*masks.values()))})
                rows = rows.assign(
                    **{column: rows.id.map(named) for column, named in {"image": images, **masks}.items()}
                )
                rows["absent"] = absent_files(rows, *masks)
                parts.append(rows.assign(id=f"{part}/" + rows.id, split=ROLE_NAMES[part]))
        if not parts:
            raise self.not_found()
        return pd.concat(parts)

    def read(self, files: FileTree) -> pd.DataFrame:
        parts = []
        for part in ("train", "valid", "test"):
            if labels := files.one(rf"(DR_grading/|^){part}\.txt"):
                images = files.by_name(f"{below(labels)}{part}/[^/]+{IMAGE}")
                lines = pd.Series(read_text(files.root / labels).splitlines(), dtype=str).str.strip()
                lines.index += 1
                table = lines[lines != ""].str.extract(r"^(?P<image>.*?)\s*(?P<grade>\S+)$")
                names = table.image.map(name_key)
                label = graded(table.grade, self.tasks[self.task], files.root / labels, ungradable=[5])
                columns = {"image": names.map(images), "label": label, "split": ROLE_NAMES[part]}
                parts.append(pd.DataFrame({"id": f"{part}/" + names, **columns}))
        if not parts:
            raise self.not_found()
        return pd.concat(parts)


class Messidor(RetinaData):
    """The MESSIDOR dataset (Decencière et al. 2014), with its published errata applied to the grades."""

    title = "MESSIDOR"
    expected = "Annotation_BaseNN.xls"
    download = "Request it at https://www.adcis.net/en/third-party/messidor/."
    tasks: ClassVar = {
        "grade": LabelScheme.of(_MESSIDOR, "grade_0", "grade_1", "grade_2", "grade_3"),
        "referable": LabelScheme(_MESSIDOR, {"not_referable": (0, 1), "referable": (2, 3)}),
        "any": RETINOPATHY["any"],  # grade 0 means the same on both scales
        "edema": EDEMA,
    }

    def read(self, files: FileTree) -> pd.DataFrame:
        column = "Risk of macular edema" if self.task == "edema" else "Retinopathy grade"
        images = files.by_name(rf"Base\d\d/[^/]+{IMAGE}")
        parts = {}
        # Keyed by the base's number, because a sheet may lie both beside its folder and inside it.
        for match in files.matches(r"Annotation.Base(\d\d)\.(?:xlsx?|csv)"):
            path = files.root / match.string
            table = read_table(path, {"image": ["Image name"], "grade": [column]})
            names = table.image.map(name_key)
            if self.task != "edema":
                table["grade"] = names.str[:14].map(_MESSIDOR_ERRATA).fillna(table.grade)
            label = graded(table.grade, self.tasks[self.task], path)
            parts[match[1]] = pd.DataFrame({"id": names, "image": names.map(images), "label": label})
        if not parts:
            raise self.not_found()
        return pd.concat(parts.values())


class Messidor2(RetinaData):
    """The Messidor-2 dataset, with the adjudicated grades of Krause et al. 2018."""

    title = "Messidor-2"
    expected = "messidor_data.csv"
    download = (
        "Request the images at https://www.adcis.net/en/third-party/messidor2/ and get the grades from "
        "https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades."
    )
    tasks: ClassVar = RETINOPATHY | {"edema": presence("referable_edema")}

    def read(self, files: FileTree) -> pd.DataFrame:
        if not (labels := files.one(r"messidor_data\.csv")):
            raise self.not_found()
        grade = ["adjudicated_dme"] if self.task == "edema" else ["adjudicated_dr_grade", "diagnosis"]
        table = read_table(files.root / labels, {"image": ["image_id", "id_code"], "grade": grade})
        names = table.image.map(name_key)
        images = files.by_name(rf"(IMAGES|preprocess)/(\d{{8}}_\d+_\d+_PP|IM\d{{6}}){IMAGE}")
        label = graded(table.grade, self.tasks[self.task], files.root / labels)
        rows = pd.DataFrame({"id": names, "image": names.map(images), "label": label})
        if pairs_file := files.one(r"messidor-2\.csv"):
            pairs = read_table(files.root / pairs_file, {"left": ["left"], "right": ["right"]}).map(name_key)
            eyes = pairs.assign(patient=pairs.left).melt("patient", var_name="eye", value_name="id")
            rows = rows.merge(eyes, on="id", how="left")
        return rows
