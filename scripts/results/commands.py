"""The runs behind docs/results.md and docs/paper-results.md: a folder's name, and the arguments of `retinalab`."""

from typing import NamedTuple

IDRID = "data=idrid split=official"
ABLATION_DATA = {"DIARETDB1": "data=diaretdb", "IDRiD": IDRID}
# Each is compared with the same network on the unfiltered image.
BANDS = {
    "lightcnn": ["1-2", "1-5", "2-4", "3-5", "3-5 imf.working_size=224"],
    "cnn": ["3-5"],
}
HEADS = {
    "KNN": "model=knn",
    "SVM": "model=svm",
    "MLP": "model=mlp",
    "ELM, no search": "search=none",
    "ELM, random search": "search=random",
    "ELM, moth-flame": "search=moth_flame",
    "ELM, POA": "search=poa",
    "ELM, MOD-POA": "search=mod_poa",
}


class Row(NamedTuple):
    """One dataset of the main table."""

    title: str
    data: str
    epochs: int  # in which ResNet-50 does about as much arithmetic as model=auto
    paper: str = ""  # the recipe of the paper that was written for such data
    published: str = ""


_OCT = (
    "data=csv data.root=data/mexico-dme/oct data.labels=data/mexico-dme/oct.csv data.modality=oct "
    "data.columns.image=Name data.columns.label=DME 'data.patient_pattern=^([0-9]+)_' \"data.where=Name >= '1900'\""
)
_IMF, _ELM = "experiment=imf_lightcnn", "experiment=curvelet_elm"
ROWS = {
    "diaretdb": Row("DIARETDB1, any lesion", "data=diaretdb split=cv5", 4, _IMF),
    "idrid_folds": Row("IDRiD, five grades", "data=idrid split=cv5", 3, _IMF),
    "idrid": Row("IDRiD, official test set", IDRID, 13, _IMF, "0.822, fine-tuned RETFound"),
    "origa": Row("ORIGA", "data=origa split=cv5", 1, _ELM, "0.874, Bajwa et al."),
    "refuge": Row("REFUGE, V to T", "data=refuge split=official", 3, _ELM),
    "acrima": Row("ACRIMA", "data=acrima split=cv5", 1, _ELM),
    "oct": Row("Mexican OCT, oedema", _OCT, 1),
    "odir_diseases": Row("ODIR, eight labels from both eyes", "data=odir data.task=diseases", 1),
    "odir_age": Row("ODIR, age from one eye: MAE in years", "data=odir data.task=age", 1),
    "odir_age_patients": Row("ODIR, age from both eyes", "data=odir data.task=age data.unit=patient", 1),
    "odir_stages": Row("ODIR, six stages", "data=odir data.task=stage split=holdout", 1, _IMF),
}
METHODS = {"auto": "`model=auto`", "resnet50": "ResNet-50", "probe": "`model=probe`", "paper": "The paper's recipe"}
ODIR_BUDGET = "model.minutes=7"
# The row that a model was trained in, and the data that it is tested on.
TRANSFERS = {
    "origa_to_refuge": ("origa", "ORIGA to REFUGE", "data=refuge"),
    "origa_to_acrima": ("origa", "ORIGA to ACRIMA", "data=acrima"),
    "acrima_to_origa": ("acrima", "ACRIMA to ORIGA", "data=origa"),
    "idrid_to_odir": ("idrid", "IDRiD to ODIR, referable", "data=odir data.task=referable data.limit=500"),
}


def _main_table() -> dict[str, str]:
    runs = {}
    for name, row in ROWS.items():
        runs[f"auto_{name}"] = f"train model=auto {row.data}" + f" {ODIR_BUDGET}" * name.startswith("odir")
        runs[f"resnet50_{name}"] = f"train model=resnet50 {row.data} trainer.max_epochs={row.epochs}"
        runs[f"probe_{name}"] = f"train model=probe {row.data}" + " transforms=disc" * (row.paper == _ELM)
        if row.paper:
            runs[f"paper_{name}"] = f"train {row.paper} {row.data}"
    runs["auto_shuffled"] = f"train model=auto {ROWS['diaretdb'].data} data.shuffle_labels=true"
    for name, (row_name, _, data) in TRANSFERS.items():
        for method in METHODS:
            if method != "resnet50" or "acrima" not in data:  # it sees whole photographs, and ACRIMA has none
                runs[f"{method}_{name}"] = f"evaluate run={{runs}}/{method}_{row_name} {data}"
    return runs


def ablation(data: str, model: str, band: str) -> str:
    return f"{data.lower()}_{model}_{band.replace(' imf.working_size=', '_at_')}"


def head(data: str, title: str) -> str:
    return f"{data}_curvelets_{HEADS[title].partition('=')[2]}"


_TRAINED = {
    "idrid_best": "experiment=idrid_best",
    "origa_best": "experiment=origa_best",
    "imf_paper": "experiment=imf_lightcnn",
    "diaretdb_shuffled": "model=lightcnn data=diaretdb data.shuffle_labels=true",
    "idrid_probe": f"model=probe {IDRID}",
    "ird_paper_svm": f"experiment=ird_retfound model=svm {IDRID}",
    "odir_resnet18": "model=resnet18 data=odir data.limit=1200 split.folds=[0] trainer.max_epochs=3",
    "elm_paper": "experiment=curvelet_elm",
    "origa_shuffled": "model=elm data=origa data.shuffle_labels=true model.reduction.components=500",
    "svm_paper": "experiment=exudate_svm",
    "svm": f"model=exudate_svm {IDRID}",
    "unet": f"model=unet {IDRID}",
}
for data in ("origa", "acrima"):
    _TRAINED[f"{data}_elm"] = f"model=elm data={data}"
    _TRAINED[f"{data}_probe"] = f"model=probe transforms=disc data={data}"
    for title, choice in HEADS.items():
        _TRAINED[head(data, title)] = f"experiment=curvelet_elm data={data} split.repeats=2 {choice}"
for data, settings in ABLATION_DATA.items():
    for model, bands in BANDS.items():
        for band in ("none", *bands):
            _TRAINED[ablation(data, model, band)] = f"model={model} {settings} imf.band={band}"

# A run's name, and the data that it is tested on.
_EVALUATED = {
    "idrid_probe": "data=odir data.task=referable data.limit=500",
    "origa_elm": "data=acrima",
    "acrima_elm": "data=origa",
    "origa_probe": "data=acrima",
    "acrima_probe": "data=origa",
    "origa_best": "data=acrima data.limit=300",
    "svm": "data=diaretdb",
    "unet": "data=diaretdb",
}

AUDITED = ("acrima", "diaretdb", "idrid", "odir", "origa")

COMMANDS = (
    _main_table()
    | {name: f"train {settings}" for name, settings in _TRAINED.items()}
    | {f"{name}_away": f"evaluate run={{runs}}/{name} {settings}" for name, settings in _EVALUATED.items()}
    | {f"{data}_audit": f"audit data={data}" for data in AUDITED}
)
