#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/types.hpp"

namespace corpuscat {

/// A name in a remote folder. That of a folder ends in a slash; the folder's own marker has none.
struct Object {
  std::string name;
  u64 size = 0;
  std::string etag;

  bool is_folder() const { return name.ends_with('/'); }
  void fields(auto& archive) { archive(name, size, etag); }
};

/// Asks for one page of a listing. `prefix` and `after` are relative to `folder`.
struct PageRequest {
  std::string folder;
  std::string prefix;
  std::string after;
  std::string token;  ///< This comes from the page before.
  u64 most = 1000;

  void fields(auto& archive) { archive(folder, prefix, after, token, most); }
};

struct Page {
  std::vector<Object> objects;  ///< These are in no order.
  std::string token;            ///< This is empty on the last page.
};

/// Serves `s3://` paths. It is thread-safe. Every failure is a DataError, after any retries.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  virtual Page list(const PageRequest& request) = 0;
  virtual std::optional<Object> head(const std::string& path) = 0;
  /// Fills `into`, unless the object no longer has that ETag.
  virtual void get(const std::string& path, const std::string& etag, u64 offset,
                   std::span<char> into) = 0;
  virtual void put(const std::string& path, std::string_view bytes) = 0;

  /// Returns the upload's id. Nothing appears at `path` before `finish_upload`.
  virtual std::string begin_upload(const std::string& path) = 0;
  /// Parts count from zero. Returns the part's ETag.
  virtual std::string put_part(const std::string& path, const std::string& upload, u64 number,
                               std::string_view bytes) = 0;
  virtual void finish_upload(const std::string& path, const std::string& upload,
                             const std::vector<std::string>& etags) = 0;
  virtual void abort_upload(const std::string& path, const std::string& upload) = 0;
};

/// Call it before any thread starts. `store` must live to the end.
void use_object_store(ObjectStore* store);

/// Throws DataError, which names `path`, if this program has no object store.
ObjectStore& store_of(const std::string& path);

}  // namespace corpuscat
