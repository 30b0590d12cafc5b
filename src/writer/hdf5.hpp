#pragma once

#include <hdf5.h>

#include <cerrno>
#include <utility>

#include "base/errors.hpp"

// What all callers of the HDF5 library need.
namespace corpuscat::hdf5 {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns what a call of the library gave, or throws Failure if that is negative.
template <class Result>
Result checked(Result result) {
  if (result >= 0) return result;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) throw Failure(system_reason(errno));
  std::string reason = "HDF5 gives no reason";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
  throw Failure(reason);
}

/// Owns an identifier that the library gave.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

}  // namespace corpuscat::hdf5
