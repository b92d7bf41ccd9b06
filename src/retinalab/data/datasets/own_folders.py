"""A user's own images in a folder per class."""

import posixpath

import pandas as pd

from retinalab.data import cells
from retinalab.data.datasets.own_data import OwnData, split_by_folders
from retinalab.data.folders import IMAGE, FileTree, refuse_garbled, relative_ids
from retinalab.data.labels import class_names
from retinalab.errors import InputError, listing

_NO_IMAGE = (
    r"DICOMDIR$|Icon\r$|README|LICEN[CS]E|[^/]*\.(csv|tsv|txt|md|xlsx?|json|xml|ya?ml|html|db|ini|log|zip|docx?)$"
)


class OwnFolders(OwnData):
    """Images laid out as `CLASS/image.jpg` or `train/CLASS/image.jpg`."""

    title = "class folders"
    expected = "CLASS/image.jpg or train/CLASS/image.jpg"
    origin = "Put the images in a folder per class."

    def read(self, files: FileTree) -> pd.DataFrame:
        # Files with no extension are taken too, as a PACS exports them. What cannot be read is then named.
        if not (paths := files.find(f"[^/]+{IMAGE}|[^/]+/(?!{_NO_IMAGE})[^/]+")):
            raise self.not_found()
        self.title, self.source = f"Own data ({self.root.name})", self.root
        refuse_garbled(paths, self.root)
        ids = relative_ids(paths)
        parts = [name.split("/") for name in ids]
        tops = pd.Series(sorted({part[0] for part in parts if len(part) > 1}), dtype=str)
        if (placed := cells.roles(tops).notna()).any() and not placed.all():
            strays = listing(tops[~placed])
            raise InputError(f"{self.root} has {strays} beside its train, val or test folder. Move it out.")
        depth = int(placed.any())
        if loose := [path for path, part in zip(paths, parts, strict=True) if len(part) < depth + 2]:
            raise InputError(
                f"{len(loose)} images in {self.root} are not in one of two or more class folders: "
                f"{listing(loose, 4)}. Move them, or list them in a table and use data=csv."
            )
        self._below_class = pd.Series(["/".join(part[depth + 1 :]) for part in parts], paths, str)
        folders = pd.Series([part[depth] for part in parts], paths, str, name="the class folder")
        split = cells.roles(pd.Series([part[0] for part in parts], paths)) if depth else None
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
        return self.with_patients(rows, rows.image)

    def name_forms(self, paths: pd.Series) -> list[pd.Series]:
        return [self._below_class[paths.index]]
