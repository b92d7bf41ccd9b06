"""The names of what masks mark, which are the same in every dataset and model."""

import re
from collections.abc import Collection

LESIONS = ("exudates", "haemorrhages", "microaneurysms", "soft_exudates")
ANY_LESION = "lesion"  # what a user's masks mark unless they say
DISC, CUP, VESSELS = "disc", "cup", "vessels"
PARTS = {VESSELS: ("artery", "vein")}  # a structure that is the union of others
ANATOMY = (DISC, CUP, VESSELS, *PARTS[VESSELS])  # every eye has these
_TASKS = {"disc_cup": (DISC, CUP), "artery_vein": PARTS[VESSELS], "lesions": LESIONS}
_OTHER_NAMES = {
    DISC: "(optic.?)?dis[ck]|od",
    CUP: "(optic.?)?cup|oc",
    VESSELS: "(blood.?)?vessels?",
    "artery": "artery|arteries|arterioles?",
    "vein": "veins?|venules?",
}


def standard_name(name: str) -> str:
    """Return our name for a part of the anatomy, such as `disc` for `Optic_Disc`. Any other name stays as it is."""
    return next((ours for ours, pattern in _OTHER_NAMES.items() if re.fullmatch(pattern, name, re.IGNORECASE)), name)


def structures_of(task: str) -> tuple[str, ...]:
    """Return the structures that a task marks. Most tasks are named after their one structure."""
    return _TASKS.get(task) or tuple(task.split("+"))


def task_of(structures: Collection[str]) -> str:
    """Return the name of the task that marks these structures."""
    return next((task for task, known in _TASKS.items() if set(known) == set(structures)), "+".join(structures))


def layers_for(name: str, structures: tuple[str, ...]) -> list[int]:
    """Return the places of those `structures` whose union is the structure `name`; none if they cannot give it."""
    known = [standard_name(each).casefold() for each in structures]
    for parts in ((name := standard_name(name).casefold(),), PARTS.get(name, ())):
        if set(parts) <= set(known):
            return [known.index(part) for part in parts]
    return []


def in_common(model: tuple[str, ...], data: tuple[str, ...]) -> list[str]:
    """Return the structures that both a model and a dataset can give. Arteries and veins together give vessels."""
    names = {standard_name(name).casefold(): standard_name(name) for name in (*model, *data)}
    return [name for name in names.values() if layers_for(name, model) and layers_for(name, data)]
