"""The API's reference: the OpenAPI document, which is generated from the routes, and the page that shows it."""
