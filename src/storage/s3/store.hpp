#pragma once

#include "storage/object_store.hpp"

namespace corpuscat {

/// Returns the store for S3, which reads its settings at the first request.
ObjectStore& s3_store();

}  // namespace corpuscat
