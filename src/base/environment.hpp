#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace corpuscat {

/// Returns the value of an environment variable, or an empty string if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Returns the value of the first of these variables that is not empty, or an empty string.
inline std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return "";
}

}  // namespace corpuscat
