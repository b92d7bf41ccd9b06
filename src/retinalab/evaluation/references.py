"""The statistical methods behind a metrics.json, in sentences for a paper, with their references."""

from typing import Any

_BLAND = (
    "Bland JM, Altman DG. Statistical methods for assessing agreement between two methods of clinical measurement. "
    "Lancet. 1986;1:307-310."
)
_BROWN = "Brown LD, Cai TT, DasGupta A. Interval estimation for a binomial proportion. Stat Sci. 2001;16:101-133."
_COX = "Cox DR. Two further applications of a model for binary regression. Biometrika. 1958;45:562-565."
_DONNER = (
    "Donner A, Zou GY. Closed-form confidence intervals for functions of the normal mean and standard deviation. "
    "Stat Methods Med Res. 2012;21:347-359."
)
_HOLM = "Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat. 1979;6:65-70."
_KORN = (
    "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number of positive counts "
    "estimated from survey data. Surv Methodol. 1998;24:193-201."
)
_LAUD = "Laud PJ. Equal-tailed confidence intervals for comparison of rates. Pharm Stat. 2017;16:334-348."
_QUENOUILLE = "Quenouille MH. Approximate tests of correlation in time-series. J R Stat Soc B. 1949;11:68-84."
_SATTERTHWAITE = (
    "Satterthwaite FE. An approximate distribution of estimates of variance components. Biometrics Bull. "
    "1946;2:110-114."
)
_VAN_ELTEREN = (
    "van Elteren PH. On the combination of independent two-sample tests of Wilcoxon. Bull Int Stat Inst. "
    "1960;37:351-361."
)
_VICKERS = (
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. Med Decis "
    "Making. 2006;26:565-574."
)
_YOUDEN = "Youden WJ. Index for rating diagnostic tests. Cancer. 1950;3:32-35."
_ZOU = (
    "Zou GY, Donner A. Construction of confidence limits about effect measures: a general approach. Stat Med. "
    "2008;27:1693-1702."
)


def statistical_methods(metrics: dict[str, Any], patient_rule: str) -> list[tuple[str, list[str]]]:
    """Return a sentence, with its references, for each method that these scores used.

    Args:
        metrics: The content of metrics.json.
        patient_rule: How a patient's images were joined, such as `the worse eye`.
    """
    unit = "patients" if metrics["patient_ids"] else "images"
    has_folds = len({fold["fold"] for fold in metrics["folds"]}) > 1
    has_gaps = metrics["site_gaps"] or any(each["gaps"] for each in metrics["subgroups"].values())
    point = metrics["operating_point"]
    is_ranked, is_number = "auroc" in metrics["pooled"], "quantity" in metrics
    sentences = [
        (
            "labels" in metrics,
            "Each label was scored on the samples for which it was known, and the labels' scores were averaged with "
            "equal weights (macro average).",
            [],
        ),
        (
            is_number,
            "We report the mean absolute error (MAE), the root mean squared error (RMSE), the coefficient of "
            "determination (R²), and Bland and Altman's bias and 95% limits of agreement.",
            [_BLAND],
        ),
        (is_number and has_folds, "The scores pool the folds' test predictions.", []),
        (point, point and point["description"], [_YOUDEN] * (bool(point) and point["rule"] == "youden")),
        (
            has_folds and is_ranked,
            f"{metrics['unit'].capitalize()}s were ranked only within a fold: AUROC and AUPR are those of the folds' "
            "mean ROC curve, with van Elteren's weights. The other scores pool the folds' test predictions.",
            [_VAN_ELTEREN],
        ),
        (
            has_folds and "aupr" in metrics["pooled"] and not is_ranked,
            "AUPR is the mean of the folds' own, weighted by their lesion pixels.",
            [],
        ),
        (any(fold["repeat"] for fold in metrics["folds"]), "Repeats were scored one by one and averaged.", []),
        (
            is_number,
            f"The 95% confidence intervals are Student's, from a jackknife over {unit} with Satterthwaite's degrees "
            "of freedom, and on the log scale for MAE, RMSE and 1 - R².",
            [_SATTERTHWAITE],
        ),
        (
            not is_number,
            "The 95% confidence intervals are modified Wilson intervals at Korn and Graubard's effective sample size, "
            f"from a jackknife over {unit}"
            + (" whose variance was raised by that of half an error." if is_ranked else "."),
            [_BROWN, _KORN],
        ),
        (is_ranked, "Those of proportions have a continuity correction of 0.25.", [_LAUD]),
        (
            has_folds and is_ranked,
            "That of AUPR is lowered by a half-sample estimate of the bias from ranking within folds.",
            [_QUENOUILLE],
        ),
        (
            "lr_positive" in metrics["pooled"],
            "Those of likelihood ratios use the method of variance estimates recovery (MOVER).",
            [_DONNER],
        ),
        (metrics["by_patient"], f"By patient, each patient counted once, by {patient_rule}.", []),
        (
            has_gaps,
            "Gaps between groups were tested by the method of variance estimates recovery, with Bonferroni's "
            "correction for the pairs of groups and Holm's for the scores and groupings.",
            [_ZOU, _HOLM],
        ),
        (
            metrics["calibration"],
            "The calibration slope and intercept come from logistic regressions on the logit of the probability, "
            f"with the larger of the model-based standard error and a robust one over {unit}.",
            [_COX],
        ),
        (metrics["decision_curve"], "Net benefit was assessed by decision curve analysis.", [_VICKERS]),
    ]
    return [(text, references) for applies, text, references in sentences if applies]
