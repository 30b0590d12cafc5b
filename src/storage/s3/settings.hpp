#pragma once

#include <string>

#include "base/types.hpp"

namespace corpuscat {

/// AWS's variables and the profile, read as botocore reads them. docs/s3.md lists them.
struct S3Settings {
  /// Throws DataError for a profile that does not exist, or a bad value.
  S3Settings();

  std::string profile;
  std::string region;
  std::string endpoint;  ///< This is empty for AWS itself.
  std::string addressing_style;
  std::string ca_bundle;
  /// This is the key by which the profile names a process or a role, if it does.
  std::string key_source;
  bool uses_fips = false;
  bool uses_dualstack = false;
  bool is_anonymous = false;
  bool requester_pays = false;
  u64 attempts = 10;
  double timeout_seconds = 30;
};

}  // namespace corpuscat
