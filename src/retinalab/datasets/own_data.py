"""What a user's own table and own class folders have in common, which is that their content must be checked."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from retinalab.data import label_parsing, labels
from retinalab.data.columns import NONE
from retinalab.data.findings import FindingsReader, combining_cells, in_listed_order
from retinalab.data.measurements import looks_continuous
from retinalab.data.parallel import on_all_cores
from retinalab.data.patient_clues import patterns_in_names, without_eye
from retinalab.data.patients import MissingPatients, filled_from_above, ids_from_names, missing_question, patient_ids
from retinalab.data.standard_columns import UNPLACED, first_file
from retinalab.datasets.base import Names, RetinaData
from retinalab.errors import InputError, listing
from retinalab.imaging.appearance import looks_like_oct
from retinalab.imaging.capture import Photograph
from retinalab.imaging.reading import dicom_tags
from retinalab.imaging.recipe import Geometry, Modality
from retinalab.questions import Answer, Question
from retinalab.settings import checked
from retinalab.targets.base import Target
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.label_scheme import LabelScheme
from retinalab.targets.multilabel import MultiLabel

log = logging.getLogger(__name__)
TargetName = Literal["class", "multilabel", "number"]
_KINDS: dict[TargetName, type[Target]] = {"class": Classes, "multilabel": MultiLabel, "number": Continuous}
_ORDINARY_IMAGE = r"(?i).*\.(jpe?g|png|tiff?|bmp)"
_LOOKED_AT = 7  # images from which the modality is told


class OwnData(RetinaData):
    """The base of the datasets that users lay out themselves. A subclass's `read` gives the cells as written.

    Args:
        target: What the labels are. By default they are classes, unless they look like numbers or lists.
        classes: The classes in order, of two the second being the positive one; or the several labels to use.
        blank_means_no: Whether an empty cell of several labels is no: in all their columns, or in those listed.
        patient_pattern: A regular expression whose first group is the patient in a file's name, or `none`.
        missing_patients: What an image without a patient id is, where others have one.
        disc_crops: Whether the images are already cropped to the optic disc.
        modality: What the images are. By default they are fundus photographs, unless they look like OCT.
    """

    id_namespace = "own data"
    is_own = True
    tasks: ClassVar = {"label": LabelScheme.of("")}  # the data give the classes
    source: Any  # the table or folder, for messages

    @checked
    def __init__(
        self,
        *,
        target: TargetName | None = None,
        classes: list[str] | None = None,
        blank_means_no: bool | Names | None = None,
        patient_pattern: re.Pattern[str] | None = None,
        missing_patients: MissingPatients | None = None,
        disc_crops: bool = False,
        modality: Modality | None = None,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.classes, self.missing_patients, self.modality = classes, missing_patients, modality
        self.target, self.blank_means_no = target, blank_means_no
        self.names_may_pair = patient_pattern is None
        self.patient_pattern = patient_pattern if patient_pattern and patient_pattern.pattern != NONE else None
        self.geometry = Geometry(disc_crops=disc_crops, modality=modality or "fundus")

    def tasks_for(self, kind: type[Target]) -> list[str]:
        return list(self.tasks) if kind in _KINDS.values() else super().tasks_for(kind)

    def default_kind(self) -> type[Target]:
        return _KINDS[self.target] if self.target else super().default_kind()

    def choose_task(self, kind: type[Target], preferred: str | None = None) -> str:
        if self.target and _KINDS[self.target] is not kind:
            raise InputError(f"This model needs {kind.needs}, not data.target={self.target}. Choose another model.")
        if self.blank_means_no is not None and kind is not MultiLabel:
            raise InputError("data.blank_means_no is for data.target=multilabel. Add that, or leave it out.")
        if self.classes and kind is Continuous:
            raise InputError("data.classes has no meaning for a number. Leave it out.")
        return super().choose_task(kind, preferred)

    def label_cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows' label columns as they are written, under their own headings."""
        return rows[["label"]]

    def one_per_row(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the first image of each of the table's own rows."""
        return rows

    def name_forms(self, paths: pd.Series) -> list[pd.Series]:
        """Return the forms of the files' names that `data.patient_pattern` is searched for in."""
        raise NotImplementedError

    def with_patients(self, rows: pd.DataFrame, paths: pd.Series) -> pd.DataFrame:
        """Fill in the patients from the pattern, and the patients and eyes that the rows lack from DICOM tags."""
        if pattern := self.patient_pattern:
            ids = ids_from_names(pattern, self.name_forms(paths))
            if (ids == "").all():
                raise InputError(
                    f"data.patient_pattern '{pattern.pattern}' finds no patient in names such as "
                    f"{listing(self.name_forms(paths)[0], 3)}. Its first group must match the patient."
                )
            rows = rows.assign(patient=ids)
        lacking = [name for name in ("patient", "eye") if (rows[name] == "").all()]
        if lacking and len(dicoms := paths[~paths.str.fullmatch(_ORDINARY_IMAGE)]):
            jobs = [(self.root / path,) for path in dicoms]
            tags = pd.DataFrame(on_all_cores(dicom_tags, jobs, "Reading tags"), dicoms.index, ["patient", "eye"])
            if tags.patient.nunique() == 1:  # as anonymisers leave them
                tags["patient"] = ""
            rows = rows.assign(**tags[lacking].reindex(rows.index, fill_value=""))
        if self.missing_patients == "above":  # before any row is dropped, since that row may hold the id
            rows = rows.assign(patient=filled_from_above(rows.patient))
        return rows

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        paths = first_file(rows)
        self._ask_for_modality(paths[paths != ""])
        ids = patient_ids(rows.patient, self.source)
        rows = rows.assign(patient=without_eye(ids))
        if rows.patient.nunique() < ids.nunique():
            self.notes.append("The patient ids end in the eye. Those that differ only in it count as one patient.")
        once = self.one_per_row(rows[paths != ""])
        if self.names_may_pair and not once.patient[once.patient != ""].duplicated().any():
            self._ask_for_pattern(paths[once.index], rows.label)
        return self._with_missing_patients(rows, paths)

    def label_scheme(self, rows: pd.DataFrame) -> tuple[pd.Series, LabelScheme]:
        if self.classes:
            return labels.listed_classes(rows.label, self.classes, self.source), LabelScheme.of("", *self.classes)
        if not self.target and (question := self._target_question(rows)):
            self.questions.append(question)
            return rows.label, LabelScheme.of("", *rows.label.unique())
        scheme = labels.own_scheme(rows.label, self.source)
        if doubtful := labels.doubtful_labels(rows.label):
            self.questions.append(labels.relabel_question(rows.label, doubtful, self.relabel, self.source))
            scheme = labels.own_scheme(labels.relabelled(rows.label, doubtful, scheme.classes).dropna(), self.source)
        if self.order_matters and (question := labels.order_question(scheme)):
            self.questions.append(question)
        return rows.label, scheme

    def known_classes(self, rows: pd.DataFrame) -> list[str]:
        return sorted(set(rows.label) - {""})

    def findings(self, rows: pd.DataFrame) -> pd.DataFrame:
        reader = FindingsReader(self.cells, self.relabel, self.blank_means_no, self.questions)
        found = in_listed_order(reader.read(self.label_cells(rows)), self.classes)
        if not (self.questions or self.cells.questions()):
            log.info("Images with each label: %s.", listing((f"{k} {n}" for k, n in (found == 1).sum().items()), 30))
        return found

    def numbers(self, rows: pd.DataFrame) -> pd.Series:
        values, unread, _ = self.cells.numbers(rows.label.rename(self.label_cells(rows).columns[0]))
        if len(bounds := unread.drop_duplicates().str.extract(r"(\d+(?:\.\d+)?)")[0].dropna()):
            setting = labels.relabel_setting({**self.relabel, **dict(zip(unread[bounds.index], bounds, strict=True))})
            self.cells.offer(Answer(setting, "or the like, to give them a value"))
        return values

    def _target_question(self, rows: pd.DataFrame) -> Question | None:
        """Ask whether labels are classes, if they look like measurements or like lists of findings."""
        cells, heading = rows.label[rows.label != ""], self.label_cells(rows).columns[0]
        if looks_continuous(cells):
            text = f"has {cells.nunique()} different numbers, such as {listing(cells.unique()[:3], separator='; ')}"
            likely = Answer("data.target=number", "to predict the number")
        elif len(combined := combining_cells(cells)):
            text = f"has cells such as '{combined.iloc[0]}'"
            likely = Answer("data.target=multilabel", "if each lists several findings")
        else:
            return None
        answers = [likely, Answer("data.target=class", "if each different cell is a class")]
        return Question(f"'{heading}' in {self.source} {text}. What is to be predicted?", answers)

    def _ask_for_modality(self, paths: pd.Series) -> None:
        if self.modality or self.geometry.widefield or paths.empty:
            return
        chosen = paths.sort_values().iloc[np.unique(np.linspace(0, len(paths) - 1, _LOOKED_AT).astype(int))]
        if sum(_is_oct(self.root / path) for path in chosen) > len(chosen) / 2:
            cases = {"oct": "for B-scans", "fundus": "for photographs of the fundus", "other": "for anything else"}
            answers = [Answer(f"data.modality={name}", case) for name, case in cases.items()]
            self.questions.append(Question(f"Images such as {chosen.iloc[0]} look like OCT scans.", answers))

    def _ask_for_pattern(self, paths: pd.Series, known_labels: pd.Series) -> None:
        if len(paths) and (found := patterns_in_names(self.name_forms(paths), known_labels)):
            ids = next(iter(found.values()))
            pair = paths[ids == ids[(ids != "") & ids.duplicated()].iloc[0]]
            answers = [
                Answer(
                    f"data.patient_pattern={pattern}",
                    f"for {each.nunique()} patients, such as {each[each != ''].iloc[0]}",
                )
                for pattern, each in list(found.items())[:3]
            ]
            answers.append(Answer(f"data.patient_pattern={NONE}", "if the names say nothing of the patient"))
            text = f"The files' names pair up, as {pair.iloc[0]} and {pair.iloc[1]} do. Are those one patient's?"
            self.questions.append(Question(text, answers))
            if (ids == "").any() and not self.missing_patients:
                self.questions.append(missing_question(f"{paths[ids == ''].iloc[0]} does not fit that pattern", ids))

    def _with_missing_patients(self, rows: pd.DataFrame, paths: pd.Series) -> pd.DataFrame:
        blank = rows.patient == ""
        if blank.all() or not blank.any() or self.missing_patients in ("separate", "above"):
            return rows
        if self.missing_patients == "skip":
            return rows.assign(left_out=blank.map({True: "have no patient id", False: ""}))
        first = blank.idxmax()
        if self.patient_pattern:
            problem = f"data.patient_pattern finds no patient in {paths[first]}"
        else:
            problem = f"{self.source}, {'row ' * (not isinstance(first, str))}{first} has no patient id"
        self.questions.append(missing_question(problem, rows.patient))
        return rows


def split_by_folders(folders: Sequence[str]) -> list[str]:
    """Return each file's role, if some lie in a folder such as `test` and others do not. Otherwise all are empty."""
    depths = pd.DataFrame([folder.split("/") for folder in folders]).fillna("")
    for _, names in depths.items():
        roles = label_parsing.roles(names)
        if "train" in set(roles) and roles.isin(["val", "test"]).any():
            return list(roles.fillna(UNPLACED))
        if (tested := names.str.casefold() == "test").any() and not tested.all():
            return list(roles.fillna(""))
    return [""] * len(folders)


def _is_oct(path: Path) -> bool:
    try:
        return looks_like_oct(Photograph(path))
    except InputError:  # an unreadable file is reported later, with all others
        return False
