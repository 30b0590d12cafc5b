#include "base/errors.hpp"

#include <cerrno>
#include <system_error>

#include "base/text.hpp"

namespace corpuscat {

std::string Fault::message() const {
  return printable(cat(path, path.empty() ? "" : ": ", place, place.empty() ? "" : ": ", cause));
}

DataError::DataError(std::vector<Fault> faults)
    : std::runtime_error(faults.at(0).message()), faults_(std::move(faults)) {}

DataError::DataError(std::string path, std::string place, std::string cause)
    : DataError(std::vector<Fault>{{std::move(path), std::move(place), std::move(cause)}}) {}

void throw_if_any(std::vector<Fault> faults) {
  if (!faults.empty()) throw DataError(std::move(faults));
}

std::string system_reason(int code) {
  return std::generic_category().message(code) + (code == EMFILE ? "; raise `ulimit -n`" : "");
}

}  // namespace corpuscat
