#include "s3/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "base/text.hpp"

namespace corpuscat {
namespace {

constexpr u64 kLongestReply = u64{64} << 20;

struct Transfer {
  const HttpRequest& request;
  HttpResponse response;
};

size_t take_header(char* data, size_t /*one*/, size_t size, void* state) {
  HttpResponse& response = static_cast<Transfer*>(state)->response;
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {
    response.status =
        std::strtoul(std::string(line.substr(least(size, line.find(' ')))).c_str(), nullptr, 10);
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](u8 letter) { return std::tolower(letter); });
    response.headers[name] = trim(line.substr(colon + 1));
  }
  return size;
}

size_t take_body(char* data, size_t /*one*/, size_t size, void* state) {
  auto& [request, response] = *static_cast<Transfer*>(state);
  if (request.into.empty() || response.status >= 300)
    return response.body.append(data, size).size() > kLongestReply ? 0 : size;
  if (size > request.into.size() - response.received) return 0;
  std::copy_n(data, size, &request.into[response.received]);
  response.received += size;
  return size;
}

}  // namespace

Http::Http(const S3Settings& settings) : settings_(settings) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

Http::~Http() { std::ranges::for_each(idle_, curl_easy_cleanup); }

void* Http::take_handle() {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    void* handle = idle_.back();
    idle_.pop_back();
    return handle;
  }
  CURL* handle = curl_easy_init();
  if (handle == nullptr) throw std::bad_alloc();
  const auto timeout = static_cast<long>(settings_.timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 1L << 17);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
  if (!settings_.ca_bundle.empty())
    curl_easy_setopt(handle, CURLOPT_CAINFO, settings_.ca_bundle.c_str());
#if CURL_AT_LEAST_VERSION(7, 84, 0)
  // Each handle would parse the system's whole bundle. Its folder is read only as needed.
  char* folder = nullptr;
  curl_easy_getinfo(handle, CURLINFO_CAPATH, &folder);
  if (std::error_code error; settings_.ca_bundle.empty() && folder != nullptr &&
                             std::filesystem::is_directory(folder, error))
    curl_easy_setopt(handle, CURLOPT_CAINFO, nullptr);
#endif
  return handle;
}

HttpResponse Http::send(const HttpRequest& request) {
  CURL* handle = take_handle();
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  for (const auto& [name, value] : request.headers)
    curl_slist_append(headers.get(), (name + ": " + value).c_str());
  Transfer transfer{request, {}};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  if (request.method == "PUT" || request.method == "POST") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
    curl_slist_append(headers.get(), "Content-Type: application/octet-stream");
  }
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(handle, CURLOPT_URL,
                   (settings_.scheme + "://" + request.host + request.target).c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason.data());
  if (const CURLcode code = curl_easy_perform(handle); code != CURLE_OK) {
    transfer.response.failure =
        code == CURLE_WRITE_ERROR ? "the server sent more than was asked for"
                                  : (reason[0] != '\0' ? reason.data() : curl_easy_strerror(code));
    transfer.response.is_hopeless = code == CURLE_WRITE_ERROR || code == CURLE_URL_MALFORMAT ||
                                    code == CURLE_PEER_FAILED_VERIFICATION ||
                                    code == CURLE_SSL_CACERT_BADFILE;
  }
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);
  const std::lock_guard lock(mutex_);
  idle_.push_back(handle);
  return std::move(transfer.response);
}

}  // namespace corpuscat
