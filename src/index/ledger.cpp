#include "index/ledger.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace corpuscat {
namespace {

/// Joins parts that touch.
void append(Vector<Part>& parts, Part part) {
  if (!parts.empty() && parts.back().document == part.document &&
      parts.back().end() == part.start) {
    parts.back().length += part.length;
  } else {
    parts.push_back(part);
  }
}

/// Of sorted parts that may overlap, the tokens that most of them share, and how many do.
u64 keep_most_shared(Vector<Part>& parts) {
  Vector<Part> kept(parts.get_allocator());
  i64 highest = 0;
  std::vector<std::pair<u64, i64>> steps;
  for (auto next = parts.begin(); next != parts.end(); steps.clear()) {
    const u64 document = next->document;
    for (; next != parts.end() && next->document == document; ++next)
      steps.insert(steps.end(), {{next->start, 1}, {next->end(), -1}});
    std::ranges::sort(steps);
    i64 depth = 0;
    for (u64 i = 0; i + 1 < steps.size(); ++i) {
      depth += steps[i].second;
      if (depth < highest || steps[i].first == steps[i + 1].first) continue;
      if (depth > std::exchange(highest, depth)) kept.clear();
      append(kept, {document, static_cast<u32>(steps[i].first),
                    static_cast<u32>(steps[i + 1].first - steps[i].first)});
    }
  }
  parts = std::move(kept);
  return highest;
}

/// Walks a stream, and keeps what is unread of the last epoch that a sample reached.
class Audit {
 public:
  Audit(const Served& served, Memory& memory)
      : served_(served), facts_(served.facts), is_read_(facts_.rows), ledger_(memory) {
    for (u64 s = 0; facts_.seq_len != 0 && s < facts_.samples; ++s) {
      const u64 row = served.row_of(s);
      is_read_.at(row) = true;
      reach_ = most(reach_, row + 1);
    }
    if (facts_.seq_len == 0) reach_ = facts_.samples;
  }

  Ledger run() {
    const u64 whole = facts_.seq_len == 0 ? facts_.documents : facts_.tokens;
    u64 epoch_end = facts_.mingles ? UINT64_MAX : (facts_.epochs > 0 ? facts_.carried : whole);
    ledger_.epochs = most(facts_.epochs, 1);
    for (u64 position = 0; position < facts_.positions; ++position) {
      const Part part = served_.part(position);
      if (facts_.seq_len != 0 && part.length == 0) continue;
      const u64 row = row_at(position);
      if (offset_ >= epoch_end) {
        if (row >= reach_) break;
        ledger_.unread.clear();
        ++ledger_.epochs;
        epoch_end += whole;
      }
      take(part, row);
    }
    return std::move(ledger_);
  }

 private:
  u64 row_at(u64 position) {
    if (!facts_.is_best_fit) return facts_.seq_len == 0 ? position : offset_ / facts_.seq_len;
    while (bin_ + 1 < facts_.rows && served_.row_position(bin_ + 1) <= position) ++bin_;
    return bin_;
  }

  void take(Part part, u64 row) {
    if (facts_.seq_len == 0) {
      ++offset_;
      if (row >= reach_) ledger_.unread.push_back(part);
      return;
    }
    for (; part.length != 0; ++row) {
      const auto size = static_cast<u32>(
          facts_.is_best_fit ? part.length
                             : least(part.length, (row + 1) * facts_.seq_len - offset_));
      if (row >= reach_ || !is_read_[row])
        append(ledger_.unread, {part.document, part.start, size});
      offset_ += size;
      part = {part.document, part.start + size, part.length - size};
    }
  }

  const Served& served_;
  const Served::Facts& facts_;
  std::vector<bool> is_read_;
  u64 reach_ = 0;   ///< no row from here on was read
  u64 offset_ = 0;  ///< as `carried` counts
  u64 bin_ = 0;
  Ledger ledger_;
};

}  // namespace

Ledger ledger_after(const Served& served, Memory& memory) {
  if (served.facts.samples == 0 && served.facts.epochs == 0) return Ledger(memory);
  Ledger ledger = Audit(served, memory).run();
  Vector<Part>& unread = ledger.unread;
  std::ranges::sort(unread, [](const Part& a, const Part& b) {
    return std::tie(a.document, a.start) < std::tie(b.document, b.start);
  });
  if (served.facts.seq_len == 0) return ledger;
  // Without mingling nothing overlaps, and this only joins what touches.
  const u64 copies = keep_most_shared(unread);
  if (served.facts.mingles)
    ledger.epochs = served.facts.positions / served.facts.documents + 1 - most(copies, 1);
  return ledger;
}

}  // namespace corpuscat
