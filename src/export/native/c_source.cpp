#include "export/native/c_source.h"

#include <set>

#include "base/format.h"

namespace lisse::exporting {
namespace {

using Port = Interface::Port;

// More would make a call that nobody could get right, and C promises only 127.
constexpr size_t kMostParameters = 32;

constexpr std::string_view kHeader =
    R"(/* Made by Lisse, for {target} processors. Link with -l{name}, and if that is the static library, -lstdc++ -lm too. */
#ifndef LISSE_MODEL_{name}
#define LISSE_MODEL_{name}

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {name}_model {name}_model;

/* Reads {name}.weights. Gives NULL if that fails, or if this processor lacks the instructions. */
{name}_model* {name}_load(const char* weights_path);
void {name}_free({name}_model* model);
/* Why this thread's last failed call failed. */
const char* {name}_error(void);

/* Arrays are dense and row-major. A bool is a byte, 0 or 1. */
typedef struct {{
  const char* name;
  const char* dtype;
  size_t bytes;
  int rank;
  const int64_t* shape;
}} {name}_array;

enum {{ {name}_input_count = {input_count}, {name}_output_count = {output_count} }};
extern const {name}_array {name}_inputs[];
extern const {name}_array {name}_outputs[];

/* Gives 0; or else -1, with the outputs as they were. An output may be in the memory of an input. Many threads may run
   one model at once.

{listing} */
int {name}_run_arrays(const {name}_model* model, const void* const* inputs, void* const* outputs);
{typed_run}
#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSource = R"(#include "interface.h"

void* lisse_standalone_load(const void* library, const char* weights);
int lisse_standalone_run(const void* model, const void* const* inputs, void* const* outputs);
void lisse_standalone_free(void* model);
const char* lisse_standalone_error(void);

__asm__(".pushsection .rodata\nlisse_recipe:\n.incbin \"recipe\"\n.popsection");
extern const char lisse_recipe[] __attribute__((visibility("hidden")));
{declarations}
static void (*const lisse_kernels[])(void) = {{{kernels}0}};
static const void* const lisse_library[] = {{"{name}", "{target}", lisse_recipe, lisse_kernels}};

const {name}_array {name}_inputs[] = {{
{inputs}  {{0}}}};
const {name}_array {name}_outputs[] = {{
{outputs}  {{0}}}};

{name}_model* {name}_load(const char* weights_path) {{ return lisse_standalone_load(lisse_library, weights_path); }}
void {name}_free({name}_model* model) {{ lisse_standalone_free(model); }}
const char* {name}_error(void) {{ return lisse_standalone_error(); }}
int {name}_run_arrays(const {name}_model* model, const void* const* inputs, void* const* outputs) {{
  return lisse_standalone_run(model, inputs, outputs);
}}
)";

bool is_alphanumeric(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Names are the user's text. This form of one ends neither a string nor a comment.
std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = is_alphanumeric(c) || c == '.' || c == '_' || c == ' ' || c == '-';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + '"';
}

std::string c_type(DType dtype) {
  if (is_integer(dtype)) return to_string(dtype) + "_t";
  if (is_half(dtype)) return "uint16_t";
  if (is_inexact(dtype)) return real_dtype(dtype) == float32 ? "float" : "double";
  return dtype == bool_ ? "uint8_t" : "uint32_t";
}

std::string listing(const char* table, const std::vector<Port>& ports) {
  std::string text;
  for (size_t i = 0; i < ports.size(); ++i)
    text += fmt::format("     {}[{}]  {}  {}\n", table, i, quoted(ports[i].name), ports[i].type);
  return text;
}

std::string table(const std::vector<Port>& ports) {
  return join(ports, "", [](const Port& port) {
    const std::string sizes = join(port.type.shape, "", [](Dim size) { return to_string(size) + ", "; });
    return fmt::format("  {{{}, \"{}\", {}u, {}, (const int64_t[]){{{}0}}}},\n", quoted(port.name), port.type.dtype,
                       port.type.nbytes(), port.type.ndim(), sizes);
  });
}

std::string typed_run(const Interface& library) {
  if (library.inputs.size() + library.outputs.size() > kMostParameters) return "";
  std::string parameters;
  std::set<std::string> taken;
  // A prefix keeps a name from being a keyword, or a macro of the user's.
  const auto add = [&](const std::vector<Port>& ports, const char* prefix, const char* qualifier) {
    return join(ports, "", [&](const Port& port) {
      std::string name = prefix + identifier_from(port.name);
      while (!taken.insert(name).second) name += '2';
      parameters += fmt::format(", {}{}* {}", qualifier, c_type(port.type.dtype), name);
      return name + ", ";
    });
  };
  const std::string inputs = add(library.inputs, "in_", "const "), outputs = add(library.outputs, "out_", "");
  return fmt::format(R"(
/* The same, with a parameter for each array. */
static inline int {0}_run(const {0}_model* model{1}) {{
  const void* const inputs[] = {{{2}NULL}};
  void* const outputs[] = {{{3}NULL}};
  return {0}_run_arrays(model, inputs, outputs);
}}
)",
                     library.name, parameters, inputs, outputs);
}

}  // namespace

std::vector<std::string> Interface::public_symbols() const {
  return {name + "_load", name + "_free", name + "_error", name + "_run_arrays", name + "_inputs", name + "_outputs"};
}

std::string identifier_from(std::string_view text) {
  std::string identifier;
  for (const char c : text) {
    if (is_alphanumeric(c)) {
      identifier += c;
    } else if (!identifier.empty() && identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  return identifier;
}

std::string c_header(const Interface& library) {
  return fmt::format(fmt::runtime(kHeader), fmt::arg("name", library.name), fmt::arg("target", library.target),
                     fmt::arg("input_count", library.inputs.size()), fmt::arg("output_count", library.outputs.size()),
                     fmt::arg("listing", listing("inputs", library.inputs) + listing("outputs", library.outputs)),
                     fmt::arg("typed_run", typed_run(library)));
}

std::string c_source(const Interface& library, const std::vector<std::string>& kernels) {
  return fmt::format(
      fmt::runtime(kSource), fmt::arg("name", library.name), fmt::arg("target", library.target),
      fmt::arg("declarations", join(kernels, "", [](const auto& k) { return "void " + k + "(void);\n"; })),
      fmt::arg("kernels", join(kernels, "", [](const auto& k) { return k + ", "; })),
      fmt::arg("inputs", table(library.inputs)), fmt::arg("outputs", table(library.outputs)));
}

}  // namespace lisse::exporting
