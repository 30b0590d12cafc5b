#include "lineage/renumbering.hpp"

#include "base/text.hpp"

namespace corpuscat {

Renumbering::Renumbering(const Parent& parent, const Inventory& inventory,
                         const SplitRequest& request)
    : parent_(parent), inventory_(inventory) {
  const FileTable& files = parent.files();
  const Array& corpora = parent.split(request.name)->corpus;
  shifts_.resize(corpora.size());
  for (u64 c = 0; c < shifts_.size(); ++c) {
    const Range rows = files.corpus_first_file.range(corpora[c]);
    const Corpus& corpus = inventory.corpora[request.corpora.begin + c];
    for (u64 i = 0; i < rows.size(); ++i) {
      const Range before = files.first_document.range(rows.begin + i);
      const u64 first = inventory.shards_of(corpus)[i].first_document;
      const u64 old = before.begin - files.first_document[rows.begin];
      const u64 now = first - corpus.documents.begin;
      if (now != in_corpus(c, old)) shifts_[c].push_back({old, now - old});
      if (stretches_.empty() || stretches_.back().now.end != first ||
          stretches_.back().first_before + stretches_.back().now.size() != before.begin)
        stretches_.push_back({before.begin, {first, first}});
      stretches_.back().now.end += before.size();
    }
  }
}

bool Renumbering::moves_in_corpora() const {
  return std::ranges::any_of(shifts_, [](const auto& shifts) { return !shifts.empty(); });
}

DistributedBitmap Renumbering::read_bitmap(const Job& job, const Array& words) const {
  DistributedBitmap bitmap;
  fail_together(job.comm, [&] {
    bitmap = {job.comm, job.memory, inventory_.documents};
    for (const Stretch& stretch : stretches_) {
      const Range mine = bitmap.mine().clip(stretch.now);
      for (u64 at = mine.begin; at < mine.end;) {
        const u64 before = stretch.first_before + at - stretch.now.begin;
        const u64 count = least(mine.end - at, 64 - most(at % 64, before % 64));
        bitmap.insert_bits(at, words[before / 64] >> before % 64 & UINT64_MAX >> (64 - count));
        at += count;
      }
    }
    words.page_out({0, words.size()});
  });
  return bitmap;
}

TokenSet Renumbering::read_unread(const Job& job, const SegmentTable& segment) const {
  TokenSet unread(job, inventory_.lengths);
  unread.whole = read_bitmap(job, segment.unread_whole);
  const Range held = inventory_.lengths.mine();
  fail_together(job.comm, [&] {
    const Array& documents = segment.unread_document;
    for (const Stretch& stretch : stretches_) {
      const Range mine = held.clip(stretch.now);
      if (mine.empty()) continue;
      const u64 shift = stretch.now.begin - stretch.first_before;
      const u64 end = documents.lower_bound(mine.end - shift);
      for (u64 i = documents.lower_bound(mine.begin - shift); i < end; ++i) {
        const Part part{documents[i] + shift, static_cast<u32>(segment.unread_start[i]),
                        static_cast<u32>(segment.unread_length[i])};
        if (part.document - mine.begin >= mine.size() ||
            part.end() > inventory_.lengths.local()[part.document - held.begin] ||
            (!unread.parts.empty() && !(unread.parts.back() < part)))
          parent_.catalog().damaged(cat("unread piece ", i), "it does not lie in its document");
        unread.parts.push_back(part);
      }
    }
  });
  return unread;
}

}  // namespace corpuscat
