"""Self-contained pages about runs and single answers. Needs only the base install."""

from vlc_jax.report.pages import write_reply, write_report

__all__ = ["write_reply", "write_report"]
