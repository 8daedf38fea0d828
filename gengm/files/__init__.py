"""The files that users bring, and those that gengm writes."""
