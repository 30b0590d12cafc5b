#include "index/token_counts.hpp"

namespace corpuscat {

TokenCounts::TokenCounts(const Job& job, const DistributedArray<u32>& lengths)
    : job_(job), lengths_(lengths), whole_(&job.memory), parts_(&job.memory) {
  fail_together(job.comm, [&] { whole_.resize(lengths.mine().size()); });
}

void TokenCounts::gather(std::vector<TokenRanges> found) {
  const std::vector<TokenRanges> mine = send_to_holders(job_, lengths_, std::move(found));
  fail_together(job_.comm, [&] {
    for (const TokenRanges& some : mine) {
      for (const u64 document : some.whole) ++whole_[document - lengths_.mine().begin];
      for (const Part& part : some.parts) {
        const u64 own = part.document - lengths_.mine().begin;
        part.length == lengths_.local()[own] ? void(++whole_[own]) : parts_.push_back(part);
      }
    }
  });
}

template <class Visit>
void TokenCounts::each_count(Range documents, const Visit& visit) const {
  const Range mine = lengths_.mine().clip(documents);
  auto part = std::ranges::lower_bound(parts_, mine.begin, {}, &Part::document);
  std::vector<std::pair<u64, i64>> steps;  // The count changes by so much at this token.
  for (u64 document = mine.begin; document < mine.end; ++document, steps.clear()) {
    for (; part != parts_.end() && part->document == document; ++part)
      steps.insert(steps.end(), {{part->start, 1}, {part->end(), -1}});
    std::ranges::sort(steps);
    steps.emplace_back(lengths_.local()[document - lengths_.mine().begin], 0);
    u64 at = 0;
    u64 count = whole_[document - lengths_.mine().begin];
    for (const auto& [token, change] : steps) {
      if (token != at)
        visit(Part{document, static_cast<u32>(at), static_cast<u32>(token - at)}, count);
      at = token;
      count += change;
    }
  }
}

std::vector<u64> TokenCounts::keep_most_found(std::span<const Range> corpora, TokenSet& into) {
  std::sort(parts_.begin(), parts_.end());
  struct Highest {
    u64 corpus;
    u64 count;
  };
  std::vector<Highest> mine;
  for (u64 c = 0; c < corpora.size(); ++c) {
    u64 highest = 0;
    each_count(corpora[c],
               [&](const Part& /*part*/, u64 count) { highest = most(highest, count); });
    if (highest != 0) mine.push_back({c, highest});
  }
  std::vector<u64> highest(corpora.size());
  for (const Highest& one : all_gather(job_.comm, std::move(mine)))
    highest[one.corpus] = most(highest[one.corpus], one.count);

  fail_together(job_.comm, [&] {
    for (u64 c = 0; c < corpora.size(); ++c) {
      each_count(corpora[c], [&](const Part& part, u64 count) {
        if (count == 0 || count != highest[c]) return;
        if (part.length == lengths_.local()[part.document - lengths_.mine().begin])
          return into.whole.insert(part.document);
        into.parts.push_back(part);
      });
    }
  });
  into.settle();
  return highest;
}

std::vector<TokenSet> TokenCounts::by_count() {
  std::sort(parts_.begin(), parts_.end());
  const u64 first = lengths_.mine().begin;
  const auto each_count_of_parts = [&](const auto& visit) {
    for (u64 i = 0; i < parts_.size(); ++i) {
      const u64 document = parts_[i].document;
      if (i == 0 || parts_[i - 1].document != document) each_count({document, document + 1}, visit);
    }
  };
  u64 highest = whole_.empty() ? 0 : std::ranges::max(whole_);
  each_count_of_parts([&](const Part& /*part*/, u64 count) { highest = most(highest, count); });
  highest = std::ranges::max(all_gather_one(job_.comm, highest));

  std::vector<TokenSet> sets;
  while (sets.size() < highest) {
    DistributedBitmap& whole = sets.emplace_back(job_, lengths_).whole;
    whole.insert(lengths_.mine());
    whole.keep_if(job_.threads,
                  [&](u64 document) { return whole_[document - first] >= sets.size(); });
  }
  fail_together(job_.comm, [&] {
    each_count_of_parts([&](const Part& part, u64 count) {
      for (u64 k = whole_[part.document - first]; k < count; ++k) sets[k].parts.push_back(part);
    });
  });
  for (TokenSet& set : sets) set.settle();
  return sets;
}

}  // namespace corpuscat
