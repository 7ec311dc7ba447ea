"""The trials of FrontierCS's Harbor tasks."""
