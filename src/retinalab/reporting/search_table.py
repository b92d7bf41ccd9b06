"""What `model=auto` tried and chose, summed up over the folds."""

import pandas as pd

from retinalab.evaluation.score_names import score_name
from retinalab.reporting.tables import Cell, Table
from retinalab.reporting.wording import Metrics, main_metric


def plan_of(metrics: Metrics) -> str:
    """Return the sentence in which a method describes what it set out to try, or an empty text."""
    return metrics["folds"][0].get("details", {}).get("plan", "")


def search_table(metrics: Metrics) -> Table:
    """Return a row for each view and network that some fold tried, with the most heavily weighted first."""
    tried = [each for fold in metrics["folds"] for each in fold.get("details", {}).get("tried", ())]
    frame = pd.DataFrame(tried).reindex(columns=["view", "network", "score", "weight", "layers"])
    count, rows = len(metrics["folds"]), list[list[Cell]]()
    for (view, network), each in sorted(frame.groupby(["view", "network"]), key=lambda item: -item[1].weight.sum()):
        kept, score = each[each.weight > 0], each.score.astype(float).mean()
        layers = sorted({layer for chosen in kept.layers.dropna() for layer in chosen})
        rows.append(
            [
                str(view),
                str(network),
                f"{len(each)} of {count}",
                f"{len(kept)} of {count}",
                None if pd.isna(score) else float(score),
                f"{each.weight.sum() / count:.0%}",
                ", ".join(map(str, layers)),
            ]
        )
    name = score_name(main_metric(metrics))
    note = (
        f"{name} is that of the view alone on the training patients, each held out in turn; no test image had a say. "
        "Weight is its mean share of the final model."
    )
    headings = ["View", "Network", "Folds that tried it", "Folds that kept it", name, "Weight", "Layers kept"]
    return Table("What was tried and chosen", headings, rows, [note])
