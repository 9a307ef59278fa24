// The inside of a library that compile_to makes. Its generated C file calls the four functions at the end.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/format.h"
#include "base/integers.h"
#include "runtime/recipes.h"

namespace lisse {
namespace {

using recipes::WeightsHeader;

// The generated file defines one of these.
struct Library {
  const char *name, *target;
  const std::byte* recipe;  // the weights' checksum and sizes, the inputs' types, and the executable
  void (*const* kernels)();
};

class RecipeReader final : public recipes::Channel {
 public:
  explicit RecipeReader(const Library& library) : library_(library), next_(library.recipe) {}

  std::vector<Buffer> weights;

  template <class T>
  T read() {
    T value{};
    recipes::transfer(*this, value);
    return value;
  }

  void bytes(void* data, size_t size) override { std::memcpy(data, std::exchange(next_, next_ + size), size); }
  void buffer(Buffer& buffer) override { buffer = weights[read<size_t>()]; }
  void step(std::unique_ptr<const Step>& step) override { step = make().step; }
  void routine(recipes::Routine& routine) override { routine = make().routine; }
  void code(Code& code) override {
    if (const auto number = read<size_t>(); number > 0)
      code = Code(Code(), reinterpret_cast<const void*>(library_.kernels[number - 1]));
  }

 private:
  struct Made {
    explicit Made(std::unique_ptr<Step> made) : step(std::move(made)) {}
    explicit Made(recipes::Routine made) : routine(std::move(made)) {}
    explicit Made(ControlStep made) : routine(std::move(made.routine)) {}

    std::unique_ptr<Step> step;
    recipes::Routine routine;
  };

  Made make() {
    std::optional<Made> made;
    int skipped = read<uint8_t>();
    const auto call = [&](auto maker) {
      if (skipped-- != 0) return;
      decltype(recipes::arguments_of(maker)) arguments;
      std::apply([&](auto&... each) { recipes::transfer_each(*this, each...); }, arguments);
      made.emplace(std::apply(maker, std::move(arguments)));
    };
    std::apply([&](auto... makers) { (call(makers), ...); }, recipes::kMakers);
    return std::move(made.value());  // NOLINT(bugprone-unchecked-optional-access)
  }

  const Library& library_;
  const std::byte* next_;
};

bool processor_runs([[maybe_unused]] std::string_view target) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (target == "avx512") return __builtin_cpu_supports("x86-64-v4") != 0;
  return (target == "avx2" ? __builtin_cpu_supports("x86-64-v3") : __builtin_cpu_supports("x86-64-v2")) != 0;
#else
  return true;
#endif
}

std::vector<Buffer> read_weights(const char* path, uint64_t checksum, const std::vector<size_t>& sizes) {
  if (path == nullptr && sizes.empty()) return {};
  if (path == nullptr) throw ValueError("the path of the weights is null");
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path, "rbe"), close);
  if (file == nullptr) throw FileError(fmt::format("cannot open '{}': {}", path, std::strerror(errno)));
  const auto read = [&](void* data, size_t bytes) {
    std::byte padding[kAlignment];
    const size_t rest = round_up(static_cast<int64_t>(bytes), kAlignment) - bytes;
    return std::fread(data, 1, bytes, file.get()) == bytes && std::fread(padding, 1, rest, file.get()) == rest;
  };
  WeightsHeader header;
  if (!read(&header, sizeof(header)) || std::memcmp(header.magic, WeightsHeader().magic, sizeof(header.magic)) != 0)
    throw FileError(fmt::format("'{}' is not a file of weights", path));
  if (header.version != WeightsHeader().version || header.checksum != checksum)
    throw FileError(fmt::format("'{}' has the weights of another library", path));
  std::vector<Buffer> weights;
  uint64_t found = 0;
  for (const size_t size : sizes) {
    if (!read(weights.emplace_back(size).data(), size)) throw FileError(fmt::format("'{}' is cut short", path));
    found = XXH3_64bits_withSeed(weights.back().data(), size, found);
  }
  if (found != checksum) throw FileError(fmt::format("'{}' is damaged: its checksum differs", path));
  return weights;
}

class Model {
 public:
  Model(const Library& library, const char* weights) {
    if (!processor_runs(library.target))
      throw ValueError(fmt::format("{} was compiled for {}, which this processor lacks", library.name, library.target));
    RecipeReader reader(library);
    const auto checksum = reader.read<uint64_t>();
    reader.weights = read_weights(weights, checksum, reader.read<std::vector<size_t>>());
    recipes::transfer_each(reader, inputs_, executable_);
  }

  // Results are copied out last, so an output may be an input's memory, and a failure leaves the outputs as they were.
  void run(const void* const* inputs, void* const* outputs) const {
    Executable::Buffers buffers;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      require_address("input", i, inputs_[i], inputs);
      buffers.push_back(borrowed(i, inputs[i]));
    }
    for (size_t i = 0; i < executable_.outputs.size(); ++i)
      require_address("output", i, executable_.outputs[i].type, outputs);
    executable_.run(buffers);
    for (size_t i = 0; i < executable_.outputs.size(); ++i) {
      const auto& [type, buffer] = executable_.outputs[i];
      if (type.nbytes() > 0) std::memcpy(outputs[i], buffers[buffer].data(), type.nbytes());
    }
  }

 private:
  static void require_address(const char* role, size_t number, const ArrayType& type, const void* const* addresses) {
    if (addresses == nullptr || (addresses[number] == nullptr && type.nbytes() > 0))
      throw ValueError(fmt::format("{} {}, of type {}, is a null pointer", role, number, type));
  }

  // A new handle for each call, so that nothing derived from the caller's memory outlasts it.
  Buffer borrowed(size_t input, const void* address) const {
    const size_t bytes = inputs_[input].nbytes();
    const auto is_itself = [&](const Executable::Output& output) { return std::cmp_equal(output.buffer, input); };
    if (bytes > 0 && reinterpret_cast<uintptr_t>(address) % itemsize(inputs_[input].dtype) == 0 &&
        std::none_of(executable_.outputs.begin(), executable_.outputs.end(), is_itself)) {
      return {{static_cast<const std::byte*>(address), [](const std::byte*) {}}, bytes};
    }
    Buffer copy(bytes);
    if (bytes > 0) std::memcpy(copy.data(), address, bytes);
    return copy;
  }

  std::vector<ArrayType> inputs_;
  Executable executable_;
};

thread_local char last_error[1024];

// 0, or else -1 with the reason in last_error.
template <class Work>
int guarded(const Work& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof(last_error), "%s", error.what());
    return -1;
  }
}

}  // namespace

extern "C" {

void* lisse_standalone_load(const void* library, const char* weights) {
  Model* model = nullptr;
  guarded([&] { model = new Model(*static_cast<const Library*>(library), weights); });
  return model;
}

int lisse_standalone_run(const void* model, const void* const* inputs, void* const* outputs) {
  return guarded([&] {
    if (model == nullptr) throw ValueError("the model is a null pointer");
    static_cast<const Model*>(model)->run(inputs, outputs);
  });
}

void lisse_standalone_free(void* model) { delete static_cast<Model*>(model); }

const char* lisse_standalone_error() { return last_error; }
}

}  // namespace lisse
