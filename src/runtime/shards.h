// The memory behind an array that is spread over a mesh.
#pragma once

#include <memory>

#include "base/layout.h"
#include "runtime/buffer.h"

namespace lisse {

class Shards {
 public:
  // `buffers` has one for each position in the mesh, null where the device is another process's. Devices may share one.
  Shards(ArrayType type, Sharding sharding, std::vector<Buffer> buffers);
  // This process's parts of a row-major array.
  static Shards cut(const ArrayType& type, const Sharding& sharding, const Buffer& whole);

  // Names only the mesh axes that divide the array.
  const Sharding& sharding() const { return sharding_; }
  const Layout& layout() const { return layout_; }
  const std::vector<Buffer>& buffers() const { return buffers_; }
  ArrayType shard_type() const;

  // A digest of the array that these were cut from, if every process had to give the same one; else 0.
  uint64_t origin() const { return origin_; }
  // Whether this process has every part.
  bool is_complete() const { return !holders().contains(-1); }

  // The row-major array, put together on first use and then kept. Throws ValueError if this process lacks a part.
  const Buffer& whole() const;

 private:
  // For each different part, a position that holds it in this process, or -1.
  Ints holders() const;
  Buffer assemble() const;

  ArrayType type_;
  Layout layout_;
  Sharding sharding_;
  std::vector<Buffer> buffers_;
  uint64_t origin_ = 0;
  mutable Buffer whole_;
};

// Where this process's different parts of an array begin along one axis, in order. Throws ValueError if it has none.
Ints held_starts(const Sharding& sharding, const Shape& shape, size_t axis);

}  // namespace lisse
