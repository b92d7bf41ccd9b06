"""A user's own labels: which of them are classes, in what order, and merging them with `data.relabel`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from retinalab.data.label_parsing import is_missing, one_spelling, spelling_key, translate, whole_numbers
from retinalab.errors import InputError, did_you_mean, listing
from retinalab.questions import Answer, Question, as_list, quoted
from retinalab.targets.label_scheme import LabelScheme

MAX_CLASSES = 100
Relabel = Mapping[str, str | None]  # a class's new name; None leaves its images out

_SURE, _NEGATED, _GUESS, _OTHER = range(4)  # how surely a name is that of the negative class
_NUMBER = r"-?\d+(?:\.\d+)?"
# Whole names only: normal-tension glaucoma and controlled pressure are diseases.
_HEALTHY = re.compile(
    r"0|(a ?|\d+ )?(normale?|healthy|control|ctrl|neg|negativ[eo]?|absent|false|no|none|nein|non|nee|nie|não|nao|нет|"
    r"wnl|nad|unaffected|gesund|sain|sano|норма|正常|정상|阴性|陰性|无|無|否)s?"
    r"( (eye|control|fundus|retina|macula|image|subject)s?)?"
)
_NEGATION = r"(?:not|non|no|without|w o|keine?|ohne|sin|sans|sem|senza|без|нет|非|无|無) ?"
_PROBABLY_HEALTHY = re.compile(r"n|nrm|nl|h|hc|c|ok|f|[✗✘✕❌☐]|(a ?)?(normal|healthy|control|neg|benign).*|.* normal")
_UNGRADABLE = re.compile(
    r"(un|no[nt]? ?|can ?(no)?t (be )?|nicht )(grad(e|ed|e?able)|readable|assess\w*|[eé]valu\w*|classifi\w*|beurteilbar"
    r"|labell?ed|clear|sure|certain|done)|inadequate|"
    r"(poor|bad|low|insufficient) (image )?quality|indeterminate|exclude[d]?|tbd|pending|n a|ug"
)


def class_names(column: pd.Series) -> pd.Series:
    """Return the labels in one spelling each. Among numeric grades, `NA` and the like become empty."""
    labels = one_spelling(whole_numbers(column))
    missing = is_missing(labels)
    graded = labels[~missing].str.fullmatch(_NUMBER)
    return labels.mask(missing, "") if graded.all() and labels[~missing].nunique() > 1 else labels


def relabelled(labels: pd.Series, relabel: Relabel, known: Sequence[str]) -> pd.Series:
    """Return the labels with `data.relabel` applied; a label that it leaves out becomes NaN.

    Args:
        labels: A class name for each row.
        relabel: New names, whose keys match whatever their letter case.
        known: All the classes of the data. A key that is none of them is refused.
    """
    olds, news = (
        whole_numbers(pd.Series([name or "" for name in each], dtype=str)) for each in (relabel, relabel.values())
    )
    relabel = {old: new or None for old, new in zip(olds, news, strict=True)}
    keys = {spelling_key(name) for name in known}
    if unknown := [name for name in relabel if spelling_key(name) not in keys]:
        raise InputError(
            f"data.relabel names '{unknown[0]}', which is no label here.{did_you_mean(unknown[0], known)} "
            f"The labels are: {listing(known, 20)}."
        )
    spelt = {spelling_key(name): name for name in known}
    new = {spelling_key(old): name and spelt.get(spelling_key(name), name) for old, name in relabel.items()}
    return labels.map({name: new.get(spelling_key(name), name) for name in labels.unique()})


def relabelled_scheme(scheme: LabelScheme, relabel: Relabel) -> LabelScheme:
    """Return a public dataset's label scheme with its classes merged, renamed or left out."""
    names = relabelled(pd.Series(scheme.classes), relabel, scheme.classes)
    levels: dict[str, tuple[int, ...]] = {}
    for name, old in zip(names, scheme.levels.values(), strict=True):
        if pd.notna(name):
            levels[name] = levels.get(name, ()) + old
    in_order = [level for merged in levels.values() for level in merged]
    # With a class left out, the rest no longer cover the measure, and can be matched only by name.
    measure = "" if names.isna().any() else scheme.measure
    return LabelScheme(measure, levels, scheme.ordered and in_order == sorted(in_order))


def listed_classes(labels: pd.Series, classes: Sequence[str], source: Path) -> pd.Series:
    """Return the labels as `data.classes` spells them. Any other label is refused."""
    return translate(labels, {name: name for name in classes}, source)


def own_scheme(labels: pd.Series, source: Path) -> LabelScheme:
    """Return the label scheme of a user's labels: numbers in ascending order, or names with the healthy one first."""
    found = [name for name in labels.unique() if name]
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"{source} gives {len(found)} classes ({listing(found, 4)}), above the limit of {MAX_CLASSES}. "
            "Are these really the labels?"
        )
    if all(re.fullmatch(_NUMBER, name) for name in found):
        return LabelScheme.of("", *sorted(found, key=float))
    return LabelScheme.of("", *sorted(found, key=lambda name: (_rank(name, found), _natural(name))), ordered=False)


def doubtful_labels(labels: pd.Series) -> dict[str, str | None]:
    """Map each suspect label to the class that it seems to duplicate, or to None if it seems to mean ungradable."""
    counts = labels[labels != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    names = list(counts.index)
    doubtful: dict[str, str | None] = dict.fromkeys(_no_grade(names))
    usual: dict[object, str] = {}
    for name in names:
        if name not in doubtful and (first := usual.setdefault(_meaning(name), name)) != name:
            doubtful[name] = first
    return doubtful


def relabel_question(labels: pd.Series, doubtful: Relabel, given: Relabel, source: Path) -> Question:
    """Ask about the labels that `doubtful_labels` found. `given` is what `data.relabel` already holds."""
    counts = labels.value_counts()
    remarks = [
        f"'{name}' (images: {counts[name]}) may " + (f"be the same as '{meant}'" if meant else "mean no grade")
        for name, meant in doubtful.items()
    ]
    merged = {old: new and doubtful.get(new, new) for old, new in given.items()}
    merged |= {name: meant for name, meant in doubtful.items() if name not in given.values()}
    return Question(
        f"Among the labels in {source}, {listing(remarks, 12, '; ')}.",
        [
            Answer(relabel_setting(merged), "if so; null leaves the images out"),
            Answer(f"data.classes={as_list(own_scheme(labels, source).classes)}", "if all are classes, in this order"),
        ],
    )


def relabel_setting(relabel: Relabel) -> str:
    """Return `data.relabel` as users type it."""
    pairs = ",".join(f"{quoted(old)}:{quoted(new) if new else 'null'}" for old, new in relabel.items())
    return f"data.relabel={{{pairs}}}"


def order_question(scheme: LabelScheme) -> Question | None:
    """Ask which of two named classes is the positive one, unless their names settle it."""
    if scheme.ordered or len(scheme.classes) != 2:
        return None
    first, second = scheme.classes
    ranks = [_rank(name, scheme.classes) for name in scheme.classes]
    numbered = all(name[0].isdigit() for name in scheme.classes) or _natural(first)[::2] == _natural(second)[::2]
    if (ranks[0] < min(ranks[1], _GUESS)) or (numbered and ranks[0] == ranks[1]):
        return None
    return Question(
        f"Which of '{first}' and '{second}' is the positive class, whose sensitivity is reported?",
        [
            Answer(f"data.classes={as_list([first, second])}", f"if it is '{second}'"),
            Answer(f"data.classes={as_list([second, first])}", f"if it is '{first}'"),
        ],
    )


def has_healthy_class(names: Sequence[str]) -> bool:
    """Return whether any of the names clearly denotes a class without the disease."""
    return any(denies_disease(name, names) for name in names)


def denies_disease(name: str, names: Sequence[str]) -> bool:
    """Return whether one of the names clearly says that there is no disease, as `normal` and `no DR` do."""
    return _rank(name, names) < _GUESS


def is_ungradable(name: str) -> bool:
    """Return whether a label says that the image could not be graded."""
    return bool(_UNGRADABLE.fullmatch(_words(name)))


def _rank(name: str, names: Sequence[str]) -> int:
    """Return how surely a name denotes the negative class, from `_SURE` (lowest) to `_OTHER`."""
    words = _words(name)
    others = [other for other in names if other != name]
    if _HEALTHY.fullmatch(words) or (words == "n" and {_words(other) for other in others} <= {"y", "j", "p"}):
        return _SURE
    if _denies(words, [_words(other) for other in others]):
        return _NEGATED
    if re.search(r"[-\u2212](ve)?\)?$", name) and any(re.search(r"\+(ve)?\)?$", other) for other in others):
        return _NEGATED
    return _GUESS if _PROBABLY_HEALTHY.fullmatch(words or name) else _OTHER


def _denies(words: str, others: Sequence[str]) -> bool:
    """Return whether a name negates a disease, as `No DR` does, or as `non-glaucoma` does beside `glaucoma`."""
    if match := re.fullmatch(rf"(?:a ?|\d+ )?(no|without) (.+)|{_NEGATION}(.+)", words):
        denied = match[2] or match[3]
        return not _HEALTHY.fullmatch(denied) and bool(match[1] or any(denied in other for other in others))
    return bool(re.search(r" (negative|neg|absent|free)$", words))


def _no_grade(names: Sequence[str]) -> Iterator[str]:
    """Yield the labels that may stand for an image that could not be graded."""
    codes = {name: float(name) for name in names if re.fullmatch(_NUMBER, name)}
    grades = sorted(code for code in set(codes.values()) if 0 <= code < 5)
    numbered = len(codes) or sum(bool(re.search(r"\d", name)) for name in names)  # 0 to 4, or R0 to R3
    signs = set(names) == {"+", "-"}
    for name, missing in zip(names, is_missing(pd.Series(names, dtype=str)), strict=True):
        if (code := codes.get(name)) is None:
            among_grades = not re.search(r"\d", name) and numbered > max(len(names) - numbered, 1)
            among_grades = among_grades and bool(codes or _rank(name, names) >= _GUESS)  # `normal` beside stages
            ungradable = len(names) > 2 and is_ungradable(name)  # in a binary task, it is the target
            if (missing and not signs) or ungradable or among_grades or name.endswith("?"):
                yield name
        elif len(codes) > 2 and code == max(codes.values()) and re.fullmatch(r"9[089]|99+|88+", name):
            yield name
        elif len(grades) > 1:
            after_gap = code >= 5 and not set(range(int(grades[-1]), int(min(code, 100)))) <= set(codes.values())
            # Retinopathy has five grades, and several public sets use a sixth for ungradable images.
            sixth = code == 5 and set(codes.values()) == set(range(6))
            if code < 0 or after_gap or sixth:
                yield name


def _meaning(name: str) -> object:
    """Return a key that is equal for `01` and `1`, for `normal.` and `normal`, and for `DR;AMD` and `AMD;DR`."""
    if re.fullmatch(_NUMBER, name):
        return float(name) if float(name).is_integer() else name  # codes such as 1.1 and 1.10 may well differ
    parts = re.split(r"[,;|/&]|\+(?=.)| and ", spelling_key(name))
    words = (re.sub(r"[\s_.:'\"]|-(?=.)", "", part) for part in parts)
    parts = [{"y": "yes", "n": "no"}.get(word, word) for word in words if word]
    # Among numbers, as in 6/9 or [0, 1], the order has a meaning.
    return frozenset(parts) if parts and all(re.search(r"[^\W\d]", part) for part in parts) else name


def _words(name: str) -> str:
    """Return a name in lower case, with spaces between its words: `noDR` and `no_dr` are both `no dr`."""
    return re.sub(r"[\W_]+", " ", spelling_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip()


def _natural(name: str) -> list[str | int]:
    """Return a sort key in which `grade 2` comes before `grade 10`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]
