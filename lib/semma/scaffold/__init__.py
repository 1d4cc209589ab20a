"""A first study file, for `semma init`."""
