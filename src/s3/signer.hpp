#pragma once

#include <memory>

#include "s3/http.hpp"

struct aws_credentials;
struct aws_credentials_provider;

namespace corpuscat {

/// Finds credentials by AWS's default chain, and signs with them. They are looked for once, and
/// again only when they are about to expire. Thread-safe.
class Signer {
 public:
  /// Starts AWS's libraries, which `S3Settings` needs too.
  Signer();

  /// Adds the signature's headers. Returns false, and adds none, if there are no credentials.
  bool sign(HttpRequest& request, const std::string& region);

 private:
  std::shared_ptr<const ::aws_credentials> credentials();

  std::mutex mutex_;
  ::aws_credentials_provider* provider_ = nullptr;
  std::shared_ptr<const ::aws_credentials> credentials_;
  u64 good_until_ = 0;
};

}  // namespace corpuscat
