"""The workspace service: holds the sandboxes in which agents work during their episodes."""
