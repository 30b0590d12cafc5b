#include "s3/client.hpp"

#include <algorithm>
#include <cmath>
#include <pugixml.hpp>
#include <random>
#include <thread>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

std::string encoded(std::string_view text, bool keeps_slashes) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<u8>(letter);
    if (std::isalnum(code) != 0 ||
        std::string_view("-_.~").find(letter) != std::string_view::npos ||
        (letter == '/' && keeps_slashes)) {
      result += letter;
    } else {
      result += {'%', kHex[code >> 4], kHex[code & 15]};
    }
  }
  return result;
}

/// A short word of an error's XML. The rest is never shown, as it may repeat a key or a token.
std::string error_field(const HttpResponse& response, const char* name) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  return std::string(document.child("Error").child_value(name)).substr(0, 60);
}

bool is_passing(const HttpResponse& response, const std::string& code) {
  if (!response.failure.empty()) return !response.is_hopeless;
  return (response.status >= 500 && response.status != 501) || response.status == 408 ||
         response.status == 429 || code == "RequestTimeout" || code == "SlowDown" ||
         code == "InternalError";
}

void back_off(u64 attempt) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double longest = std::min(5.0, 0.05 * std::exp2(attempt - 1));
  std::this_thread::sleep_for(
      std::chrono::duration<double>(std::uniform_real_distribution(0.0, longest)(random)));
}

}  // namespace

HttpRequest S3Client::addressed(const S3Request& request) const {
  const std::string bucket = encoded(top_of(request.path).substr(5), false);
  const std::string key = encoded(below(request.path, top_of(request.path)), true);
  // AWS's certificates do not cover a bucket with a dot in its name.
  const bool in_path = settings_.has_path_style || bucket.find('.') != std::string::npos;
  HttpRequest result{request.method,
                     in_path ? settings_.host : bucket + "." + settings_.host,
                     settings_.base + "/" + (in_path ? join(bucket, key) : key),
                     request.headers,
                     request.body,
                     request.into};
  char separator = '?';
  for (const auto& [name, value] : request.query)
    result.target += std::exchange(separator, '&') + name + "=" + encoded(value, false);
  result.headers.emplace_back("Host", result.host);
  return result;
}

std::string S3Client::cause_of(const HttpResponse& response, const std::string& code,
                               bool was_signed) const {
  if (!response.failure.empty()) return response.failure;
  std::string status = cat("HTTP ", response.status, code.empty() ? "" : " ", code);
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = error_field(response, "Region");
  if (!region.empty() && region != settings_.region && response.status <= 400)
    return cat("wrong region: the bucket is in ", region, ", not ", settings_.region,
               "; set AWS_REGION (", status, ")");
  if (response.status == 301 || response.status == 307)
    return cat("wrong region or endpoint (", status, ")");
  if (response.status == 401 || response.status == 403)
    return cat("access denied", was_signed ? "" : " to a request without credentials", " (", status,
               ")");
  if (response.status == 404)
    return cat(code == "NoSuchBucket" ? "no such bucket (" : "not found (", status, ")");
  if (response.status == 412 || response.status == 416) return cat(kReplaced, " (", status, ")");
  return status;
}

HttpResponse S3Client::send(const S3Request& request) {
  // The job will fail, and must not first spend all attempts on each of a million objects.
  if (has_given_up_ && request.method != "DELETE")
    throw DataError(std::string(top_of(request.path)), "",
                    "other requests were not tried, as one failed all its attempts");
  for (u64 attempt = 1;; ++attempt) {
    HttpRequest http = addressed(request);
    const bool is_signed = !settings_.is_anonymous && signer_.sign(http, settings_.region);
    HttpResponse response = http_.send(http);
    // The end of an upload can fail after it has sent the status 200.
    const bool is_success = response.status / 100 == 2;
    const std::string code =
        !is_success || request.method == "POST" ? error_field(response, "Code") : "";
    if (is_success && response.failure.empty() && response.received < request.into.size())
      response.failure = "the body is cut short";
    if (response.failure.empty() &&
        ((is_success && code.empty()) || (response.status == 404 && request.accepts_404)))
      return response;

    std::string cause = cause_of(response, code, is_signed);
    if (is_passing(response, code)) {
      if (attempt < settings_.attempts && !has_given_up_) {
        back_off(attempt);
        continue;
      }
      has_given_up_ = true;
      cause += cat(", after ", counted(attempt, "attempt"));
    }
    throw DataError(request.shown.empty() ? request.path : request.shown, "", cause);
  }
}

}  // namespace corpuscat
