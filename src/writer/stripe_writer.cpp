#include "writer/stripe_writer.hpp"

#include <numeric>
#include <utility>

#include "base/hash.hpp"
#include "cluster/collectives.hpp"

namespace corpuscat {
namespace {

constexpr u64 kLargestPage = u64{64} << 10;  // Arm and POWER nodes often have such pages.

struct Chunk {
  u64 offset = 0;
  std::string bytes;

  void fields(auto& archive) { archive(offset, bytes); }
};

}  // namespace

StripeWriter::StripeWriter(const Communicator& comm, WriteBehind& file, u64 file_bytes, u64 stripe)
    : comm_(comm),
      file_(file),
      file_bytes_(file_bytes),
      stripe_(comm.size() == 1 ? stripe : std::lcm(most(stripe, 1), kLargestPage)) {}

void StripeWriter::write(u64 offset, std::string bytes) {
  if (stripe_ == 0) return file_.write(offset, std::move(bytes));
  const u64 end = offset + bytes.size();
  if (comm_.spans_nodes()) {
    const Written record{{offset, end}, hash64(bytes.data(), bytes.size())};
    const std::lock_guard lock(mutex_);
    written_.push_back(record);
  }
  const u64 first = least(end, ceil_div(offset, stripe_) * stripe_);
  const Range whole{first, most(first, end / stripe_ * stripe_)};
  for (const Range edge : {Range{offset, whole.begin}, Range{whole.end, end}}) {
    if (!edge.empty()) hold(edge.begin, bytes.substr(edge.begin - offset, edge.size()));
  }
  if (!whole.empty()) file_.write(offset, std::move(bytes), whole);
}

void StripeWriter::hold(u64 offset, std::string bytes) {
  const u64 start = offset / stripe_ * stripe_;
  const u64 size = least(stripe_, file_bytes_ - start);
  std::unique_lock lock(mutex_);
  PendingStripe& held = held_[offset / stripe_];
  held.bytes += bytes.size();
  held.parts[offset] = std::move(bytes);
  if (held.bytes != size) return;
  const auto complete = held_.extract(offset / stripe_);
  lock.unlock();
  std::string joined = file_.buffer(0);
  joined.reserve(size);
  for (const auto& [at, part] : complete.mapped().parts) joined += part;
  file_.write(start, std::move(joined));
}

void StripeWriter::exchange() {
  if (comm_.size() == 1) return;
  std::vector<std::vector<Chunk>> outgoing(comm_.size());
  for (auto& [number, held] : std::exchange(held_, {})) {
    for (auto& [offset, bytes] : held.parts)
      outgoing[number % comm_.size()].push_back({offset, std::move(bytes)});
  }
  for (Chunk& parcel : all_to_all(comm_, outgoing)) hold(parcel.offset, std::move(parcel.bytes));
}

}  // namespace corpuscat
