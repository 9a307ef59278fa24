#include "compiler/cpu/ahead_of_time.h"

#include "base/context.h"
#include "compiler/cpu/llvm.h"
#include "runtime/thread_pool.h"

namespace lisse::cpu {
namespace {

thread_local AheadOfTime* innermost = nullptr;

}  // namespace

AheadOfTime::AheadOfTime(Target target) : target_(std::move(target)), outer_(std::exchange(innermost, this)) {}
AheadOfTime::~AheadOfTime() { innermost = outer_; }
AheadOfTime* AheadOfTime::current() { return innermost; }

AheadOfTime::Pause::Pause() : paused_(std::exchange(innermost, nullptr)) {}
AheadOfTime::Pause::~Pause() { innermost = paused_; }

std::string AheadOfTime::kernel_name(size_t number) { return "lisse_kernel_" + std::to_string(number); }

std::vector<Code> AheadOfTime::compile(const std::vector<CodeRequest>& requests) {
  const size_t first = objects_.size();
  std::vector<const CodeRequest*> missing;
  std::vector<Code> codes;
  for (const CodeRequest& request : requests) {
    const auto [entry, is_new] = object_numbers_.try_emplace(request.key, first + missing.size());
    if (is_new) missing.push_back(&request);
    codes.push_back(std::make_shared<size_t>(entry->second));
  }
  objects_.resize(first + missing.size());
  const BlockingScope unlocked;
  parallel_for(std::ssize(missing), [&](int64_t i) {
    Emitter emitter(target_, kernel_name(first + i), missing[i]->pointer_parameters);
    missing[i]->emit(emitter);
    emitter.finish();
    objects_[first + i] = object_code(emitter);
  });
  return codes;
}

size_t AheadOfTime::number_of(const Buffer& constant) {
  const auto [entry, is_new] = constant_numbers_.try_emplace({constant.data(), constant.size()}, constants_.size());
  if (is_new) constants_.push_back(constant);
  return entry->second;
}

}  // namespace lisse::cpu
