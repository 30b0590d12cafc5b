#include "index/part_list.hpp"

namespace corpuscat {

/// This rank's part of what is to be listed.
struct PartList::Source {
  const DistributedArray<u32>& lengths;
  const DistributedBitmap& whole;
  std::span<const Part> parts;
  bool skips_empty;

  Range documents_of(u64 block) const {
    const u64 first = lengths.mine().begin + block * kListBlockDocuments;
    return lengths.mine().clip({first, first + kListBlockDocuments});
  }

  u64 parts_before(u64 document) const {
    return std::ranges::lower_bound(parts, document, {}, &Part::document) - parts.begin();
  }

  /// Calls `visit(document, length)` for each whole document that is listed.
  template <class Visit>
  void each_whole(Range documents, const Visit& visit) const {
    const u32* own = lengths.local().data();
    const u64 first = lengths.mine().begin;
    const u32 shortest = skips_empty ? 1 : 0;
    whole.each(documents, [&](u64 document) {
      if (const u32 length = own[document - first]; length >= shortest) visit(document, length);
    });
  }

  Tally tally(Range documents) const {
    Tally tally;
    each_whole(documents, [&tally](u64 /*document*/, u32 length) {
      ++tally.documents;
      tally.tokens += length;
    });
    for (u64 i = parts_before(documents.begin), end = parts_before(documents.end); i < end; ++i) {
      ++tally.documents;
      tally.tokens += parts[i].length;
    }
    return tally;
  }
};

template <class T>
const T* PartList::resident(std::span<const T> values) {
  return reinterpret_cast<const T*>(staged_.emplace_back(holder_).in(std::as_bytes(values)));
}

PartList::PartList(const Job& job, const Device& device, const DistributedArray<u32>& lengths)
    : job_(job),
      device_(device),
      holder_(device.has_room(2 * lengths.local().size_bytes()) ? device : device.host()),
      requests_(job, device) {
  share_.first_document = lengths.mine().begin;
  share_.documents = lengths.mine().size();
  share_.lengths = resident<u32>(lengths.local());
}

PartList::PartList(const Job& job, const Device& device, const DistributedArray<u32>& lengths,
                   std::span<const Range> corpora)
    : PartList(job, device, lengths) {
  cuts_ = lengths.cuts();
  for (const Range corpus : corpora) starts_.push_back(corpus.begin);
  starts_.push_back(corpora.back().end);
  share_.first = share_.first_document;
  share_.count = share_.documents;
}

PartList::PartList(const Job& job, const Device& device, const DistributedArray<u32>& lengths,
                   std::span<const Range> corpora, const DistributedBitmap& whole,
                   std::span<const Part> parts, bool skips_empty)
    : PartList(job, device, lengths) {
  const Source source{lengths, whole, parts, skips_empty};
  count(source, corpora);
  fail_together(job.comm, [&] {
    codes_ = {job.memory, share_.count};
    part_places_ = {job.memory, parts.size()};
  });
  fill(source);

  // The index is so fine that a lookup seldom has to step to a further block.
  share_.index_shift = std::bit_width(share_.count / blocks_.size() / 8);
  for (u64 place = 0, block = 0; place < share_.count; place += u64{1} << share_.index_shift) {
    while (blocks_[block + 1].first_place <= place) ++block;
    index_.push_back(block);
  }
  share_.is_listed = true;
  share_.codes = resident<u16>(codes_.span());
  share_.blocks = resident<ListBlock>(blocks_);
  share_.index = resident<u64>(index_);
  share_.parts = resident<Part>(parts);
  share_.part_places = resident<u64>(part_places_.span());
}

PartList::PartList(const Job& job, const Device& device, const StreamSorter& sorter)
    : sorted_(sorter.parts()),
      job_(job),
      device_(device),
      holder_(device.has_room(2 * sorted_.extents.local().size_bytes()) ? device : device.host()),
      cuts_(sorted_.documents.cuts()),
      starts_{0},
      requests_(job, device) {
  for (const Tally& size : sorter.sizes()) {
    starts_.push_back(starts_.back() + size.documents);
    tokens_.push_back(size.tokens);
  }
  share_.first = sorted_.documents.mine().begin;
  share_.count = sorted_.documents.mine().size();
  share_.is_sorted = true;
  share_.sorted_documents = resident<u64>(sorted_.documents.local());
  share_.sorted_extents = resident<u64>(sorted_.extents.local());
}

void PartList::count(const Source& source, std::span<const Range> corpora) {
  blocks_.resize(ceil_div(share_.documents, kListBlockDocuments) + 1);
  std::vector<u64> sums(2 * corpora.size());
  parallel_for(blocks_.size() - 1, job_.threads, [&](u64 block) {
    const Range documents = source.documents_of(block);
    blocks_[block + 1].first_part = source.parts_before(documents.end);
    for (u64 c =
             std::ranges::upper_bound(corpora, documents.begin, {}, &Range::end) - corpora.begin();
         c < corpora.size() && corpora[c].begin < documents.end; ++c) {
      const Tally tally = source.tally(documents.clip(corpora[c]));
      blocks_[block + 1].first_place += tally.documents;
      std::atomic_ref(sums[2 * c]) += tally.documents;
      std::atomic_ref(sums[2 * c + 1]) += tally.tokens;
    }
  });
  for (u64 block = 1; block < blocks_.size(); ++block)
    blocks_[block].first_place += blocks_[block - 1].first_place;

  job_.comm.sum(sums);
  starts_ = {0};
  for (u64 c = 0; c < corpora.size(); ++c) {
    starts_.push_back(starts_.back() + sums[2 * c]);
    tokens_.push_back(sums[2 * c + 1]);
  }
  share_.count = blocks_.back().first_place;
  cuts_ = {0};
  for (const u64 size : all_gather_one(job_.comm, share_.count))
    cuts_.push_back(cuts_.back() + size);
  share_.first = cuts_[job_.comm.rank()];
}

void PartList::fill(const Source& source) {
  parallel_for(blocks_.size() - 1, job_.threads, [&](u64 block) {
    const Range documents = source.documents_of(block);
    const Range parts{blocks_[block].first_part, blocks_[block + 1].first_part};
    u16* const codes = codes_.data();
    u64 place = blocks_[block].first_place;
    u64 part = parts.begin;
    u64 next_cut = 0;  // No part is left of a document before this one.
    const auto add_parts_before = [&](u64 document) {
      for (; part < parts.end && source.parts[part].document < document; ++part) {
        part_places_[part] = place;
        codes[place++] = kListBlockDocuments + (part - parts.begin) % kListBlockDocuments;
      }
      next_cut = part < parts.end ? source.parts[part].document : UINT64_MAX;
    };
    source.each_whole(documents, [&](u64 document, u32 /*length*/) {
      if (next_cut < document) add_parts_before(document);
      codes[place++] = static_cast<u16>(document - documents.begin);
    });
    add_parts_before(documents.end);
  });
}

void PartList::look_up(u64* places, u64 count, u64* extents, std::span<u64> scratch) {
  const Kernels& kernels = holder_.kernels();
  if (job_.comm.size() == 1) return kernels.pick(share_, places, count, extents);
  const std::span<u64> asked = requests_.send(places, count, cuts_, scratch);
  asked_extents_.fit(device_, asked.size());
  kernels.pick(share_, places, count, extents);
  kernels.pick(share_, asked.data(), asked.size(), asked_extents_.data());
  requests_.reply(asked.data(), places);
  requests_.reply(asked_extents_.data(), extents);
}

}  // namespace corpuscat
