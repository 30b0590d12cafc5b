#include "formats/module/parquet_file.hpp"

#include <parquet/parquet_version.h>

namespace corpuscat::module {

bool is_integer(const parquet::ColumnDescriptor& leaf) {
  return (leaf.physical_type() == parquet::Type::INT32 ||
          leaf.physical_type() == parquet::Type::INT64) &&
         (leaf.logical_type()->is_int() || leaf.logical_type()->is_none());
}

Column describe(const parquet::ColumnDescriptor& leaf, const parquet::schema::Node* top) {
  const parquet::schema::Node* node = leaf.schema_node().get();
  const parquet::schema::Node* above = node == top || node->parent() == top ? top : node->parent();
  const bool is_list =
      node == top || (top->logical_type()->is_list() && (above == top || above->parent() == top) &&
                      static_cast<const parquet::schema::GroupNode*>(above)->field_count() == 1);
  if (is_integer(leaf) && leaf.max_repetition_level() == 1 && is_list)
    return {top->name(), Column::Kind::kTokens};
  if (node != top || leaf.max_repetition_level() != 0) return {top->name(), Column::Kind::kOther};
  const auto& type = *leaf.logical_type();
  if (type.is_string() || type.is_JSON() || type.is_enum())
    return {top->name(), Column::Kind::kText};
  const bool is_number = is_integer(leaf) || leaf.physical_type() == parquet::Type::FLOAT ||
                         leaf.physical_type() == parquet::Type::DOUBLE;
  return {top->name(), is_number ? Column::Kind::kNumber : Column::Kind::kOther};
}

TokenType token_type_of(const parquet::ColumnDescriptor& leaf) {
  if (!leaf.logical_type()->is_int())
    return leaf.physical_type() == parquet::Type::INT32 ? TokenType::kI32 : TokenType::kI64;
  const auto& type = static_cast<const parquet::IntLogicalType&>(*leaf.logical_type());
  return integer_type(type.bit_width() / 8, type.is_signed());
}

TokenType decoded_type_of(const parquet::ColumnDescriptor& leaf) {
  const TokenType logical = token_type_of(leaf);
  return integer_type(leaf.physical_type() == parquet::Type::INT32 ? 4 : 8,
                      logical == integer_type(width_of(logical), true));
}

std::unique_ptr<parquet::ParquetFileReader> open_parquet(const File& file, BoundedPool& pool,
                                                         bool verifies_checksums) {
  parquet::ReaderProperties properties(&pool);
#if PARQUET_VERSION_MAJOR >= 25
  properties.set_footer_read_size(4096);  // A longer footer takes a second read.
#endif
  properties.enable_buffered_stream();
  properties.set_buffer_size(static_cast<i64>(least(file.status().size, u64{1} << 20)));
  properties.set_thrift_container_size_limit(
      static_cast<int>(least(file.status().size, 1'000'000)));
  properties.set_page_checksum_verification(verifies_checksums);
  return parquet::ParquetFileReader::Open(std::make_shared<OpenFile>(file), properties);
}

}  // namespace corpuscat::module
