#include "index/document_use.hpp"

#include "cluster/collectives.hpp"

namespace corpuscat {

std::vector<DistributedBitmap> DocumentUse::by_copy(const Job& job,
                                                    const DistributedBitmap& members) const {
  std::vector<DistributedBitmap> bitmaps;
  const u8* const own = copies.data();
  const u64 first = members.mine().begin;
  fail_together(job.comm, [&] {
    for (u64 copy = 0; copy < most_copies; ++copy) {
      DistributedBitmap bitmap(job.comm, job.memory, members.size());
      bitmap.insert(copy == 0 ? members : bitmaps.back(), bitmap.mine());
      if (copy != 0)
        bitmap.keep_if(job.threads, [=](u64 document) { return own[document - first] > copy; });
      bitmaps.push_back(std::move(bitmap));
    }
  });
  return bitmaps;
}

DistributedBitmap DocumentUse::in_streams(const Job& job, const DistributedBitmap& members,
                                          std::span<const Range> corpora,
                                          const std::vector<bool>& wanted) const {
  DistributedBitmap bitmap;
  fail_together(job.comm, [&] { bitmap = {job.comm, job.memory, members.size()}; });
  if (std::ranges::count(wanted, true) == 0) return bitmap;
  if (!is_grouped) {
    for (u64 s = 0; s < wanted.size(); ++s) {
      if (wanted[s]) bitmap.insert(members, corpora[s]);
    }
    return bitmap;
  }
  std::vector<u8> is_wanted(wanted.begin(), wanted.end());
  is_wanted.resize(UINT16_MAX + 1);
  const u64 first = members.mine().begin;
  bitmap.insert(members, bitmap.mine());
  bitmap.keep_if(job.threads,
                 [&](u64 document) { return is_wanted[streams[document - first]] != 0; });
  return bitmap;
}

}  // namespace corpuscat
