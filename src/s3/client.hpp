#pragma once

#include <atomic>

#include "s3/signer.hpp"

namespace corpuscat {

struct S3Request {
  std::string method;
  std::string path;  ///< s3://BUCKET/KEY
  std::vector<std::pair<std::string, std::string>> query;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  std::span<char> into;
  std::string shown;  ///< the path that errors name, if it is another
  bool accepts_404 = false;
};

/// Signs requests, retries them, and puts their failures into words. Thread-safe.
class S3Client {
 public:
  S3Client() : http_(settings_) {}

  /// Returns a success, or throws DataError. No message holds a credential.
  HttpResponse send(const S3Request& request);

 private:
  HttpRequest addressed(const S3Request& request) const;
  std::string cause_of(const HttpResponse& response, const std::string& code,
                       bool was_signed) const;

  Signer signer_;
  S3Settings settings_;
  Http http_;
  std::atomic<bool> has_given_up_ = false;
};

inline constexpr const char* kReplaced = "the object was replaced while it was being read";

}  // namespace corpuscat
