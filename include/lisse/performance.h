// Trading memory and time to compile for speed. No result depends on any of this.
#pragma once

#include <cstdint>

namespace lisse {

// A matrix that comes again, unchanged, as the right operand of a product or as the kernel of a convolution gets a
// second copy in the layout that the product reads. The copy goes when the array does. This is their total size.
int64_t packed_bytes();

// While one lives, what this thread compiles is tuned: each large kernel is timed under several blockings and
// schedules, and the fastest is kept and remembered on disk. jit's option `tune` makes one round each call.
class Tuning {
 public:
  explicit Tuning(bool enabled = true);
  Tuning(const Tuning&) = delete;
  Tuning& operator=(const Tuning&) = delete;
  ~Tuning();

 private:
  bool was_enabled_;
};

namespace config {

// No further copy is made past this total, so 0 turns them off. By default it is LISSE_PACKED_BYTES, or else an eighth
// of the memory that the process may use.
int64_t packed_bytes_limit();
void set_packed_bytes_limit(int64_t bytes);

}  // namespace config
}  // namespace lisse
