"""A user's own images in a folder per class."""

import re
from typing import Any, ClassVar

import pandas as pd

from retinalab.data import cells
from retinalab.data.folders import IMAGE, FileTree, refuse_garbled, relative_ids
from retinalab.data.module import OWN_PATIENTS, RetinaData
from retinalab.data.scales import Scale
from retinalab.errors import InputError, listing
from retinalab.imaging.recipe import Geometry
from retinalab.settings import checked

_NO_IMAGE = (
    r"DICOMDIR$|Icon\r$|README|LICEN[CS]E|[^/]*\.(csv|tsv|txt|md|xlsx?|json|xml|ya?ml|html|db|ini|log|zip|docx?)$"
)
_ROLE = re.compile(rf"(?<![a-z])({'|'.join(cells.ROLE_NAMES)})(set|data)?(?![a-z])")


class OwnFolders(RetinaData):
    title = "class folders"
    expected = "CLASS/image.jpg or train/CLASS/image.jpg"
    origin = "Put the images in a folder per class."
    registry = OWN_PATIENTS
    tasks: ClassVar = {"label": Scale.of("")}  # the folders give the classes

    @checked
    def __init__(
        self,
        *,
        patient_pattern: re.Pattern[str] | None = None,
        classes: list[str] | None = None,
        disc_crops: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.patient_pattern, self.classes = patient_pattern, classes
        self.geometry = Geometry(disc_crops=disc_crops)

    def read(self, files: FileTree) -> pd.DataFrame:
        # Files with no extension are taken too, as a PACS exports them. What cannot be read is then named.
        if not (paths := files.find(f"[^/]+{IMAGE}|[^/]+/(?!{_NO_IMAGE})[^/]+")):
            raise self.not_found()
        self.title = f"Own data ({self.root.name})"
        refuse_garbled(paths, self.root)
        ids = relative_ids(paths)
        parts = [name.split("/") for name in ids]
        tops = {part[0] for part in parts if len(part) > 1}
        roles = {top: (match := _ROLE.search(top.casefold())) and cells.ROLE_NAMES[match[1]] for top in tops}
        if any(roles.values()) and (strays := sorted(top for top in tops if not roles[top])):
            raise InputError(f"{self.root} has {listing(strays)} beside its train, val or test folder. Move it out.")
        depth = int(any(roles.values()))
        if loose := [path for path, part in zip(paths, parts, strict=True) if len(part) < depth + 2]:
            raise InputError(
                f"{len(loose)} images in {self.root} are not in one of two or more class folders: "
                f"{listing(loose, 4)}. Move them, or list them in a table and use data=csv."
            )
        folders = pd.Series([part[depth] for part in parts], paths, str, name="the class folder")
        names = pd.Series(["/".join(part[depth + 1 :]) for part in parts], paths, str)
        return pd.DataFrame(
            {
                "id": ids,
                "image": paths,
                "label": cells.class_names(folders, self.classes, self.root),
                "split": [roles[part[0]] for part in parts],
                "patient": cells.patients(self._patients(names), self.root),
            }
        )

    def scale(self, rows: pd.DataFrame) -> Scale:
        return cells.own_scale(rows.label, self.classes, self.root)

    def _patients(self, names: pd.Series) -> pd.Series:
        if (pattern := self.patient_pattern) is None:
            return names.str[:0]
        ids = names.map(lambda name: (match[min(pattern.groups, 1)] or "") if (match := pattern.search(name)) else "")
        if len(unmatched := names[ids == ""]):
            raise InputError(
                f"data.patient_pattern '{pattern.pattern}' finds no patient in {len(unmatched)} file names: "
                f"{listing(unmatched, 4)}. Its first group must match the patient in every name."
            )
        return ids
