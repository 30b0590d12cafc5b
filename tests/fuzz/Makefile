# Builds the fuzzer with clang, ASan and UBSan. tests/integration/test_fuzz.py calls it.
OUT ?= build/fuzz

SOURCES := $(addprefix src/base/,csv.cpp errors.cpp hash.cpp pacer.cpp parallel.cpp paths.cpp text.cpp) \
  $(addprefix src/storage/,file.cpp object_store.cpp remote_file.cpp remote_names.cpp) \
  $(filter-out src/formats/arrow_library.cpp src/formats/manifests.cpp,$(wildcard src/formats/*.cpp src/formats/detail/*.cpp)) \
  tests/fuzz/fuzz_formats.cpp
OBJECTS := $(SOURCES:%.cpp=$(OUT)/%.o)
CLANG := clang++ -std=c++20 -O1 -gline-tables-only -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -Isrc

$(OUT)/fuzz_formats: $(OBJECTS)
	$(CLANG) -fsanitize=fuzzer,address,undefined $^ -o $@ -larchive -lbrotlidec -lbz2 -llz4 -llzma -lsnappy -lz -lzstd

$(OUT)/%.o: %.cpp
	mkdir -p $(@D) && $(CLANG) -fsanitize=fuzzer-no-link,address,undefined -MMD -MP -c $< -o $@

-include $(OBJECTS:.o=.d)
