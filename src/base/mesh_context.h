// What a trace may depend on, of the meshes around it.
#pragma once

#include "lisse/mesh.h"

namespace lisse {

// A mesh axis that an enclosing shard_map maps over.
struct ManualAxis {
  Mesh mesh;
  std::string name;
  bool is_checked;  // gradients then tell a value that varies along it from one that doesn't
  friend bool operator==(const ManualAxis&, const ManualAxis&) = default;
};

struct MeshContext {
  std::optional<Mesh> mesh;
  std::vector<ManualAxis> manual_axes;
  friend bool operator==(const MeshContext&, const MeshContext&) = default;
};

// This thread's.
const MeshContext& mesh_context();
// Differs between any two contexts, and is 0 for the empty one.
uint32_t mesh_context_number();

class MeshScope {
 public:
  explicit MeshScope(const MeshContext& context);
  MeshScope(const MeshScope&) = delete;
  MeshScope& operator=(const MeshScope&) = delete;
  ~MeshScope();

 private:
  const MeshContext& outer_;
};

}  // namespace lisse
