#include "index/requests.hpp"

#include "cluster/collectives.hpp"
#include "index/kernels.hpp"

namespace corpuscat {

std::span<u64> Requests::send(const u64* places, u64 count, const std::vector<u64>& cuts,
                              std::span<u64> scratch) {
  requests_.fit(device_, count);
  origins_.fit(device_, count);
  sent_ = device_.kernels().route(places, count, cuts, job_.comm.rank(), requests_.data(),
                                  origins_.data(), scratch);
  for (u64& size : sent_) size *= sizeof(u64);
  received_ = sent_;
  job_.comm.transpose(received_);
  const u64 asked = total_of(received_) / sizeof(u64);
  asked_.fit(device_, asked);
  device_.all_to_all_bytes(job_.comm, requests_.data(), sent_, asked_.data(), received_);
  return asked_.span().first(asked);
}

void Requests::reply(const u64* answers, u64* into) {
  // Each answer takes the place of its question.
  device_.all_to_all_bytes(job_.comm, answers, received_, requests_.data(), sent_);
  device_.kernels().scatter(requests_.data(), origins_.data(), total_of(sent_) / sizeof(u64), into);
}

}  // namespace corpuscat
