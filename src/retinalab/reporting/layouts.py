"""What reports and comparisons show for each kind of target."""

from retinalab.reporting.class_layout import CLASS_LAYOUT
from retinalab.reporting.cup_ratio_layout import CUP_RATIO_LAYOUT
from retinalab.reporting.label_layout import LABEL_LAYOUT
from retinalab.reporting.mask_layout import MASK_LAYOUT
from retinalab.reporting.number_layout import NUMBER_LAYOUT
from retinalab.targets.classes import Classes
from retinalab.targets.continuous import Continuous
from retinalab.targets.cup_ratio import CupRatio
from retinalab.targets.masks import Masks
from retinalab.targets.multilabel import MultiLabel

LAYOUTS = {
    Classes.kind: CLASS_LAYOUT,
    MultiLabel.kind: LABEL_LAYOUT,
    Continuous.kind: NUMBER_LAYOUT,
    Masks.kind: MASK_LAYOUT,
    CupRatio.kind: CUP_RATIO_LAYOUT,
}
