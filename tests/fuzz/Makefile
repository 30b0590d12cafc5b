# Builds the fuzzer with clang, ASan and UBSan. tests/integration/test_fuzz.py calls it.
OUT ?= build/fuzz
# A built-in rule would try to link each missing .d file, and print errors that mean nothing.
MAKEFLAGS += --no-builtin-rules

# Each of these lists is compiled as one unit, which parses their common headers once.
base := $(addprefix src/base/,csv.cpp errors.cpp hash.cpp memory.cpp pacer.cpp parallel.cpp paths.cpp text.cpp)
storage := $(addprefix src/storage/,file.cpp object_store.cpp remote_file.cpp remote_names.cpp)
formats := $(filter-out $(addprefix src/formats/,arrow_library.cpp manifests.cpp token_tree.cpp),$(sort $(wildcard src/formats/*.cpp)))
detail := $(sort $(wildcard src/formats/detail/*.cpp))
records := $(sort $(wildcard src/formats/records/*.cpp))
selection := src/formats/attributes/numpy_table.cpp src/recipe/condition.cpp
fuzzer := tests/fuzz/fuzz_formats.cpp
OBJECTS := $(patsubst %,$(OUT)/%.o,formats detail records selection base storage fuzzer)
CLANG := clang++ -std=c++20 -O1 -gline-tables-only -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -Isrc

$(OUT)/fuzz_formats: $(OBJECTS)
	$(CLANG) -fsanitize=fuzzer,address,undefined $^ -o $@ -larchive -lbrotlidec -lbz2 -llz4 -llzma -lsimdjson -lsnappy -lz -lzstd

.SECONDEXPANSION:
$(OUT)/%.o: $$($$*)
	mkdir -p $(@D) && $(CLANG) -fsanitize=fuzzer-no-link,address,undefined -MMD -MP \
	  $(addprefix -include ,$($*)) -c -x c++ /dev/null -o $@

-include $(OBJECTS:.o=.d)
