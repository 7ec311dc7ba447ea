dependencies:
  uv_project: resources
runtime:
  requires_gpu: true
  timeout_seconds: 600
