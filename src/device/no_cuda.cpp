// Takes the place of cuda_card.cpp in a build without CUDA.
#include "device/cuda_card.hpp"

namespace corpuscat {

std::unique_ptr<Card> open_cuda_card(u64 /*local_rank*/) {
  throw NoCard("this program was built without CUDA");
}

std::string cuda_version() { return "none"; }

}  // namespace corpuscat
