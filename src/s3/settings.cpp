#include "s3/settings.hpp"

#include <aws/common/string.h>
#include <aws/sdkutils/aws_profile.h>

#include <charconv>
#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {
namespace {

using AwsString = std::unique_ptr<aws_string, void (*)(aws_string*)>;

AwsString owned(aws_string* text) { return {text, aws_string_destroy}; }
AwsString aws_text(const std::string& text) {
  return owned(aws_string_new_from_c_str(aws_default_allocator(), text.c_str()));
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string first_of(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return "";
}

class Profile {
 public:
  Profile() : all_(nullptr, aws_profile_collection_release) {
    aws_allocator* allocator = aws_default_allocator();
    const auto load = [&](const AwsString& path, aws_profile_source_type kind) {
      return Collection(
          path ? aws_profile_collection_new_from_file(allocator, path.get(), kind) : nullptr,
          aws_profile_collection_release);
    };
    const Collection config =
        load(owned(aws_get_config_file_path(allocator, nullptr)), AWS_PST_CONFIG);
    const Collection keys =
        load(owned(aws_get_credentials_file_path(allocator, nullptr)), AWS_PST_CREDENTIALS);
    all_.reset(aws_profile_collection_new_from_merge(allocator, config.get(), keys.get()));
    const std::string name = variable("AWS_PROFILE");
    if (all_)
      own_ = aws_profile_collection_get_profile(all_.get(),
                                                aws_text(first_of({name, "default"})).get());
    if (own_ == nullptr && !name.empty())
      throw DataError("AWS_PROFILE", "", cat("there is no profile '", name, "'"));
  }

  std::string operator()(const char* key, const char* inner = nullptr) const {
    return value_in(own_, key, inner);
  }

  std::string service_endpoint() const {
    const std::string name = (*this)("services");
    if (name.empty()) return "";
    return value_in(aws_profile_collection_get_section(
                        all_.get(), AWS_PROFILE_SECTION_TYPE_SERVICES, aws_text(name).get()),
                    "s3", "endpoint_url");
  }

 private:
  using Collection =
      std::unique_ptr<aws_profile_collection, aws_profile_collection* (*)(aws_profile_collection*)>;

  static std::string value_in(const aws_profile* section, const char* key, const char* inner) {
    const auto* property =
        section == nullptr ? nullptr : aws_profile_get_property(section, aws_text(key).get());
    if (property == nullptr) return "";
    const aws_string* value =
        inner == nullptr ? aws_profile_property_get_value(property)
                         : aws_profile_property_get_sub_property(property, aws_text(inner).get());
    return value == nullptr ? "" : aws_string_c_str(value);
  }

  Collection all_;
  const aws_profile* own_ = nullptr;
};

u64 count_in(const char* name, const std::string& text, u64 otherwise) {
  if (text.empty()) return otherwise;
  u64 value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ptr ==
          text.data() + text.size() &&
      value > 0)
    return value;
  throw DataError(name, "", cat("'", text, "' is not a positive whole number"));
}

}  // namespace

S3Settings::S3Settings() {
  const Profile profile;
  region = first_of(
      {variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile("region"), "us-east-1"});
  ca_bundle = first_of({variable("AWS_CA_BUNDLE"), profile("ca_bundle")});
  attempts = count_in("AWS_MAX_ATTEMPTS",
                      first_of({variable("AWS_MAX_ATTEMPTS"), profile("max_attempts")}), attempts);
  timeout_seconds =
      count_in("CORPUSCAT_S3_TIMEOUT", variable("CORPUSCAT_S3_TIMEOUT"), timeout_seconds);
  is_anonymous =
      std::string_view("1yYtT").find(variable("AWS_NO_SIGN_REQUEST")[0]) != std::string_view::npos;

  const std::string endpoint =
      first_of({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                profile.service_endpoint(), profile("endpoint_url")});
  const std::string style = profile("s3", "addressing_style");
  has_path_style = style == "path" || (!endpoint.empty() && style != "virtual");
  host = cat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  if (endpoint.empty()) return;
  scheme = endpoint.substr(0, endpoint.find("://"));
  if ((scheme != "http" && scheme != "https") || scheme == endpoint ||
      endpoint.find('@') != std::string::npos)
    throw DataError("AWS_ENDPOINT_URL", "",
                    "an endpoint is http://HOST or https://HOST, with no user or password");
  const std::string rest = endpoint.substr(scheme.size() + 3);
  host = rest.substr(0, rest.find('/'));
  base = rest.substr(host.size(), rest.find_last_not_of('/') + 1 - host.size());
}

}  // namespace corpuscat
