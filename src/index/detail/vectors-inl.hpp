// The vectors of doubles that both blend kernels use.
#if defined(CORPUSCAT_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CORPUSCAT_VECTORS_INL
#undef CORPUSCAT_VECTORS_INL
#else
#define CORPUSCAT_VECTORS_INL
#endif

#include <hwy/aligned_allocator.h>
#include <hwy/highway.h>

#include <limits>

#include "index/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace corpuscat::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;
using Vector = hn::Vec<Tag>;
constexpr u64 kLanes = hn::MaxLanes(Tag());
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// An aligned array that starts as zeros.
class Doubles {
 public:
  explicit Doubles(u64 count) : values_(hwy::AllocateAligned<double>(count)) {
    if (!values_) throw std::bad_alloc();
    std::fill_n(values_.get(), count, 0.0);
  }
  double* data() const { return values_.get(); }
  double& operator[](u64 i) const { return values_[i]; }

 private:
  hwy::AlignedFreeUniquePtr<double[]> values_;  // NOLINT(modernize-avoid-c-arrays)
};

HWY_INLINE Vector splat(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(const double* from) { return hn::Load(Tag(), from); }
HWY_INLINE void store(Vector values, double* to) { hn::Store(values, Tag(), to); }
HWY_INLINE double largest_of(Vector values) { return hn::GetLane(hn::MaxOfLanes(Tag(), values)); }

HWY_INLINE u64 bits_of(hn::Mask<Tag> mask) {
  std::array<u8, 8> bytes{};
  hn::StoreMaskBits(Tag(), mask, bytes.data());
  return bytes[0];
}

/// The blend rule's error. It must round twice, so the build turns contraction off.
HWY_INLINE Vector error_of(Vector weight, Vector step, Vector count) {
  return hn::Sub(hn::Mul(weight, step), count);
}

}  // namespace corpuscat::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
