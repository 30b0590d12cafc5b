#include "storage/object_store.hpp"

#include "base/errors.hpp"

namespace corpuscat {
namespace {

ObjectStore* the_store = nullptr;

}  // namespace

void use_object_store(ObjectStore* store) { the_store = store; }

ObjectStore& store_of(const std::string& path) {
  if (the_store == nullptr) throw DataError(path, "", "this program was built without S3");
  return *the_store;
}

}  // namespace corpuscat
