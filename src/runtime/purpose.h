// What a process believes that it is doing when it communicates. Processes compare this before they take any data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lisse {

struct Purpose {
  std::string text;   // for errors: "step(f32[8,4]) on Mesh(data=2)"
  uint64_t call = 0;  // a digest of the program
  // A digest of the arguments that each process was given whole, which counts only if both have the same `whole`: a
  // digest of which those are.
  uint64_t whole = 0, data = 0;
};

// "TEXT, at train.py:41"
std::string located(std::string text);

// Is the same in every process. Of more than 64 KiB, it reads that much, evenly spread.
uint64_t digest_of(const void* data, size_t bytes, uint64_t seed = 0);

}  // namespace lisse
