"""From one kind of data to another: tracing, sampling, voxelising, solids, and the objects of pyvista and trimesh."""
