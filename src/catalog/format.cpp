#include "catalog/format.hpp"

#include <zlib.h>

#include <bit>

namespace corpuscat {

static_assert(std::endian::native == std::endian::little,
              "catalogs and shards are mapped as they are");
static_assert(sizeof(Footer) == 24);

u32 crc_of(std::string_view bytes) {
  return static_cast<u32>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace corpuscat
