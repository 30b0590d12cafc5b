#include "storage/s3/aws.hpp"

#include <aws/auth/auth.h>
#include <aws/common/encoding.h>
#include <aws/common/uri.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

/// Returns what `convert(input, output)` writes, which is at most three bytes for each byte, and
/// padding. Returns nothing if `convert` refuses the text.
std::optional<std::string> converted(std::string_view text, auto convert) {
  aws_byte_buf output{};
  aws_byte_buf_init(&output, aws_default_allocator(), 3 * text.size() + 8);
  const std::unique_ptr<aws_byte_buf, void (*)(aws_byte_buf*)> owner(&output,
                                                                     aws_byte_buf_clean_up);
  const aws_byte_cursor input = cursor_of(text);
  if (convert(&input, &output) != AWS_OP_SUCCESS) return std::nullopt;
  return text_of(aws_byte_cursor_from_buf(&output));
}

std::string encoded(std::string_view text, auto encode) {
  const std::optional<std::string> result = converted(text, encode);
  check_aws(result.has_value(), "encode a request");
  return result.value_or("");
}

}  // namespace

void start_aws_libraries() {
  static std::once_flag once;
  std::call_once(once, aws_auth_library_init, aws_default_allocator());
}

void check_aws(bool succeeded, const char* what) {
  if (!succeeded)
    throw DataError("S3", "", cat("cannot ", what, ": ", aws_error_str(aws_last_error())));
}

std::string encoded_path(std::string_view text) {
  return encoded(text, [](auto* input, auto* output) {
    return aws_byte_buf_append_encoding_uri_path(output, input);
  });
}

std::string encoded_parameter(std::string_view text) {
  return encoded(text, [](auto* input, auto* output) {
    return aws_byte_buf_append_encoding_uri_param(output, input);
  });
}

std::optional<std::string> decoded_key(std::string text) {
  std::ranges::replace(text, '+', ' ');
  return converted(text, [](auto* input, auto* output) {
    return aws_byte_buf_append_decoding_uri(output, input);
  });
}

std::optional<std::string> bytes_of_hex(std::string_view text) {
  return converted(text, aws_hex_decode);
}

std::string hex_of(std::string_view bytes) { return encoded(bytes, aws_hex_encode_append_dynamic); }

std::string base64_of(std::string_view bytes) { return encoded(bytes, aws_base64_encode); }

}  // namespace corpuscat
