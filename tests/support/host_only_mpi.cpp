// Gives corpuscat_simulated an MPI without CUDA support, through MPI's profiling interface. The
// calls that carry arrays end the job if they are given a card's memory.
#include <mpi.h>

#include <iostream>

#include "support/simulated_card.hpp"

namespace {

void need_host(const void* buffer) {
  if (!corpuscat::testing::is_card_memory(buffer)) return;
  std::cerr << "MPI was given a card's memory\n";
  PMPI_Abort(MPI_COMM_WORLD, 3);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Isend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request* request) {
  need_host(from);
  return PMPI_Isend(from, count, type, peer, tag, comm, request);
}

int MPI_Irecv(void* to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request* request) {
  need_host(to);
  return PMPI_Irecv(to, count, type, peer, tag, comm, request);
}

int MPI_Allgatherv(const void* from, int count, MPI_Datatype from_type, void* to, const int* counts,
                   const int* offsets, MPI_Datatype to_type, MPI_Comm comm) {
  need_host(from);
  need_host(to);
  return PMPI_Allgatherv(from, count, from_type, to, counts, offsets, to_type, comm);
}

int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm comm) {
  need_host(to);
  return PMPI_Allreduce(from, to, count, type, operation, comm);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
