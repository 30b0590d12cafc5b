#pragma once

#include <string>

#include "base/errors.hpp"

namespace corpuscat {

/// Where a user wrote something, for error messages. It is never stored.
struct Origin {
  std::string path;
  std::string place;

  Fault fault(std::string cause) const { return {path, place, std::move(cause)}; }
  [[noreturn]] void fail(std::string cause) const {
    throw DataError(path, place, std::move(cause));
  }
};

}  // namespace corpuscat
