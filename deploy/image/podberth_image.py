"""Compiles the kernels while the image is built, and lets numba read them from a read-only filesystem."""

import logging
import sys

from numba.core.caching import FunctionCache, InTreeCacheLocator


class ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    """numba's own locators pass over a folder that they cannot write to, even when it holds the code."""

    def ensure_cache_path(self) -> None:
        FunctionCache.save_overload = _keep_in_memory  # Saving would raise, in the middle of a request.


def _keep_in_memory(cache: FunctionCache, *_: object) -> None:
    logging.getLogger(__name__).warning("compiled a kernel that the image lacks: %r", cache)


def main() -> None:
    from numba.core import event

    from podberth_model.dispatch.decision import SCHEMA as DISPATCH
    from podberth_model.network.folder import load_model
    from podberth_model.placement.features import PLACEMENT
    from podberth_model.placement.placer import Placer
    from podberth_model.plan import warming as repacker
    from podberth_model.queue.chooser import open_chooser
    from podberth_scheduler.dispatch import warming as dispatcher
    from podberth_scheduler.extender.warming import warm_up
    from podberth_scheduler.queue import warming as queue

    with event.install_recorder("numba:compile") as compilations:
        Placer(load_model("pack", PLACEMENT), scripted=True).warm_up()
        Placer(None).warm_up()
        warm_up()
        repacker.warm_up(Placer(None))
        queue.warm_up(open_chooser(None))
        dispatcher.warm_up(load_model("federation", DISPATCH).weights_for(DISPATCH.names))
    if "--check" in sys.argv and compilations.buffer:
        sys.exit("numba did not use the kernels that were compiled into the image")


if __name__ == "__main__":
    main()
