#include "formats/module/parquet_columns.hpp"

#include <parquet/parquet_version.h>

#include <set>

#include "formats/module/cells.hpp"

namespace corpuscat::module {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::Node;

/// Returns the fields of a struct, and none for a list, a map or a leaf.
std::vector<const Node*> fields_of_node(const Node& node) {
  std::vector<const Node*> fields;
  if (!node.is_group()) return fields;
  const auto& group = static_cast<const GroupNode&>(node);
  const bool is_struct =
      node.parent() == nullptr ||
      (!node.is_repeated() && !node.logical_type()->is_list() && !node.logical_type()->is_map());
  for (int i = 0; is_struct && i < group.field_count(); ++i) fields.push_back(group.field(i).get());
  return fields;
}

}  // namespace

const Node* find_node(const parquet::SchemaDescriptor& schema, std::string_view name) {
  const Node* node = schema.group_node();
  const std::vector<int> path = find_field(fields_of_node(*node), name, fields_of_node);
  for (const int number : path) node = fields_of_node(*node)[number];
  return path.empty() ? nullptr : node;
}

std::vector<int> leaves_under(const parquet::SchemaDescriptor& schema, const Node* top) {
  std::vector<int> leaves;
  for (int i = 0; i < schema.num_columns(); ++i) {
    const Node* node = schema.Column(i)->schema_node().get();
    while (node != nullptr && node != top) node = node->parent();
    if (node != nullptr) leaves.push_back(i);
  }
  return leaves;
}

std::vector<int> leaves_of(const parquet::SchemaDescriptor& schema,
                           const std::vector<std::string>& names) {
  std::set<int> leaves;
  for (const std::string& name : names) {
    for (const int leaf : leaves_under(schema, find_node(schema, name))) leaves.insert(leaf);
  }
  return {leaves.begin(), leaves.end()};
}

std::unique_ptr<parquet::arrow::FileReader> arrow_reader(
    std::unique_ptr<parquet::ParquetFileReader> file, BoundedPool& pool,
    parquet::ArrowReaderProperties properties) {
  properties.set_pre_buffer(false);
#if PARQUET_VERSION_MAJOR >= 23
  return checked(parquet::arrow::FileReader::Make(&pool, std::move(file), properties));
#else
  std::unique_ptr<parquet::arrow::FileReader> reader;
  check(parquet::arrow::FileReader::Make(&pool, std::move(file), properties, &reader));
  return reader;
#endif
}

std::shared_ptr<arrow::RecordBatch> next_valid(arrow::RecordBatchReader& batches) {
  auto batch = checked(batches.Next());
  if (batch) validate_but_for_utf8(*batch);
  return batch;
}

}  // namespace corpuscat::module
