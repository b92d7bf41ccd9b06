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

    for name in ("SIGTERM", "SIGBREAK"):  # so that the scratch folder is removed then too; the second is Ctrl-Break
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with serving(predictor, options.port, threshold) as address, suppress(KeyboardInterrupt):
        print(f"Open {address} in a browser. Ctrl-C stops it.", flush=True)
        never = threading.Event()
        while not never.wait(0.2):  # on Windows, Ctrl-C is noticed only once a wait has ended
            pass
