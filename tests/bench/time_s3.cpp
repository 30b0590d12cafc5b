// Times ranged reads on eight threads, through our S3 client or through aws-c-s3.
// Usage: time_s3 ours|aws-c-s3 s3://BUCKET/KEY BYTES COUNT, with an http:// endpoint in the
// environment. Each read takes the object's first BYTES bytes. Prints the processor's seconds and
// the clock's for one read, and the last 16 bytes that were read, in hexadecimal.
#include <aws/auth/credentials.h>
#include <aws/common/uri.h>
#include <aws/http/request_response.h>
#include <aws/s3/s3_client.h>

#include <chrono>
#include <ctime>
#include <functional>
#include <future>
#include <iostream>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "storage/s3/aws.hpp"
#include "storage/s3/settings.hpp"
#include "storage/s3/store.hpp"

namespace corpuscat {
namespace {

constexpr u64 kThreads = 8;

/// aws-c-s3, which signs each request and receives into the caller's buffer. It lives to the exit.
class AwsClient {
 public:
  AwsClient() {
    aws_s3_library_init(allocator_);
    const aws_byte_cursor url = cursor_of(settings_.endpoint);
    check_aws(aws_uri_init_parse(&endpoint_, allocator_, &url) == 0, "parse the endpoint");
    const aws_credentials_provider_environment_options keys{};
    aws_signing_config_aws signing{};
    aws_s3_init_default_signing_config(&signing, cursor_of(settings_.region),
                                       aws_credentials_provider_new_environment(allocator_, &keys));
    const aws_s3_client_bootstrap_options loops{};
    const aws_s3_client_config config{
        .region = cursor_of(settings_.region),
        .client_bootstrap = aws_s3_client_bootstrap_default(allocator_, &loops),
        .tls_mode = AWS_MR_TLS_DISABLED,
        .signing_config = &signing};
    client_ = aws_s3_client_new(allocator_, &config);
    check_aws(client_ != nullptr, "start aws-c-s3");
  }

  void get(const std::string& path, std::span<char> into) {
    aws_http_message* message = aws_http_message_new_request(allocator_);
    aws_http_message_set_request_method(message, cursor_of("GET"));
    aws_http_message_set_request_path(message, cursor_of(path.substr(4)));
    aws_http_message_add_header(message, {cursor_of("Host"), *aws_uri_authority(&endpoint_)});
    aws_http_message_add_header(message,
                                {cursor_of("Range"), cursor_of(cat("bytes=0-", into.size() - 1))});
    aws_byte_buf buffer = aws_byte_buf_from_empty_array(into.data(), into.size());
    std::promise<int> error;
    const aws_s3_meta_request_options options{
        .type = AWS_S3_META_REQUEST_TYPE_GET_OBJECT,
        .message = message,
        .recv_buffer = &buffer,
        .user_data = &error,
        .finish_callback =
            [](aws_s3_meta_request*, const aws_s3_meta_request_result* result, void* to) {
              static_cast<std::promise<int>*>(to)->set_value(result->error_code);
            },
        .endpoint = &endpoint_};
    aws_s3_meta_request* request = aws_s3_client_make_meta_request(client_, &options);
    check_aws(request != nullptr, "start a read");
    if (const int code = error.get_future().get()) throw DataError(path, "", aws_error_str(code));
    aws_s3_meta_request_release(request);
    aws_http_message_release(message);
  }

 private:
  S3Settings settings_;
  aws_allocator* allocator_ = aws_default_allocator();
  aws_uri endpoint_{};
  aws_s3_client* client_ = nullptr;
};

void time_reads(const std::function<void(std::span<char>)>& read, u64 bytes, u64 count) {
  std::vector<std::string> buffers(kThreads, std::string(bytes, '\0'));
  const auto read_on_each_thread = [&](u64 times) {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::string& buffer : buffers) {
      threads.emplace_back([&] {
        for (u64 i = 0; i < times; ++i) read(buffer);
      });
    }
  };
  read_on_each_thread(2);  // Connections are made, and pages are touched.
  const std::clock_t used = std::clock();
  const auto start = std::chrono::steady_clock::now();
  const u64 each = ceil_div(count, kThreads);
  read_on_each_thread(each);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const auto reads = static_cast<double>(each * kThreads);
  std::cout << static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC / reads << " "
            << took.count() / reads << " " << hex_of(buffers[0].substr(bytes - 16)) << "\n";
}

}  // namespace
}  // namespace corpuscat

int main(int count, char** words) {
  using namespace corpuscat;
  if (count != 5) return 2;
  const std::string path = words[2];
  static auto* const theirs = std::string_view(words[1]) == "ours" ? nullptr : new AwsClient;
  time_reads(
      [&](std::span<char> into) {
        theirs == nullptr ? s3_store().get(path, "", 0, into) : theirs->get(path, into);
      },
      std::stoull(words[3]), std::stoull(words[4]));
}
