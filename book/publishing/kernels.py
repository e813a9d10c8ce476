"""How a notebook's kernel starts: as a new Python, or as a fork with the libraries loaded."""

import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Lock
from typing import Any

import psutil
from jupyter_client.manager import AsyncKernelManager
from traitlets import Instance, default

ENVIRONMENT = {
    # The book's matrices are small, so BLAS threads only fight over the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # Keep freed memory, which glibc would hand back and ask for again with each large array.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),
    # A kernel sets this too, but only after the fork server has imported matplotlib.
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
}
# Windows cannot fork, and the system libraries of macOS may crash after a fork.
CAN_FORK = sys.platform == "linux"
THIS_PYTHONS_KERNEL = [sys.executable, "-m", "ipykernel_launcher"]


class ForkedProcess:
    """The part of `subprocess.Popen` that Jupyter uses, for a process that is not our child."""

    stdin = stdout = stderr = None

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)

    def poll(self) -> int | None:
        return None if self.process.is_running() else 0

    def wait(self) -> None:
        self.process.wait()

    def send_signal(self, number: int) -> None:
        if self.process.is_running():
            self.process.send_signal(number)


class ForkServer:
    """Our end of `fork_server.py`, which saves each notebook its seconds of imports."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("fork_server.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ENVIRONMENT,
            text=True,
        )
        self.one_at_a_time = Lock()

    def fork(
        self, arguments: list[str], cwd: Path, env: dict[str, str]
    ) -> ForkedProcess:
        request = {"arguments": arguments, "cwd": str(cwd), "env": env}
        with self.one_at_a_time:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError("The fork server has stopped.")
        return ForkedProcess(int(answer))

    def close(self) -> None:
        """Stop the server. Any kernel that is still running then stops itself."""
        self.process.kill()
        self.process.wait()


class KernelManager(AsyncKernelManager):
    """Fork this Python's kernel if there is a server, and start any other as usual."""

    server = Instance(ForkServer, allow_none=True)

    @default("transport_encryption")
    def _encrypt_where_supported(self) -> str:
        """Kernels warn when the link to them is in plain text."""
        return "auto"

    async def _async_launch_kernel(
        self, kernel_cmd: list[str], **options: Any
    ) -> None:
        program, arguments = kernel_cmd[:3], kernel_cmd[3:]
        if self.server and program == THIS_PYTHONS_KERNEL:
            self.provisioner.process = self.server.fork(
                arguments, options["cwd"], options["env"]
            )
        else:
            await super()._async_launch_kernel(kernel_cmd, **options)
