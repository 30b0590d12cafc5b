// A `.npy` file with one value for each document.
#include <cstdlib>

#include "base/errors.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "formats/attributes/tables.hpp"
#include "formats/detail/numpy_header.hpp"

namespace corpuscat {
namespace {

class NumpyTable final : public SeekableTable {
 public:
  NumpyTable(File file, std::string name) : file_(std::move(file)), name_(std::move(name)) {
    Bytes bytes(file_);
    if (bytes.at(0, least(kNumpyMagic.size(), bytes.size())) != kNumpyMagic)
      bytes.fail(0, "not a NumPy file: it has no header; write it with numpy.save");
    const NumpyHeader header(bytes);
    data_ = header.place.end;
    flaw_ = read_type(header.type);
    if (header.shape.empty() || header.data_bytes(1) != header.shape[0])
      flaw_ = "its array must have one dimension, with a value for each document";
    if (!flaw_.empty()) return;
    rows_ = header.shape[0];
    if (data_ > bytes.size() || header.data_bytes(width_) > bytes.size() - data_)
      bytes.fail(bytes.size(), "truncated: the NumPy header promises more than the file holds");
  }

  std::vector<AttributeField> fields() override { return {{name_, flaw_.empty()}}; }
  void choose(const std::vector<std::string>& /*names*/) override {
    if (!flaw_.empty()) throw DataError(file_.path(), "", flaw_);
  }

 private:
  /// Returns why the type cannot be read, if it cannot.
  std::string read_type(const std::string& type) {
    if (type.size() >= 3 && std::string_view("<|=").find(type[0]) != std::string_view::npos) {
      letter_ = type[1];
      const u64 count = std::strtoull(type.c_str() + 2, nullptr, 10);
      width_ = letter_ == 'U' ? 4 * count : count;
      const std::string_view code = std::string_view(type).substr(1);
      if (is_one_of(code,
                    {"b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"}) ||
          (is_text() && count > 0 && count <= AttributeColumn::kLongestText))
        return "";
    }
    return cat("its type '", type, "' is no little-endian number, truth value or short string");
  }

  bool is_text() const { return letter_ == 'U' || letter_ == 'S'; }
  u64 size() const override { return rows_; }

  void read_rows(Range rows, std::span<AttributeColumn* const> columns) override {
    const u64 step = most(1, (u64{1} << 20) / width_);
    if (buffer_.size() == 0) buffer_ = read_buffer<char>(least(step, rows_) * width_);
    for (u64 at = rows.begin; at < rows.end; at += step) {
      const u64 count = least(step, rows.end - at);
      file_.read(data_ + at * width_, buffer_.data(), count * width_);
      if (!is_text()) columns[0]->add_stored(letter_, width_, buffer_.data(), count);
      for (u64 i = 0; is_text() && i < count; ++i) add_text(&buffer_[i * width_], *columns[0]);
    }
  }

  /// NumPy pads a string with zeros, and `U` is UTF-32.
  void add_text(const char* value, AttributeColumn& column) {
    text_.assign(value, letter_ == 'S' ? width_ : 0);
    try {
      const auto* letters = reinterpret_cast<const u32*>(value);
      if (letter_ == 'U') utf8::utf32to8(letters, letters + width_ / 4, std::back_inserter(text_));
    } catch (const utf8::exception&) {
      return column.add_fault("is not valid Unicode");
    }
    column.add_text(std::string_view(text_).substr(0, text_.find_last_not_of('\0') + 1));
  }

  File file_;
  std::string name_;
  std::string flaw_;  ///< This says why the array cannot be an attribute.
  char letter_ = 0;
  u64 width_ = 1;
  u64 rows_ = 0;
  u64 data_ = 0;
  Buffer<char> buffer_;
  std::string text_;
};

}  // namespace

std::unique_ptr<AttributeTable> open_numpy_table(File file, std::string name) {
  return std::make_unique<NumpyTable>(std::move(file), std::move(name));
}

}  // namespace corpuscat
