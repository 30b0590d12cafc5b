#pragma once

#include <memory>
#include <mutex>

#include "storage/s3/settings.hpp"

struct aws_client_bootstrap;
struct aws_credentials;
struct aws_credentials_provider;
struct aws_tls_ctx;

namespace corpuscat {

using Credentials = std::shared_ptr<const ::aws_credentials>;

/// Finds credentials with AWS's providers, and keeps them until they are about to expire or the
/// server refuses them. Thread-safe.
class CredentialCache {
 public:
  explicit CredentialCache(const S3Settings& settings) : settings_(settings) {}

  /// Returns null if there are no credentials.
  Credentials current();

  /// Asks the source again, unless another thread has done so since `current` gave `refused`.
  /// Returns whether there are other credentials now.
  bool renew(const Credentials& refused);

 private:
  /// The sources of credentials are asked in this order.
  enum Source : u8 { kEnvironment, kProfile, kWebIdentity, kContainer, kInstance };

  void look_up();
  ::aws_credentials_provider* new_provider(Source source);
  void start_networking();

  const S3Settings& settings_;
  std::mutex mutex_;
  Credentials credentials_;
  u64 good_until_ = 0;
  Source last_source_ = kInstance;
  // These two, with their event loop, live as long as the process.
  ::aws_client_bootstrap* bootstrap_ = nullptr;
  ::aws_tls_ctx* tls_ = nullptr;
};

}  // namespace corpuscat
