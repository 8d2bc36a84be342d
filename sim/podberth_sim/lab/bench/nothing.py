"""The yardstick: a FastAPI endpoint that reads a body's bytes, parses nothing and answers a constant."""

import sys

import msgspec
import uvicorn
from fastapi import FastAPI, Request, Response

from podberth_sim.lab.controlplane.processes import LOOPBACK

app = FastAPI()


@app.post("/first/filter")
async def first_node(request: Request) -> Response:
    """The least that satisfies kube-scheduler, which then scores nothing."""
    offered = msgspec.json.decode(await request.body())["NodeNames"]
    return Response(msgspec.json.encode({"NodeNames": offered[:1]}), media_type="application/json")


@app.get("/readyz")
@app.post("/{verb}")
async def nothing(request: Request) -> Response:
    await request.body()
    return Response(b"[]", media_type="application/json")


if __name__ == "__main__":
    # The extender's own event loop, HTTP parser and options.
    uvicorn.run(
        app,
        host=LOOPBACK,
        port=int(sys.argv[1].removeprefix("--port=")),
        loop="uvloop",
        http="httptools",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=120,
    )
