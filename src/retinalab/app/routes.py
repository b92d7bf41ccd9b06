"""The two requests that page.js makes. The server remembers nothing from one to the next."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from retinalab.app.results import Check, Results, part
from retinalab.app.uploads import Submission, read_submission
from retinalab.errors import InputError


@contextmanager
def answering(results: Results, max_upload_mb: int, launch: str) -> Iterator[list[Route]]:
    """Yield the routes, which answer a sample with HTML. Leaving the context stops any work on one.

    `launch` identifies this start of the server. A page from an earlier one may show another model's name, scores and
    fields, so it gets no result.
    """
    stopping = threading.Event()

    async def respond(answer: Callable[[Submission, Check], str], request: Request) -> Response:
        if request.headers.get("origin") != f"http://{request.url.netloc}":
            return Response("Only the page itself may send images.", 403)
        try:
            sample = await read_submission(request, max_upload_mb)
            if request.headers.get("x-launch", launch) != launch:
                raise InputError("The server was started again, perhaps with another model. Reload this page.")
            return HTMLResponse(await while_wanted(partial(answer, sample), request))
        except InputError as error:
            return HTMLResponse(part("problem", text=error))
        except ClientDisconnect:
            return Response(status_code=503)

    async def while_wanted(work: Callable[[Check], str], request: Request) -> str:
        disconnect = asyncio.ensure_future(request.receive())  # the body has been read, so no other message can come

        def check() -> None:
            if disconnect.done() or stopping.is_set():
                raise ClientDisconnect

        try:
            return await asyncio.wrap_future(worker.submit(work, check))
        finally:
            disconnect.cancel()

    with ThreadPoolExecutor(1) as worker:  # one thread, since saliency methods put hooks on the shared model
        worker.submit(results.warm_up)
        try:
            yield [
                Route("/result", partial(respond, results.prediction), methods=["POST"]),
                Route("/map", partial(respond, results.saliency), methods=["POST"]),
            ]
        finally:
            stopping.set()
