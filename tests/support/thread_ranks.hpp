#pragma once

#include <barrier>
#include <functional>
#include <thread>

#include "cluster/collectives.hpp"

namespace corpuscat::testing {

/// A job whose ranks are threads, for hosts with no MPI and for quick sweeps over rank counts.
class ThreadRank final : public Communicator {
 public:
  /// Runs `work` once on each of `ranks` threads.
  static void run(u64 ranks, const std::function<void(const Communicator&)>& work) {
    Board board{std::barrier(static_cast<std::ptrdiff_t>(ranks)), std::vector<Post>(ranks)};
    std::vector<std::jthread> threads;
    for (u64 rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] { work(ThreadRank(board, rank)); });
    }
  }

  void all_gather_bytes(const void* mine, std::span<const u64> sizes, void* all) const override {
    Sends sends;
    Receives receives;
    auto* out = static_cast<std::byte*>(all);
    for (u64 peer = 0; peer < size_; out += sizes[peer++]) {
      sends.push_back({peer, {static_cast<const std::byte*>(mine), sizes[rank_]}});
      receives.push_back({peer, {out, sizes[peer]}});
    }
    exchange(sends, receives);
  }

  void exchange(const Sends& sends, const Receives& receives) const override {
    board_.posts[rank_] = &sends;
    board_.barrier.arrive_and_wait();
    std::vector<u64> next(size_);
    for (const auto& [peer, bytes] : receives) {
      const Sends& posted = *board_.posts[peer];
      while (posted.at(next[peer]).peer != rank_) ++next[peer];
      const auto sent = posted[next[peer]++].bytes;
      if (sent.size() != bytes.size()) throw std::logic_error("a send and its receive differ");
      std::ranges::copy(sent, bytes.begin());
    }
    board_.barrier.arrive_and_wait();
  }

  void transpose(std::span<u64> values) const override {
    const std::vector<u64> sent(values.begin(), values.end());
    const std::vector<u64> sizes(size_, sizeof(u64));
    all_to_all_bytes(sent.data(), sizes, values.data(), sizes);
  }

  void sum(std::span<u64> values) const override {
    std::vector<u64> all(size_ * values.size());
    all_gather_bytes(values.data(), std::vector<u64>(size_, values.size_bytes()), all.data());
    std::ranges::fill(values, 0);
    for (u64 i = 0; i < all.size(); ++i) values[i % values.size()] += all[i];
  }

 private:
  using Post = const Sends*;
  struct Board {
    std::barrier<> barrier;
    std::vector<Post> posts;
  };

  ThreadRank(Board& board, u64 rank) : board_(board) {
    rank_ = local_rank_ = rank;
    size_ = local_size_ = board.posts.size();
  }

  Board& board_;
};

}  // namespace corpuscat::testing
