"""A user's own images in a folder per class."""

import posixpath
from typing import Any

import pandas as pd
from pydantic import PositiveInt

from retinalab.data import label_parsing
from retinalab.data.folders import IMAGE, FileTree, refuse_garbled, relative_ids
from retinalab.data.labels import class_names, has_healthy_class
from retinalab.datasets.own_data import OwnData, split_by_folders
from retinalab.errors import InputError, listing
from retinalab.questions import Answer, Question
from retinalab.settings import checked

_FEW_CLASSES = 12
_NO_IMAGE = (
    r"DICOMDIR$|Icon\r$|README|LICEN[CS]E|[^/]*\.(csv|tsv|txt|md|xlsx?|json|xml|ya?ml|html|db|ini|log|zip|docx?)$"
)


class OwnFolders(OwnData):
    """Images laid out as `CLASS/image.jpg` or `train/CLASS/image.jpg`.

    Args:
        class_level: Which folder is the class, counted from 1 below any `train` or `test` folder.
    """

    title = "class folders"
    expected = "CLASS/image.jpg or train/CLASS/image.jpg"
    download = "Put the images in a folder per class."

    @checked
    def __init__(self, *, class_level: PositiveInt | None = None, **common: Any) -> None:
        super().__init__(**common)
        self.class_level = class_level

    def read(self, files: FileTree) -> pd.DataFrame:
        # Files with no extension are taken too, as a PACS exports them. What cannot be read is then named.
        if not (paths := files.find(f"[^/]+{IMAGE}|[^/]+/(?!{_NO_IMAGE})[^/]+")):
            raise self.not_found()
        self.title, self.source = f"Own data ({self.root.name})", self.root
        refuse_garbled(paths, self.root)
        ids = relative_ids(paths)
        parts = [name.split("/") for name in ids]
        tops = pd.Series(sorted({part[0] for part in parts if len(part) > 1}), dtype=str)
        if (placed := label_parsing.roles(tops).notna()).any() and not placed.all():
            strays = listing(tops[~placed])
            raise InputError(f"{self.root} has {strays} beside its train, val or test folder. Move it out.")
        depth = int(placed.any())
        level = depth + (self.class_level or self._likely_level([part[depth:-1] for part in parts])) - 1
        if loose := [path for path, part in zip(paths, parts, strict=True) if len(part) < level + 2]:
            raise InputError(
                f"{len(loose)} images in {self.root} are not in one of two or more class folders: "
                f"{listing(loose, 4)}. Move them, or list them in a table and use data=csv."
            )
        self._below_class = pd.Series(["/".join(part[level + 1 :]) for part in parts], paths, str)
        folders = pd.Series([part[level] for part in parts], paths, str, name="the class folder")
        split = label_parsing.roles(pd.Series([part[0] for part in parts], paths)) if depth else None
        rows = pd.DataFrame(
            {
                "id": ids,
                "image": paths,
                "label": class_names(folders),
                "split": split if depth else split_by_folders([posixpath.dirname(name) for name in ids]),
                "patient": "",
                "eye": "",
            }
        )
        if level > depth:  # such as the site
            rows["folder"] = ["/".join(part[depth:level]) for part in parts]
        return self.with_patients(rows, rows.image)

    def _likely_level(self, folders: list[list[str]]) -> int:
        """Return 1, but ask if every top folder holds the same few subfolders, as sites hold classes."""
        if any(len(each) < 2 for each in folders):
            return 1
        pairs = pd.DataFrame([each[:2] for each in folders], columns=["top", "sub"]).drop_duplicates()
        tops, subs = (pairs[name].drop_duplicates() for name in pairs)
        shared = 1 < len(subs) <= min(len(pairs) / 1.5, _FEW_CLASSES)
        of_images = label_parsing.roles(subs).notna() | label_parsing.meanings_of(subs, label_parsing.EYE_NAMES).notna()
        if not shared or of_images.all() or has_healthy_class(list(tops)):
            return 1
        levels = [2, 1] if has_healthy_class(list(subs)) else [1, 2]
        answers = [Answer(f"data.class_level={n}", f"for {listing((tops, subs)[n - 1], 5)}") for n in levels]
        self.questions.append(Question(f"Which of the folders in {self.root} are the classes?", answers))
        return levels[0]

    def name_forms(self, paths: pd.Series) -> list[pd.Series]:
        return [self._below_class[paths.index]]
