"""A JupyterHub for the course, on one Linux machine. docs/hub.md says how to set it up.

The members of the system's group `matmul-lab` log in with their own passwords.
"""

import os
import sys
from pathlib import Path

c = get_config()  # noqa: F821
here = Path(__file__).resolve().parent

c.JupyterHub.bind_url = "http://127.0.0.1:8000"  # put a proxy with HTTPS in front of it
c.LocalAuthenticator.allowed_groups = {"matmul-lab"}

# Anyone may write to the exchange, but only a file's owner may remove it.
exchange = Path(os.environ.get("MATMUL_LAB_EXCHANGE", "/srv/matmul-lab/exchange"))
exchange.mkdir(parents=True, exist_ok=True)
exchange.chmod(0o1777)

c.Spawner.cmd = [sys.executable, "-m", "jupyterhub.singleuser"]
c.Spawner.default_url = "/lab"
c.Spawner.http_timeout = c.Spawner.start_timeout = 180  # seconds: a class logs in all at once
c.Spawner.environment = {
    "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
    "JUPYTER_CONFIG_PATH": str(here),  # for nbgrader_config.py
    "MATMUL_LAB_EXCHANGE": str(exchange),
    "OPENBLAS_NUM_THREADS": "1",
}


def make_home_private(spawner):
    """Many systems let one user read another's home, and so their answers."""
    Path(f"~{spawner.user.name}").expanduser().chmod(0o700)


c.Spawner.pre_spawn_hook = make_home_private
