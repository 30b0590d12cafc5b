#pragma once

#include "storage/object_store.hpp"

namespace corpuscat {

/// S3. It reads its settings at the first request.
ObjectStore& s3_store();

}  // namespace corpuscat
