#pragma once

#include "plan/members.hpp"

namespace corpuscat {

/// What the corpora of a split can supply to one segment, in samples.
struct Stock {
  std::vector<u64> rest;  ///< until each one's current epoch ends
  std::vector<double> per_epoch;
};

/// Settles the weights and the blend of each segment of a split, and keeps count of its epochs.
class Mixer {
 public:
  Mixer(const Job& job, const Device& device, const Recipe& recipe, const Inventory& inventory,
        const SplitRequest& request, const Members& members);

  /// Counts a segment that is kept from a parent catalog.
  void count(const Segment& kept);

  /// The samples that a phase is to have, if it says.
  std::optional<u64> budget(const Phase& phase, const Stock& stock) const;

  /// Collective. Without `samples` it is one pass. Returns the weights as the blend took them.
  /// Throws DataError for a corpus that is too small, and for one that would pass its epoch cap.
  std::pair<std::vector<double>, Blend> blend(const Phase& phase, const Stock& stock,
                                              std::optional<u64> samples);

 private:
  const Corpus& corpus(u64 number) const {
    return inventory_.corpora[request_.corpora.begin + number];
  }
  const Mix& mix_of(const Phase& phase) const;
  std::vector<double> by_name(const std::map<std::string, double>& values,
                              const Origin& origin) const;
  std::vector<double> samples_of_epochs(const Phase& phase, const Stock& stock) const;
  std::vector<double> asked(const Phase& phase, const Stock& stock, bool has_budget) const;
  /// Words on why a corpus may be too small for a split, or nothing.
  std::string shape_advice(u64 number) const;
  std::vector<double> weigh(const Phase& phase, const Stock& stock,
                            std::optional<u64> samples) const;
  void check_caps(const Phase& phase, const Stock& stock, const std::vector<double>& weights,
                  const Blend& blend) const;

  const Job& job_;
  const Device& device_;
  const Recipe& recipe_;
  const Inventory& inventory_;
  const SplitRequest& request_;
  const Members& members_;
  bool has_weights_ = false;    ///< the corpora have their own
  std::vector<double> epochs_;  ///< served so far
};

}  // namespace corpuscat
