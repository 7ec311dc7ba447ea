runtime:
  timeout_seconds: 120
  resources:
    memory: 1GB
judge:
  isolation: isolated
