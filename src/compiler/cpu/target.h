// The processor that code is generated for.
#pragma once

#include <cstdint>
#include <string>

namespace lisse::cpu {

struct Target {
  std::string triple, cpu, features;
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l2_bytes = 0;

  // The elements that a loop handles in one step: one register of float32.
  int lanes() const { return vector_bytes / 4; }
};

const Target& host_target();

}  // namespace lisse::cpu
