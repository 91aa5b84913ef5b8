"""How tests start several ranks. MPI stays on this machine."""

import subprocess

import pytest

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPI_ENV = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
# Open MPI 5 refuses the loopback interface on a machine that has another.
if "(Open MPI) 4" in subprocess.getoutput("mpirun --version"):
    MPI_ENV["OMPI_MCA_oob_tcp_if_include"] = "lo"

needs_mpi = pytest.mark.optimized(reason="the sanitized build has no MPI plug-in")


def cpus(count: int) -> str:
    return f"device=[{','.join(count * ['cpu'])}]"
