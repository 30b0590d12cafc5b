#include "formats/formats.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace corpuscat {
namespace {

TEST(FormatTable, HasOneDescriptorForEachFormat) {
  std::set<std::string> names;
  for (const auto& [format, name] : kFormatNames) {
    EXPECT_EQ(std::ranges::count(all_formats(), find_descriptor(format)), 1) << name;
    EXPECT_STREQ(name_of(descriptor_of(format).first_format()), name);
    names.insert(name);
  }
  EXPECT_EQ(all_formats().size(), names.size());
  EXPECT_EQ(find_descriptor(Format{}), nullptr);
}

TEST(FormatTable, DescriptorsHaveAllThatTheScanReliesOn) {
  for (const FormatDescriptor* format : all_formats()) {
    SCOPED_TRACE(name_of(format->first_format()));
    ASSERT_TRUE(format->role_of && format->probe && format->read);
    if (const FilePair* pair = format->pair) {
      EXPECT_TRUE(pair->is_foreign_index && !format->folder_index);
      EXPECT_EQ(pair->index_ending.size(), pair->data_ending.size());
      EXPECT_EQ(classify(std::string("x").append(pair->index_ending)).format, format);
      EXPECT_EQ(role_of(std::string("x").append(pair->index_ending)), Role::kPairIndex);
      EXPECT_EQ(role_of(std::string("x").append(pair->data_ending)), Role::kPairData);
    }
    if (const FolderIndex* index = format->folder_index) {
      EXPECT_TRUE(index->list_shards && index->compressed_path);
      EXPECT_EQ(classify(index->name).format, format);
      EXPECT_EQ(role_of(index->name), Role::kFolderIndex);
    }
  }
}

TEST(FormatTable, KnowsFilesByTheirNames) {
  const std::vector<std::tuple<const char*, Role, std::string>> cases = {
      {"x.idx", Role::kPairIndex, "megatron"},
      {"x.bin", Role::kPairData, "megatron"},
      {"index.json", Role::kFolderIndex, "mosaic"},
      {"shard.00001.mds.zstd", Role::kListedData, "mosaic"},
      {"shard.00001.json.gz", Role::kListedData, "mosaic"},
      {"x.json.gz", Role::kShard, "jsonl"},
      {"x.ndjson", Role::kShard, "jsonl"},
      {"x.arrows", Role::kShard, "arrow"},
      {"x.parquet", Role::kShard, "parquet"},
      {"x.npy", Role::kShard, "flat"},
      {"x.ds", Role::kShard, "flat"},
      {"x.tar.xz", Role::kShard, "tar"},
      {"x.json", Role::kStray, ""},
      {"x.ds.index", Role::kStray, ""},
      {"cache-1.arrow", Role::kStray, ""},
      {"x.jsonl.idx.npy", Role::kStray, ""},
      {"x-sample_index.npy", Role::kStray, ""}};
  for (const auto& [name, role, format] : cases) {
    const FileRole found = classify(name);
    EXPECT_EQ(found.role, role) << name;
    EXPECT_EQ(found.format == nullptr ? "" : name_of(found.format->first_format()), format) << name;
  }
}

}  // namespace
}  // namespace corpuscat
