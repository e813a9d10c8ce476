"""Run notebooks side by side, each in a kernel of its own."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from .kernels import CAN_FORK, ENVIRONMENT, ForkServer, KernelManager

# A kernel takes a few hundred megabytes.
AT_ONCE = min(os.cpu_count() or 1, 4)
# A kernel starts in a second or two, or never, as when another program has taken its port.
STARTUP_SECONDS = 60

logger = logging.getLogger(__name__)


class SilentKernelError(RuntimeError):
    """A notebook's kernel was started twice, and never answered."""


def start_kernel(client: NotebookClient, path: Path, frames: bool) -> None:
    """Start the client's kernel and wait for its answer, or stop it and raise RuntimeError."""
    variables = ENVIRONMENT | {"COLDPOST_FRAMES": "1" if frames else ""}
    client.start_new_kernel(cwd=path.parent, env=os.environ | variables)
    client.start_new_kernel_client()


def new_client(path: Path, server: ForkServer | None) -> NotebookClient:
    client = NotebookClient(
        nbformat.read(path, as_version=4),
        kernel_manager_class=KernelManager,
        record_timing=False,
        coalesce_streams=True,
        startup_timeout=STARTUP_SECONDS,
        # Once the kernel has answered, a busy machine is slow, not broken.
        timeout=None,
        iopub_timeout=600,
    )
    client.create_kernel_manager().server = server
    return client


def run(
    path: Path, *, frames: bool, server: ForkServer | None = None
) -> nbformat.NotebookNode:
    """Return the notebook with new outputs, and with its moving figures' frames if asked."""
    for _ in range(2):
        client = new_client(path, server)
        try:
            start_kernel(client, path, frames)
        except RuntimeError as error:
            cause = error
        else:
            return client.execute()
    raise SilentKernelError(
        f"The kernel for {path} was started twice, and never answered: {cause}"
    )


class Runner:
    """Start every notebook when a build begins, and hand each to Sphinx as it asks."""

    def __init__(self) -> None:
        self.runs: dict[str, Future] = {}
        self.server: ForkServer | None = None

    def start(self, _: Sphinx, env: BuildEnvironment, names: list[str]) -> None:
        paths = {name: Path(env.doc2path(name)) for name in names}
        notebooks = [name for name in names if paths[name].suffix == ".ipynb"]
        # The largest take longest, and one that started last would finish alone.
        notebooks.sort(key=lambda name: -paths[name].stat().st_size)
        if notebooks and CAN_FORK:
            self.server = ForkServer()
        pool = ThreadPoolExecutor(AT_ONCE)
        for name in notebooks:
            self.runs[name] = pool.submit(
                run, paths[name], frames=True, server=self.server
            )
        pool.shutdown(wait=False)

    def collect(self, app: Sphinx, name: str, source: list[str]) -> None:
        if name not in self.runs:
            return
        try:
            source[0] = nbformat.writes(self.runs.pop(name).result())
        except (
            CellExecutionError,
            DeadKernelError,
            SilentKernelError,
        ) as error:
            logger.error(error, location=name)
            app.statuscode = 1

    def stop(self, *_: object) -> None:
        for waiting in self.runs.values():
            waiting.cancel()
        if self.server:
            self.server.close()


def take_over(app: Sphinx, config: Config) -> None:
    """Take over `execute_notebooks: force` from MyST-NB, which runs one at a time."""
    if config.nb_execution_mode == "force":
        config.nb_execution_mode = "off"
        runner = Runner()
        app.connect("env-before-read-docs", runner.start)
        app.connect("source-read", runner.collect)
        app.connect("build-finished", runner.stop)


def setup(app: Sphinx) -> None:
    app.connect("config-inited", take_over)
