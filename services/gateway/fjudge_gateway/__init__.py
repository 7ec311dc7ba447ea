"""The gateway: HTTP, authorisation, the database, and the dispatch of jobs to workers."""
