# Builds check.cpp with a compiler and the CUDA Toolkit alone. `./run gpu-check` calls it.
NVCC ?= nvcc
OUT ?= build/gpu-check
ARCH ?= -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]

SOURCES := $(addprefix src/base/,errors journal memory parallel progress text) src/cluster/nccl \
  $(addprefix src/index/,blend blend_sources cuda_device hash_split megatron_order numpy_shuffle outbox pack pool staging) \
  tests/support/scenario tests/gpu/check
OBJECTS := $(SOURCES:%=$(OUT)/%.o) $(OUT)/plain.o $(OUT)/gpu.o
HEADERS := $(shell find src tests -name '*.hpp')
COMPILE = mkdir -p $(@D) && $(NVCC) -std=c++20 -O3 -Isrc -Itests -Xcompiler=-ffp-contract=off -c $< -o $@

$(OUT)/gpu_check: $(OBJECTS)
	$(NVCC) $(ARCH) $^ -o $@ -ldl -lpthread

$(OUT)/%.o: %.cpp $(HEADERS)
	$(COMPILE)

# Thrust would take nvcc's mark for a sign that this is compiled as CUDA.
$(OUT)/plain.o: src/index/kernels.cpp $(HEADERS)
	$(COMPILE) -Xcompiler=-U__NVCC__ -DCORPUSCAT_BACKEND=plain -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP

$(OUT)/gpu.o: src/index/kernels.cu src/index/kernels.cpp $(HEADERS)
	$(COMPILE) -DCORPUSCAT_BACKEND=gpu --fmad=false $(ARCH)
