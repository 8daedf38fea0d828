"""What the data support: tests of a support, findings and stability."""
