#include "lineage/renumbering.hpp"

#include "base/text.hpp"

namespace corpuscat {

Renumbering::Renumbering(const Parent& parent, const Inventory& inventory,
                         const SplitRequest& request)
    : parent_(parent), inventory_(inventory) {
  const FileTable& files = parent.files();
  const SplitTable& split = *parent.split(request.name);
  const Range corpora = split.corpora();
  for (u64 s = 0; s < split.corpus.size(); ++s)
    corpus_of_.push_back(split.corpus[s] - corpora.begin);
  shifts_.resize(corpora.size());
  for (u64 c = 0; c < shifts_.size(); ++c) {
    const Range rows = files.corpus_first_file.range(corpora.begin + c);
    const Corpus& corpus = inventory.corpora[request.corpora.begin + c];
    for (u64 i = 0; i < rows.size(); ++i) {
      const Range before = files.first_document.range(rows.begin + i);
      const u64 first = inventory.shards_of(corpus)[i].first_document;
      const u64 old = before.begin - files.first_document[rows.begin];
      const u64 now = first - corpus.documents.begin;
      if (now != old + (shifts_[c].empty() ? 0 : shifts_[c].back().by))
        shifts_[c].push_back({old, now - old});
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

Buffer<u16> Renumbering::read_streams(const Job& job, const Array& streams) const {
  const Range held = inventory_.lengths.mine();
  Buffer<u16> own;
  fail_together(job.comm, [&] {
    own = {job.memory, held.size()};
    std::ranges::fill(own.span(), 0);
    for (const Stretch& stretch : stretches_) {
      const Range mine = held.clip(stretch.now);
      for (u64 at = mine.begin; at < mine.end; ++at)
        own[at - held.begin] =
            static_cast<u16>(streams[stretch.first_before + at - stretch.now.begin]);
    }
    streams.page_out({0, streams.size()});
  });
  return own;
}

TokenSet Renumbering::read_unread(const Job& job, const UnreadTable& stored) const {
  TokenSet unread(job, inventory_.lengths);
  unread.whole = read_bitmap(job, stored.whole);
  const Range held = inventory_.lengths.mine();
  fail_together(job.comm, [&] {
    const Array& documents = stored.document;
    for (const Stretch& stretch : stretches_) {
      const Range mine = held.clip(stretch.now);
      if (mine.empty()) continue;
      const u64 shift = stretch.now.begin - stretch.first_before;
      const u64 end = documents.lower_bound(mine.end - shift);
      for (u64 i = documents.lower_bound(mine.begin - shift); i < end; ++i) {
        const Part part{documents[i] + shift, static_cast<u32>(stored.start[i]),
                        static_cast<u32>(stored.length[i])};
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
