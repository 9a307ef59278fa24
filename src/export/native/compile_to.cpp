// An exported function as a library that stands alone: its kernels, the recipe of its steps, and Lisse's runtime.

#include <xxhash.h>

#include "base/format.h"
#include "base/integers.h"
#include "compiler/compile.h"
#include "compiler/cpu/make.h"
#include "export/exported.h"
#include "export/native/c_source.h"
#include "export/native/self_contained.h"
#include "export/native/toolchain.h"
#include "io/atomic_file.h"

namespace lisse {
namespace exporting {
namespace {

constexpr size_t kLongestName = 100;

std::string library_name(const std::string& chosen, const std::string& function) {
  const auto is_sound = [](const std::string& name) {
    return !name.empty() && name.size() <= kLongestName && name[0] > '9' && name == identifier_from(name) &&
           name != "lisse" && !name.starts_with("lisse_standalone");
  };
  if (chosen.empty()) {
    const std::string derived = identifier_from(function);
    return is_sound(derived) && derived != "lambda" ? derived : "model";
  }
  if (is_sound(chosen)) return chosen;
  throw ValueError(fmt::format("a library can't be called '{}'", chosen),
                   {.hint = "its name is of ASCII letters, digits and single underscores, and begins with a letter"});
}

// GCC marks inline variables "unique", and objcopy can't make those local.
std::string unique_symbols_renamed(std::string_view symbols, const std::string& library) {
  std::string pairs;
  for (size_t end = 0; (end = symbols.find(" u ", end + 1)) != std::string_view::npos;) {
    const size_t begin = symbols.rfind('\n', end) + 1;
    pairs += fmt::format("{0} {0}.{1}\n", symbols.substr(begin, end - begin), library);
  }
  return pairs;
}

void link(const Workshop& workshop, const Interface& library, const std::vector<std::string>& objects) {
  std::vector<std::string> kernels;
  // One object, in which all but the public symbols are local, so that a program can link any number of libraries.
  std::vector<std::string> combine{"cc", "-r", "-nostdlib", "-Wl,--force-group-allocation", "-o", "whole.o", "glue.o"};
  for (size_t i = 0; i < objects.size(); ++i) {
    kernels.push_back(cpu::AheadOfTime::kernel_name(i));
    combine.push_back(kernels.back() + ".o");
    workshop.write(combine.back(), objects[i]);
  }
  combine.push_back(runtime_archive());
  workshop.write("interface.h", c_header(library));
  workshop.write("glue.c", c_source(library, kernels));
  workshop.write("public", join(library.public_symbols(), "", [](const std::string& name) { return name + "\n"; }));
  workshop.run({"cc", "-c", "-O1", "-fPIC", "glue.c"});
  workshop.run(combine);
  workshop.write("renamed", unique_symbols_renamed(workshop.run({"nm", "--portability", "whole.o"}), library.name));
  workshop.run({"objcopy", "--keep-global-symbols=public", "--redefine-syms=renamed", "--strip-unneeded", "whole.o"});
  workshop.run({"ar", "rcsD", "static", "whole.o"});
  // The runtime's threads are never joined, so it must stay loaded.
  workshop.run({"cc", "-shared", "-s", "-o", "shared", "whole.o", "-lstdc++", "-lm", "-Wl,-z,defs", "-Wl,-z,nodelete",
                fmt::format("-Wl,-soname,lib{}.so", library.name)});
}

void write_weights(const std::string& path, const std::vector<Buffer>& weights, uint64_t checksum) {
  io::write_atomically(path, [&](const io::Descriptor& file) {
    const auto write = [&](const void* data, size_t bytes) {
      file.write({static_cast<const char*>(data), bytes});
      file.write(std::string(round_up(static_cast<int64_t>(bytes), kAlignment) - bytes, '\0'));
    };
    recipes::WeightsHeader header;
    header.checksum = checksum;
    write(&header, sizeof(header));
    for (const Buffer& array : weights) write(array.data(), array.size());
  });
}

}  // namespace
}  // namespace exporting

std::string Exported::compile_to(const std::string& folder, const LibraryOptions& options) const {
  using namespace exporting;
  std::vector<ArrayType> inputs = state_->signature.types_for(options.sizes);
  const GraphPtr graph = self_contained(*concrete_graph(*this, inputs));
  Interface library{library_name(options.name, fun_name()),
                    options.target.empty() ? std::string(cpu::best_target_name()) : options.target,
                    {},
                    {}};
  for (size_t i = 0; i < inputs.size(); ++i) library.inputs.push_back({in_names()[i], inputs[i]});
  for (size_t i = 0; i < out_names().size(); ++i)
    library.outputs.push_back({out_names()[i], graph->type(graph->outputs()[i])});

  const cpu::AheadOfTime compilation(cpu::library_target(library.target));
  Executable executable = compile_part(graph, {}, library.name);
  cpu::RecipeWriter head, body;
  recipes::transfer_each(body, inputs, executable);
  uint64_t checksum = 0;
  std::vector<size_t> sizes;
  for (const Buffer& array : compilation.constants()) {
    checksum = XXH3_64bits_withSeed(array.data(), array.size(), checksum);
    sizes.push_back(array.size());
  }
  recipes::transfer_each(head, checksum, sizes);

  const Workshop workshop;
  workshop.write("recipe", head.recipe() + body.recipe());
  link(workshop, library, compilation.objects());

  std::error_code failure;
  std::filesystem::create_directories(io::system_path(folder), failure);
  if (failure) throw FileError(fmt::format("cannot make the folder '{}': {}", folder, failure.message()));
  write_weights(fmt::format("{}/{}.weights", folder, library.name), compilation.constants(), checksum);
  for (const auto& [draft, pattern] :
       {std::pair("static", "{}/lib{}.a"), {"shared", "{}/lib{}.so"}, {"interface.h", "{}/{}.h"}}) {
    const std::string bytes = workshop.read(draft);
    io::write_atomically(fmt::format(fmt::runtime(pattern), folder, library.name),
                         [&](const io::Descriptor& file) { file.write(bytes); });
  }
  return library.name;
}

}  // namespace lisse
