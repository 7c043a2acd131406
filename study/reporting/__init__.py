"""The report of a study: a page, figures and CSV files."""
