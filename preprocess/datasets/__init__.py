"""Where data comes from: the authors' files and drawn scenes."""
