"""Ultra-widefield pairs: a user's own table, and a synthetic cohort."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from retinalab.data import label_parsing
from retinalab.datasets.demo import Generated, Size
from retinalab.datasets.own_table import OwnTable
from retinalab.datasets.synthetic.widefield_cohort import WidefieldCohort
from retinalab.imaging.recipe import Geometry
from retinalab.imaging.widefield import Widefield
from retinalab.settings import checked
from retinalab.targets.label_scheme import INHERITED


class WidefieldTable(OwnTable):
    """A row per eye, with a pseudocolour file, an autofluorescence file or both."""

    title = "the ultra-widefield table"
    download = "The study's data is private; list your own as patient,eye,label,rg,faf,disc_x,disc_y."
    headings: ClassVar = label_parsing.WIDEFIELD_HEADINGS

    def __init__(self, *, widefield: Widefield, **common: Any) -> None:
        super().__init__(**common)
        self.geometry, self.mask_tasks = Geometry(widefield=widefield), ()


class WidefieldDemo(Generated):
    """Synthetic pairs of the five classes of the inherited-disease study."""

    title = "Generated ultra-widefield images"
    tasks: ClassVar = {"disease": INHERITED}

    @checked
    def __init__(
        self,
        *,
        patients: PositiveInt,
        size: Annotated[Size, Field(ge=256)],
        seed: NonNegativeInt,
        widefield: Widefield,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.cohort = WidefieldCohort(patients, size, seed)
        self.id_namespace += f" {seed}"
        self.geometry = Geometry(widefield=widefield)
