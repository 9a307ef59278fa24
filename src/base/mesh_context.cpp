#include "base/mesh_context.h"

#include <algorithm>
#include <deque>

#include "base/fork.h"

namespace lisse {
namespace {

const MeshContext kEmpty;
thread_local const MeshContext* current = &kEmpty;
thread_local uint32_t current_number = 0;

void enter(const MeshContext& context) {
  static std::mutex& mutex = fork_safe_mutex();
  static auto& known = *new std::deque<MeshContext>(1);
  const std::lock_guard lock(mutex);
  current_number = static_cast<uint32_t>(std::find(known.begin(), known.end(), context) - known.begin());
  if (current_number == known.size()) known.push_back(context);
  current = &known[current_number];
}

}  // namespace

const MeshContext& mesh_context() { return *current; }
uint32_t mesh_context_number() { return current_number; }

MeshScope::MeshScope(const MeshContext& context) : outer_(*current) { enter(context); }
MeshScope::~MeshScope() { enter(outer_); }

std::optional<Mesh> current_mesh() { return current->mesh; }

std::optional<Mesh> set_mesh(std::optional<Mesh> mesh) {
  const std::optional<Mesh> replaced = current->mesh;
  enter({mesh, current->manual_axes});
  return replaced;
}

}  // namespace lisse
