#include "s3/signer.hpp"

#include <aws/auth/credentials.h>
#include <aws/auth/signable.h>
#include <aws/auth/signing.h>
#include <aws/auth/signing_result.h>
#include <aws/http/request_response.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <openssl/sha.h>

#include <array>
#include <ctime>
#include <future>
#include <iomanip>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

aws_byte_cursor cursor_of(std::string_view text) {
  return aws_byte_cursor_from_array(text.data(), text.size());
}
std::string text_of(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

void check(bool succeeded, const char* what) {
  if (!succeeded)
    throw DataError("S3", "", cat("cannot ", what, ": ", aws_error_str(aws_last_error())));
}

std::string sha256_of(std::string_view bytes) {
  if (bytes.empty()) return text_of(g_aws_signed_body_value_empty_sha256);
  std::array<u8, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const u8*>(bytes.data()), bytes.size(), digest.data());
  std::string hex;
  for (const u8 byte : digest) hex += cat(std::hex, std::setw(2), std::setfill('0'), u64{byte});
  return hex;
}

/// The provider, with its event loop, lives as long as the process.
aws_credentials_provider* default_chain() {
  aws_allocator* allocator = aws_default_allocator();
  aws_host_resolver_default_options resolving{
      .max_entries = 8, .el_group = aws_event_loop_group_new_default(allocator, 1, nullptr)};
  const aws_client_bootstrap_options connecting{
      .event_loop_group = resolving.el_group,
      .host_resolver = aws_host_resolver_new_default(allocator, &resolving)};
  const aws_credentials_provider_chain_default_options options{
      .bootstrap = aws_client_bootstrap_new(allocator, &connecting)};
  aws_credentials_provider* provider =
      aws_credentials_provider_new_chain_default(allocator, &options);
  check(provider != nullptr, "look for credentials");
  return provider;
}

}  // namespace

Signer::Signer() { aws_auth_library_init(aws_default_allocator()); }

std::shared_ptr<const aws_credentials> Signer::credentials() {
  const std::lock_guard lock(mutex_);
  const auto now = static_cast<u64>(std::time(nullptr));
  if (now < good_until_) return credentials_;
  if (provider_ == nullptr) provider_ = default_chain();
  using Promise = std::promise<const aws_credentials*>;
  auto promise = std::make_unique<Promise>();
  auto found = promise->get_future();
  const auto take = [](aws_credentials* credentials, int /*error*/, void* waiting) {
    if (credentials != nullptr) aws_credentials_acquire(credentials);
    std::unique_ptr<Promise>(static_cast<Promise*>(waiting))->set_value(credentials);
  };
  check(aws_credentials_provider_get_credentials(provider_, take, promise.release()) ==
            AWS_OP_SUCCESS,
        "look for credentials");
  if (const aws_credentials* fresh = found.get())
    credentials_.reset(fresh, aws_credentials_release);
  good_until_ =
      credentials_
          ? most(now + 1,
                 most(aws_credentials_get_expiration_timepoint_seconds(credentials_.get()), 300) -
                     300)
          : UINT64_MAX;
  return credentials_;
}

bool Signer::sign(HttpRequest& request, const std::string& region) {
  const auto keys = credentials();
  if (!keys) return false;
  aws_allocator* allocator = aws_default_allocator();
  const std::unique_ptr<aws_http_message, aws_http_message* (*)(aws_http_message*)> message(
      aws_http_message_new_request(allocator), aws_http_message_release);
  aws_http_message_set_request_method(message.get(), cursor_of(request.method));
  aws_http_message_set_request_path(message.get(), cursor_of(request.target));
  for (const auto& [name, value] : request.headers)
    aws_http_message_add_header(message.get(), {cursor_of(name), cursor_of(value)});

  const std::string body_hash = sha256_of(request.body);
  aws_signing_config_aws config{};
  config.config_type = AWS_SIGNING_CONFIG_AWS;
  config.algorithm = AWS_SIGNING_ALGORITHM_V4;
  config.signature_type = AWS_ST_HTTP_REQUEST_HEADERS;
  config.region = cursor_of(region);
  config.service = cursor_of("s3");
  config.signed_body_value = cursor_of(body_hash);
  config.signed_body_header = AWS_SBHT_X_AMZ_CONTENT_SHA256;
  config.credentials = keys.get();
  aws_date_time_init_now(&config.date);

  // With the credentials in hand, the library calls back before it returns.
  const std::unique_ptr<aws_signable, void (*)(aws_signable*)> signable(
      aws_signable_new_http_request(allocator, message.get()), aws_signable_destroy);
  const auto apply = [](aws_signing_result* result, int /*error*/, void* to) {
    if (result != nullptr)
      aws_apply_signing_result_to_http_request(static_cast<aws_http_message*>(to),
                                               aws_default_allocator(), result);
  };
  aws_sign_request_aws(allocator, signable.get(),
                       reinterpret_cast<const aws_signing_config_base*>(&config), apply,
                       message.get());
  const u64 count = aws_http_message_get_header_count(message.get());
  check(count > request.headers.size(), "sign a request");
  for (aws_http_header header{}; request.headers.size() < count;) {
    aws_http_message_get_header(message.get(), &header, request.headers.size());
    request.headers.emplace_back(text_of(header.name), text_of(header.value));
  }
  return true;
}

}  // namespace corpuscat
