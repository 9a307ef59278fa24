// A small GPT over bytes, trained on one file: the work of `lisse train`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lisse::train {

// These decide the result, so a run resumes only under the same ones.
struct GptSettings {
  int64_t steps, seed, layers, width, heads, context, batch_size;
  double learning_rate;
};

struct GptRun {
  std::string text_path, directory;
  int64_t checkpoint_every;
  std::string prompt;  // if empty, the start of the text
  int64_t sample_bytes;
  std::string strategy;
};

// Trains or resumes, and gives the prompt as the model continues it; or nothing, if it was interrupted.
// In a job of several processes, only the first samples.
std::optional<std::string> train_byte_gpt(const GptSettings& settings, const GptRun& run);

}  // namespace lisse::train
