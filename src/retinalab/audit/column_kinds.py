"""Telling from its heading whether a column says how an image was acquired, or describes the patient."""

from retinalab.audit.shortcuts import CueKind
from retinalab.data.column_values import heading_words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SOURCES = _words(
    "site centre center clinic hospital institution facility source dataset cohort batch folder room city country "
    "camera device machine scanner manufacturer vendor instrument equipment photographer operator technician "
    "standort zentrum klinik kamera gerät centro clínica clinica sede cámara camara equipo hôpital appareil caméra "
    "ospedale 医院 中心 相机 设备 施設 병원"
)
_TIMES = _words("date year month time timestamp datetime datum jahr fecha año année data 日期 检查日期 撮影日")
_COUNTERS = _words("id no nr num number accession serial uid")
# These leave a heading's meaning as it is. Any other word may change it, as in "centre involved" or "date of birth".
_NEUTRAL = _words(
    "of de del the name code type model make exam examination visit study image imaging photo photograph scan capture "
    "acquisition acquired taken fundus retinal screening recruiting recruitment clinical referring record hospital"
)
_CLINICAL = _words(
    "age sex gender birth dob born race ethnicity diagnosis diagnostic dx grade grader grading stage severity label "
    "class disease dr dme amd glaucoma cataract diabetes diabetic hypertension smoking smoker treatment insulin hb "
    "hba iop cdr cup acuity va bcva bmi duration history"
)


def kind_of(heading: str) -> CueKind:
    """Return `acquisition` or `clinical` if a heading leaves no doubt, and otherwise `column`."""
    words = set(heading_words(heading))
    if words & _CLINICAL:
        return "clinical"
    telling = _SOURCES | _TIMES | _COUNTERS
    return "acquisition" if words & telling and words <= telling | _NEUTRAL else "column"


def is_time(heading: str) -> bool:
    """Return whether a heading names a date or a time."""
    return bool(_TIMES.intersection(heading_words(heading)))
