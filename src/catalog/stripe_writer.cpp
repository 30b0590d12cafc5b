#include "catalog/stripe_writer.hpp"

#include "cluster/collectives.hpp"

namespace corpuscat {
namespace {

struct Parcel {
  u64 offset = 0;
  std::string bytes;

  void fields(auto& archive) { archive(offset, bytes); }
};

/// Calls `visit` for the part of `range` in each stripe.
template <class Visit>
void each_part(Range range, u64 stripe, const Visit& visit) {
  for (u64 at = range.begin; at < range.end; at = (at / stripe + 1) * stripe)
    visit(range.clip({at, (at / stripe + 1) * stripe}));
}

}  // namespace

StripeWriter::StripeWriter(WriteBehind& file, const std::vector<ArrayPlace>& arrays, u64 stripe)
    : file_(file), stripe_(stripe) {
  if (stripe == 0) return;
  for (const ArrayPlace& array : arrays) {
    each_part({array.offset, array.offset + array.bytes()}, stripe, [&](Range part) {
      expected_.resize(most(expected_.size(), part.begin / stripe + 1));
      expected_[part.begin / stripe] += part.size();
    });
  }
}

void StripeWriter::write(u64 offset, std::string bytes) {
  if (stripe_ == 0) return file_.write(offset, std::move(bytes));
  each_part({offset, offset + bytes.size()}, stripe_,
            [&](Range part) { add(part.begin, bytes.substr(part.begin - offset, part.size())); });
}

void StripeWriter::add(u64 offset, std::string bytes) {
  std::unique_lock lock(mutex_);
  Held& held = held_[offset / stripe_];
  held.bytes += bytes.size();
  held.parts[offset] = std::move(bytes);
  if (held.bytes < expected_[offset / stripe_]) return;
  const auto whole = held_.extract(offset / stripe_);
  lock.unlock();
  Parcel run;
  for (const auto& [at, part] : whole.mapped().parts) {
    if (!run.bytes.empty() && run.offset + run.bytes.size() != at)
      file_.write(run.offset, std::exchange(run.bytes, {}));
    if (run.bytes.empty()) run.offset = at;
    run.bytes += part;
  }
  file_.write(run.offset, std::move(run.bytes));
}

void StripeWriter::finish(const Communicator& comm) {
  if (stripe_ == 0) return;
  std::vector<std::vector<Parcel>> outgoing(comm.size());
  for (auto& [number, held] : std::exchange(held_, {})) {
    for (auto& [offset, bytes] : held.parts)
      outgoing[number % comm.size()].push_back({offset, std::move(bytes)});
  }
  for (Parcel& parcel : all_to_all(comm, outgoing)) add(parcel.offset, std::move(parcel.bytes));
}

}  // namespace corpuscat
