"""What the notebooks and `semma score` call: the library's parts, joined for a study."""
