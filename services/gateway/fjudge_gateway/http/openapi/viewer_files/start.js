SwaggerUIBundle({
  dom_id: "#reference",
  url: "/api/v1/openapi.json",
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelExpandDepth: 2,
  persistAuthorization: false, // the token stays in memory
  queryConfigEnabled: false, // a link cannot point the page at another document
  validatorUrl: null, // the default is an outside service
});
