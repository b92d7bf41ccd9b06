"""The runs behind docs/results.md: a folder's name, and the arguments of `retinalab`."""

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
    {name: f"train {settings}" for name, settings in _TRAINED.items()}
    | {f"{name}_away": f"evaluate run={{runs}}/{name} {settings}" for name, settings in _EVALUATED.items()}
    | {f"{data}_audit": f"audit data={data}" for data in AUDITED}
)
