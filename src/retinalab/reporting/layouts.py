"""What reports and comparisons show for each kind of target."""

from retinalab.reporting.class_layout import CLASS_LAYOUT
from retinalab.reporting.mask_layout import MASK_LAYOUT
from retinalab.targets.classes import Classes
from retinalab.targets.masks import Masks

LAYOUTS = {Classes.kind: CLASS_LAYOUT, Masks.kind: MASK_LAYOUT}
