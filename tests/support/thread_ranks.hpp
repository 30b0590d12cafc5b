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
    exchange({mine, sizes}, all, [&](u64 peer, const Post& /*post*/) {
      return Range{0, sizes[peer]};
    });
  }

  void all_to_all_bytes(const void* send, std::span<const u64> send_sizes, void* receive,
                        std::span<const u64> /*receive_sizes*/) const override {
    exchange({send, send_sizes}, receive, [&](u64 /*peer*/, const Post& post) {
      return Range{total_of(post.sizes.first(rank_)), total_of(post.sizes.first(rank_ + 1))};
    });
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
  struct Post {
    const void* bytes = nullptr;
    std::span<const u64> sizes;
  };
  struct Board {
    std::barrier<> barrier;
    std::vector<Post> posts;
  };

  ThreadRank(Board& board, u64 rank) : board_(board) {
    rank_ = local_rank_ = rank;
    size_ = local_size_ = board.posts.size();
  }

  void exchange(Post mine, void* into,
                const std::function<Range(u64, const Post&)>& part_of) const {
    board_.posts[rank_] = mine;
    board_.barrier.arrive_and_wait();
    auto* out = static_cast<char*>(into);
    for (u64 peer = 0; peer < size_; ++peer) {
      const Range part = part_of(peer, board_.posts[peer]);
      out = std::copy_n(static_cast<const char*>(board_.posts[peer].bytes) + part.begin,
                        part.size(), out);
    }
    board_.barrier.arrive_and_wait();
  }

  Board& board_;
};

}  // namespace corpuscat::testing
