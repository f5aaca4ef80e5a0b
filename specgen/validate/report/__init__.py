"""The report of `validate`, in each format."""
