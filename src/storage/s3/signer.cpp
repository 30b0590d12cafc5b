#include "storage/s3/signer.hpp"

#include <aws/auth/credentials.h>
#include <aws/auth/signable.h>
#include <aws/auth/signing.h>
#include <aws/auth/signing_result.h>
#include <aws/http/request_response.h>
#include <openssl/sha.h>

#include <memory>

#include "storage/s3/aws.hpp"

namespace corpuscat {
namespace {

std::string sha256_of(std::string_view bytes) {
  if (bytes.empty()) return text_of(g_aws_signed_body_value_empty_sha256);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const u8*>(bytes.data()), bytes.size(),
         reinterpret_cast<u8*>(digest.data()));
  return hex_of(digest);
}

}  // namespace

void sign(HttpRequest& request, const Credentials& credentials, const std::string& region) {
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
  config.credentials = credentials.get();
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
  check_aws(count > request.headers.size(), "sign a request");
  for (aws_http_header header{}; request.headers.size() < count;) {
    aws_http_message_get_header(message.get(), &header, request.headers.size());
    request.headers.emplace_back(text_of(header.name), text_of(header.value));
  }
}

}  // namespace corpuscat
