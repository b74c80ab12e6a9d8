#include "tools/output/export/formats.h"

#define ZLIB_CONST
#include <zlib.h>

#include <stdexcept>

namespace vramtap::tools {

std::string gzipped(std::string_view plain) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  if (plain.size() > UINT32_MAX / 2 ||
      deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                   MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::runtime_error("the output is too large to compress. Choose one process with --pid.");
  }
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace vramtap::tools
