#pragma once

#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "s3/settings.hpp"

namespace corpuscat {

struct HttpRequest {
  std::string method;
  std::string host;
  std::string target;  ///< the path and the query, encoded
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  std::span<char> into;  ///< takes the body of a success, unless it is empty
};

struct HttpResponse {
  u64 status = 0;
  std::string failure;                         ///< why there is no whole response
  bool is_hopeless = false;                    ///< the failure would come again
  std::map<std::string, std::string> headers;  ///< by lower-case name
  std::string body;
  u64 received = 0;  ///< of `into`

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

/// Makes one attempt at a request, on a connection that is kept alive. Thread-safe.
class Http {
 public:
  explicit Http(const S3Settings& settings);
  ~Http();

  HttpResponse send(const HttpRequest& request);

 private:
  void* take_handle();

  const S3Settings& settings_;
  std::mutex mutex_;
  std::vector<void*> idle_;
};

}  // namespace corpuscat
