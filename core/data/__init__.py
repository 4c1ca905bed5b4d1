"""The data model: a cloud, its labellings, and the mesh and voxels that it came from."""
