"""The web server, which listens on loopback only, with Gradio's outbound requests and data retention disabled."""

import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from retinalab.errors import InputError
from retinalab.inference.prediction import Thresholds
from retinalab.inference.predictor import Predictor
from retinalab.process import environment

HOST = "127.0.0.1"
MAX_UPLOAD_MB = 64


@contextmanager
def serving(
    predictor: Predictor, port: int = 0, threshold: Thresholds | None = None, max_upload_mb: int = MAX_UPLOAD_MB
) -> Iterator[str]:
    """Serve the page while the context is open, and yield its URL. Port 0 selects a free port."""
    port = _free(port)
    with tempfile.TemporaryDirectory(prefix="retinalab-") as scratch, _environment(scratch), ExitStack() as stack:
        import gradio as gr
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from retinalab.app.page import build_page
        from retinalab.app.results import Results
        from retinalab.app.routes import answering

        launch = uuid.uuid4().hex
        blocks = build_page(predictor, max_upload_mb, launch)
        stack.callback(blocks.close, verbose=False)
        routes = stack.enter_context(answering(Results(predictor, threshold, Path(scratch)), max_upload_mb, launch))
        # Checking the Host header prevents DNS rebinding.
        middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])]
        blocks.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            footer_links=[],
            max_file_size=max_upload_mb * 2**20,
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),  # no web fonts
            css=Path(__file__).with_name("page.css").read_text("utf-8"),
            app_kwargs={"routes": routes, "middleware": middleware},
            quiet=True,
            prevent_thread_lock=True,
        )
        yield f"http://{HOST}:{port}/"


def _free(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} is taken or not allowed. Choose another --port; 0 picks a free one.") from error


def _environment(scratch: str) -> AbstractContextManager[None]:
    """Set Gradio's environment variables. Its start-up request to itself must bypass any proxy."""
    return environment(GRADIO_TEMP_DIR=scratch, GRADIO_ANALYTICS_ENABLED="False", no_proxy="*", NO_PROXY="*")
