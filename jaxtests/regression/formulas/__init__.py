"""From a formula and a data frame to a design matrix, and again for new rows."""
