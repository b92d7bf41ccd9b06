"""How often the 95% intervals of a number's scores hold the truth, in seeded simulations.

    python scripts/bench/number_coverage.py [--draws 1000]

It prints the table of docs/statistics.md. True values come from scikit-learn on two million patients.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn import metrics as sk

from retinalab.evaluation.intervals import SIGNIFICANT, difference
from retinalab.evaluation.score_names import score_name
from retinalab.targets.number_metrics import number_estimates

PATIENTS = (15, 50, 200)
BETWEEN = 0.7  # the correlation of the errors of a patient's two eyes, and of two models


def study(random: np.random.Generator, patients: int, is_heavy: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels of two eyes of each patient, and the predictions of two equally good models."""

    def correlated(first: np.ndarray) -> np.ndarray:
        return BETWEEN * first + np.sqrt(1 - BETWEEN**2) * random.normal(size=first.shape)

    labels, one_eye = random.normal(60, 10, patients).repeat(2), random.normal(size=(patients, 2))
    noise = np.stack([one_eye, correlated(one_eye)], axis=1).reshape(-1, 2)
    noise[:, 1] = BETWEEN * noise[:, 0] + np.sqrt(1 - BETWEEN**2) * noise[:, 1]
    # Some patients are hard for every model, which makes the errors Student's with 5 degrees of freedom.
    scale = np.sqrt(5 / random.chisquare(5, patients)).repeat(2) if is_heavy else 1
    return labels, labels + 1 + 5 * scale * noise[:, 0], labels + 1 + 5 * scale * noise[:, 1]


def truth(is_heavy: bool) -> dict[str, float]:
    labels, predictions, _ = study(np.random.default_rng(0), 2_000_000, is_heavy)
    errors = predictions - labels
    return {
        "mae": sk.mean_absolute_error(labels, predictions),
        "rmse": sk.root_mean_squared_error(labels, predictions),
        "r2": sk.r2_score(labels, predictions),
        "bias": errors.mean(),
        "loa_upper": errors.mean() + 1.96 * errors.std(),
    }


def percentages(patients: int, is_heavy: bool, true: dict[str, float], draws: int) -> pd.Series:
    random, codes, rows = np.random.default_rng([patients, is_heavy]), np.arange(patients).repeat(2), []
    for _ in range(draws):
        labels, *models = study(random, patients, is_heavy)
        one, other = (number_estimates(labels, each, codes, patients) for each in models)
        limits = {name: one[name].bounds() for name in true}
        row = {score_name(name): low <= true[name] <= high for name, (low, high) in limits.items()}
        rows.append(row | {"`compare` tells equal models apart": difference(one["mae"], other["mae"]).p < SIGNIFICANT})
    return 100 * pd.DataFrame(rows).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=1000, help="test sets for each scenario (1000)")
    draws, true = parser.parse_args().draws, {is_heavy: truth(is_heavy) for is_heavy in (False, True)}
    normal, heavy = (pd.DataFrame({n: percentages(n, each, true[each], draws) for n in PATIENTS}) for each in true)
    print(f"| Patients | {' | '.join(map(str, PATIENTS))} |\n|{'---|' * (len(PATIENTS) + 1)}")
    for name in normal.index:
        cells = (f"{normal[count][name]:.1f} ({heavy[count][name]:.1f})" for count in PATIENTS)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
