"""Where data comes from: downloads, the authors' files and drawn scenes."""
