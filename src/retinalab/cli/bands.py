"""`retinalab bands`: see what the IMF filter keeps."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    """Draw one image's intrinsic mode functions, the kept band and augmented copies."""
    parser = argparse.ArgumentParser(
        prog="retinalab bands",
        description="Draw an image, each of its modes, the kept band and some augmented copies, as training would "
        "prepare them.",
    )
    parser.add_argument("image", type=Path)
    parser.add_argument("--out", type=Path, default=Path("bands.png"), help="the picture to write (bands.png)")
    parser.add_argument("overrides", nargs="*", help="as for training, such as imf.band=2-4 or imf=pyemd")
    options = parser.parse_intermixed_args(arguments)

    from retinalab.configuration.building import build
    from retinalab.configuration.composing import composed
    from retinalab.imaging.recipe import Recipe
    from retinalab.reporting.bands_figure import draw_bands

    with composed("config", options.overrides) as job:
        config = job.config
    recipe = Recipe(transforms=build(config, "transforms"), imf=build(config, "imf"))
    draw_bands(options.image, recipe, build(config, "augment"), options.out)
    print(options.out)
