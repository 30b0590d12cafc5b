#pragma once

#include <string>

#include "base/types.hpp"

namespace corpuscat {

/// Where requests go, from AWS's variables and the profile. docs/s3.md lists them.
struct S3Settings {
  /// Throws DataError for a profile that does not exist, or a bad value.
  S3Settings();

  std::string region;
  std::string scheme = "https";
  std::string host;  ///< with any port
  std::string base;  ///< a path that the endpoint has
  std::string ca_bundle;
  bool has_path_style = false;
  bool is_anonymous = false;
  u64 attempts = 10;
  u64 timeout_seconds = 30;
};

}  // namespace corpuscat
