"""`retinalab embed`: from images to a table of features."""

import argparse
import re
from pathlib import Path

from retinalab.cli.predict import add_backend_options, add_image_options, gather_items, summarise_table
from retinalab.training.logging import quiet_libraries


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="retinalab embed",
        description="Write each image's features, from a trained run or a pretrained model.",
        epilog="After a model's name, settings such as transforms.size=448 or data.modality=oct may follow.",
    )
    parser.add_argument("source", metavar="RUN_OR_MODEL", help="a run's folder, a choice of model, or a timm name")
    add_image_options(parser)
    parser.add_argument("--out", type=Path, default=Path("features.parquet"), help="also .csv or .npz (%(default)s)")
    parser.add_argument("--fold", type=int, help="use this fold's network (the first)")
    add_backend_options(parser)
    parser.add_argument("--no-check", action="store_true", help="also take images that do not look like a retina")
    options = parser.parse_intermixed_args(arguments)
    overrides = [word for word in arguments if re.match(r"[+~]*[\w.]+=", word) and not Path(word).exists()]
    options.images = [path for path in options.images if path not in map(Path, overrides)]
    if not options.images:
        parser.error("name some images")

    from retinalab.configuration.embedding import embedding_network
    from retinalab.inference.destinations import check_name
    from retinalab.inference.embedding import SUFFIXES, embed_items, write_features
    from retinalab.inference.inputs import InputForm
    from retinalab.outputs import Outputs

    quiet_libraries()
    check_name(options.out, *SUFFIXES)
    outputs = Outputs()
    outputs.check([options.out], options.images)
    network, profiles = embedding_network(options.source, options.fold, overrides)
    items = gather_items(options, InputForm(network.recipe.geometry))
    table = embed_items(network, items, None if options.no_check else profiles, options.device, options.precision)
    with outputs.replacing(options.out) as scratch:
        write_features(scratch, table)
    summarise_table(table, "Embedded", f"{options.out}, with {table.columns.str.startswith('feature_').sum()} features")
