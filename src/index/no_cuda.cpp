// Takes the place of cuda_device.cpp in a build without CUDA.
#include "index/cuda_device.hpp"

#ifndef CORPUSCAT_CUDA
namespace corpuscat {

std::unique_ptr<Card> open_cuda_card(u64 /*local_rank*/) {
  throw NoCard("this program was built without CUDA");
}

std::string cuda_version() { return "none"; }

}  // namespace corpuscat
#endif
