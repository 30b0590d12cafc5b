#include "index/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
