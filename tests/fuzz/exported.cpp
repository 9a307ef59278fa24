// libFuzzer's entry points for the reader of exported functions. tools/fuzz_export.sh runs it.
#include <fstream>

#include "run_exported.h"

// Adds the example of each primitive to the first corpus.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  char** const end = *arguments + *count;
  char** const corpus = std::find_if(*arguments + 1, end, [](const char* argument) { return argument[0] != '-'; });
  if (corpus == end) return 0;
  for (const lisse::PrimitiveEntry& entry : lisse::registered_primitives()) {
    if (entry.name == "mix") continue;
    std::ofstream(*corpus + ("/" + entry.name), std::ios::binary)
        << lisse::fuzz::export_example(entry).serialize().substr(lisse::exporting::kHeaderBytes);
  }
  lisse::set_verify_passes(true);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lisse::fuzz::run_exported({reinterpret_cast<const char*>(data), size});
  return 0;
}
