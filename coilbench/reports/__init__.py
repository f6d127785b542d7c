"""Reports: pages, tables and plots, made from run folders alone."""
