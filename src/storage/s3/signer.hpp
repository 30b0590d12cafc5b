#pragma once

#include "storage/s3/credentials.hpp"
#include "storage/s3/http.hpp"

namespace corpuscat {

/// Adds the headers of a version 4 signature, which covers the other headers and the body.
void sign(HttpRequest& request, const Credentials& credentials, const std::string& region);

}  // namespace corpuscat
