"""The pages for participants, rendered on the server. They read through the same operations as the API."""
