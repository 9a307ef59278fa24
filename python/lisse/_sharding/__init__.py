"""The Python side of meshes, shardings and shard_map."""
