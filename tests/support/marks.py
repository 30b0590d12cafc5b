"""Marks that several test files use."""

import pytest

# A second MPI_Init in one launched shell now and then fails through a race in PMIx's server, which
# answers a task that ends MPI before it notes that. docs/cluster.md warns of it.
starts_mpi_again = pytest.mark.flaky(reruns=1)
