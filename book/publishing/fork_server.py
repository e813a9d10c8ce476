"""A process that imports the libraries once, and then forks a kernel for each request.

It reads one request a line, as JSON, and answers with the kernel's process id. It runs no
notebook's code itself, so each kernel starts with nothing of another's.
"""

import gc
import json
import os
import signal
import sys
from importlib import import_module
from typing import Any

from ipykernel.kernelapp import IPKernelApp

LIBRARIES = [
    "matplotlib.pyplot",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_svg",
    "pandas",
    "scipy.optimize",
    "scipy.stats",
    "sklearn.datasets",
    "sklearn.model_selection",
]


def serve() -> dict[str, Any]:
    """Answer requests until there are no more. Only a forked child returns, with its request."""
    signal.signal(
        signal.SIGCHLD, signal.SIG_IGN
    )  # so that a kernel leaves no zombie
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            return json.loads(line)
        print(child, flush=True)
    sys.exit()


def become_kernel(request: dict[str, Any]) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The standard input and output that it inherits carry the server's requests and answers.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    IPKernelApp.launch_instance(
        request["arguments"], parent_handle=os.getppid()
    )


if __name__ == "__main__":
    del sys.path[0]  # this folder, whose modules a notebook must not see
    for library in LIBRARIES:
        import_module(library)
    # Otherwise the garbage collector searches all those modules again and again.
    gc.freeze()
    gc.set_threshold(50_000)
    become_kernel(serve())
