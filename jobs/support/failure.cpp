#include "support/failure.hpp"

#include <iostream>

#include "base/text.hpp"
#include "cluster/collectives.hpp"

namespace corpuscat {

int report_failure(const Communicator& comm, const std::function<int()>& work) {
  std::string message;
  int status = 1;
  const auto abort_job = [&](std::string_view cause) {
    std::cerr << cat("corpuscat: error: ", comm.size() > 1 ? cat("rank ", comm.rank(), ": ") : "",
                     printable(cause), "\n");
    comm.abort(1);
    return 1;
  };
  try {
    return work();
  } catch (const DataError& error) {
    for (const Fault& fault : error.faults())
      message += cat("corpuscat: error: ", fault.message(), "\n");
    if (error.faults().size() > 1)
      message += cat("corpuscat: ", counted(error.faults().size(), "error"), "\n");
  } catch (const UsageError& error) {
    message = cat("corpuscat: error: ", printable(error.what()), "\n");
    status = 2;
  } catch (const std::bad_alloc&) {
    return abort_job("out of memory; lower --memory, or add ranks");
  } catch (const std::exception& error) {
    return abort_job(error.what());
  }
  if (comm.is_root()) std::cerr << message;
  sum(comm, 0);  // A launcher ends the job at the first exit, which must not cut the message off.
  return status;
}

}  // namespace corpuscat
