"""`retinalab serve`: a run in a local web page."""

import signal
import threading
from contextlib import suppress

from retinalab.cli.predict import add_predictor_options, load_predictor, require_extra, run_parser


def main(arguments: list[str]) -> None:
    """Serve a run's web page until the process is interrupted."""
    parser = run_parser("serve", "Open a run in a web page that only this machine can reach.")
    add_predictor_options(parser)
    parser.add_argument("--port", type=int, default=7860, help="0 picks a free one (7860)")
    options = parser.parse_args(arguments)
    require_extra("serve", "gradio")
    predictor, threshold = load_predictor(options)

    from retinalab.app.server import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folder is removed then too
    with serving(predictor, options.port, threshold) as address, suppress(KeyboardInterrupt):
        print(f"Open {address} in a browser. Ctrl-C stops it.", flush=True)
        threading.Event().wait()
