// Without `validatorUrl: null`, Swagger UI may send this server's address to swagger.io.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#viewer", deepLinking: true, validatorUrl: null });
